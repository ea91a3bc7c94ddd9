//! Decodes an answer that came compressed although it was asked not to.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH};

pub struct Gzip {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// What has arrived and is not decoded yet.
    pub input: Bytes,
}

impl Gzip {
    /// A decoder, if `headers` call for one. The headers are changed to describe the decoded body.
    pub fn for_answer(headers: &mut HeaderMap) -> Option<Box<Self>> {
        headers
            .get(CONTENT_ENCODING)
            .filter(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"))?;
        headers.remove(CONTENT_ENCODING);
        headers.remove(CONTENT_LENGTH);
        Some(Box::new(Self {
            decoder: MultiGzDecoder::new(Vec::new()),
            input: Bytes::new(),
        }))
    }

    /// Decodes some of the input. A step is small however far the input expands.
    pub fn step(&mut self) -> io::Result<Bytes> {
        let used = self.decoder.write(&self.input)?;
        self.decoder.flush()?;
        if used == 0 && self.decoder.get_ref().is_empty() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.input.advance(used);
        Ok(std::mem::take(self.decoder.get_mut()).into())
    }
}
