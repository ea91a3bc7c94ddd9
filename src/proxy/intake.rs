//! Reading a client's request body.

use std::io::Read;
use std::time::Duration;

use bytestring::ByteString;
use futures_util::future::poll_immediate;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_ENCODING;
use tokio::time::timeout;

use super::Exchange;
use super::aside::aside;
use crate::wire::Fault;

/// A stated length reserves no more than this before half as much has come.
const MOST_RESERVED: usize = 512 << 10;
const DISCARD_FOR: Duration = Duration::from_secs(30);

/// The body. A compressed one is decoded, and the exchange's headers then say so.
pub async fn decoded(exchange: &mut Exchange, body: Incoming) -> Result<Vec<u8>, Fault> {
    let mut bytes = bytes(exchange, body).await?;
    if let Some(coding) = exchange.head.headers.remove(CONTENT_ENCODING) {
        let limit = exchange.proxy.config.max_request;
        bytes = aside(true, move || decode(&coding.as_bytes().to_ascii_lowercase(), bytes, limit)).await?;
    }
    Ok(bytes)
}

pub fn text(body: Vec<u8>) -> Result<ByteString, Fault> {
    ByteString::try_from(body).map_err(|error| invalid(format_args!("is not UTF-8: {error}")))
}

/// The body as it came.
pub async fn bytes(exchange: &Exchange, mut body: Incoming) -> Result<Vec<u8>, Fault> {
    let (limit, patience) = (exchange.proxy.config.max_request, exchange.proxy.config.header_timeout);
    let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut all = Vec::with_capacity(if stated > limit { 0 } else { stated.min(MOST_RESERVED) });
    while stated.max(all.len()) <= limit {
        if body.is_end_stream() {
            return Ok(all);
        }
        let stalled = |_| Fault::refusal(408, "request_timeout", format!("the request's body paused for {patience:?}"));
        let frame = match poll_immediate(body.frame()).await {
            Some(ready) => ready,
            None => timeout(patience, body.frame()).await.map_err(stalled)?,
        };
        let Some(frame) = frame else { return Ok(all) };
        let frame = frame.map_err(|error| invalid(format_args!("broke off: {error}")))?;
        if all.len() >= MOST_RESERVED / 2 {
            all.reserve_exact(stated.saturating_sub(all.len()));
        }
        all.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    discard(body);
    Err(too_large(limit))
}

/// Reads on in a refused request. Many clients look for the answer only once they have sent it all, and would see a
/// reset in its place.
pub fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_FOR, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

fn decode(coding: &[u8], body: Vec<u8>, limit: usize) -> Result<Vec<u8>, Fault> {
    let damaged = |error: &dyn std::error::Error| invalid(format_args!("cannot be decompressed: {error}"));
    let decoder: Box<dyn Read> = match coding {
        b"identity" => return Ok(body),
        b"gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(&*body)),
        b"deflate" => Box::new(flate2::bufread::ZlibDecoder::new(&*body)),
        b"zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(&*body).map_err(|error| damaged(&error))?),
        _ => return Err(Fault::refusal(415, "unsupported_encoding", "Content-Encoding must be gzip, deflate or zstd")),
    };
    let mut decoded = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut decoded).map_err(|error| damaged(&error))?;
    if decoded.len() > limit { Err(too_large(limit)) } else { Ok(decoded) }
}

fn invalid(what: std::fmt::Arguments<'_>) -> Fault {
    Fault::refusal(400, "invalid_body", format!("the request's body {what}"))
}

fn too_large(limit: usize) -> Fault {
    let message = format!("the request is larger than {limit} bytes (see corrigo's setting max_request)");
    Fault::refusal(413, "request_too_large", message)
}
