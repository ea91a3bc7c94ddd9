//! The redirects that are followed: those that keep a request, and so its key, at the same server.

use hyper::header::LOCATION;
use hyper::http::uri::Scheme;
use hyper::{Method, Response, Uri};

/// The most that one request follows.
pub const MOST: usize = 3;

/// Where `answer` sends the request for `asked`, if that is another path of the same origin, or the
/// same host over HTTPS. Only 307 and 308 ask for a body to be sent again.
pub fn target<B>(method: &Method, asked: &Uri, answer: &Response<B>) -> Option<Uri> {
    match answer.status().as_u16() {
        307 | 308 => {}
        301..=303 if matches!(*method, Method::GET | Method::HEAD) => {}
        _ => return None,
    }
    let location: Uri = answer
        .headers()
        .get(LOCATION)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    let path = location
        .path_and_query()
        .filter(|path| path.as_str().starts_with('/'))?
        .clone();
    let is_no_less_secure =
        location.scheme() == asked.scheme() || location.scheme() == Some(&Scheme::HTTPS);
    // `Location: https://host/v2/chat` names the same server.
    if location.authority() == asked.authority() && is_no_less_secure {
        return Some(location);
    }
    // `Location: /v2/chat` is a path, but `//other.example/chat` names another server.
    let is_path = location.authority().is_none() && !path.as_str().starts_with("//");
    let origin = Uri::builder()
        .scheme(asked.scheme()?.clone())
        .authority(asked.authority()?.clone());
    origin.path_and_query(path).build().ok().filter(|_| is_path)
}
