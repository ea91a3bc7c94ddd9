//! The body of an answer, with the connection that it arrives on.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::Response;
use hyper::body::{Body as _, Incoming};

use super::Error;
use super::gzip::Gzip;
use super::link::Link;

/// An answer's body. Read to its end, it frees its connection for another request; dropped, it
/// cancels the request.
pub struct Body {
    incoming: Incoming,
    link: Option<Link>,
    gzip: Option<Box<Gzip>>,
}

impl Body {
    pub(super) fn wrap(mut response: Response<Incoming>, link: Link) -> Response<Self> {
        let gzip = Gzip::for_answer(response.headers_mut());
        response.map(|incoming| Self {
            incoming,
            link: Some(link),
            gzip,
        })
    }

    /// The next piece, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// The rest, or its first `limit` bytes.
    pub async fn collect(&mut self, limit: usize) -> Result<Bytes, Error> {
        let mut all = Vec::new();
        self.read_into(&mut all, limit).await.map(|()| all.into())
    }

    /// Appends the rest to `all`, until that has `limit` bytes.
    pub async fn read_into(&mut self, all: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        while all.len() < limit
            && let Some(chunk) = self.chunk().await?
        {
            all.extend_from_slice(&chunk[..chunk.len().min(limit - all.len())]);
        }
        Ok(())
    }

    /// Polls for the next piece, or `None` at the end.
    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        loop {
            if let Some(gzip) = self.gzip.as_mut().filter(|gzip| !gzip.input.is_empty()) {
                match gzip
                    .step()
                    .map_err(|error| Error::Broken(format!("its gzip is damaged ({error})")))?
                {
                    decoded if decoded.is_empty() => continue,
                    decoded => return Poll::Ready(Ok(Some(decoded))),
                }
            }
            let mut next = |cx: &mut Context<'_>| Pin::new(&mut self.incoming).poll_frame(cx);
            let frame = ready!(match &mut self.link {
                Some(link) => link.drive(cx, next),
                None => next(cx),
            });
            let Some(frame) = frame.transpose()? else {
                if let Some(Link::Http1(link)) = self.link.take() {
                    link.release();
                }
                return Poll::Ready(Ok(None));
            };
            match (frame.into_data(), &mut self.gzip) {
                (Ok(data), Some(gzip)) => gzip.input = data,
                (Ok(data), None) => return Poll::Ready(Ok(Some(data))),
                (Err(_trailers), _) => {}
            }
        }
    }
}
