//! The web pages that a Chat Completions answer cites, as the annotations of a response's text.

use crate::json::{Object, Raw, array};
use crate::wire::blocks::typed;

/// The list of annotations for a message's own `annotations`, or else for the bare URLs that Perplexity and xAI list
/// as the `citations` of their `finishing` chunk. It is nothing if there are none.
pub fn from_chat(annotations: Raw<'_>, finishing: Raw<'_>) -> String {
    let nested = annotations.items().map(|annotation| annotation.get("url_citation")).filter(|cited| cited.is_object());
    let mut all: Vec<_> = nested.map(|cited| annotation(cited.get("url"), cited)).collect();
    if all.is_empty() {
        let urls = finishing.get("citations").items().filter(|url| url.escaped().is_some());
        all.extend(urls.map(|url| annotation(url, Raw::NULL)));
    }
    if all.is_empty() { String::new() } else { array(all) }
}

/// The annotation for `url`. Clients require a title and a range, so what `cited` lacks of those is filled in.
fn annotation(url: Raw<'_>, cited: Raw<'_>) -> Object {
    let [title, start, end] = cited.fields(["title", "start_index", "end_index"]);
    typed("url_citation")
        .with("url", url)
        .with("title", if title.is_null() { url } else { title })
        .with("start_index", start.as_u64().unwrap_or(0))
        .with("end_index", end.as_u64().unwrap_or(0))
}
