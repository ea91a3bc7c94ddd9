//! Reading a client's request body.

use std::io::Read;
use std::time::Duration;

use bytestring::ByteString;
use futures_util::future::poll_immediate;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_ENCODING;
use tokio::time::timeout;

use super::memory::MemoryShare;
use super::offload::offload;
use super::{Exchange, Proxy};
use crate::wire::Fault;

/// A stated length reserves no more than this before as much has come.
const MOST_RESERVED: usize = 512 << 10;
const DISCARD_FOR: Duration = Duration::from_secs(30);

/// The most that a body may be, and the setting that says so.
#[derive(Clone, Copy)]
struct Limit {
    bytes: usize,
    setting: &'static str,
}

/// A body whose room is reserved in a share before it is allocated.
struct Buffer<'a> {
    bytes: Vec<u8>,
    reserved: usize,
    share: &'a MemoryShare,
    limit: Limit,
}

impl Limit {
    fn of(proxy: &Proxy) -> Self {
        match proxy.memory.largest_body() {
            bytes if bytes < proxy.config.max_request => Self {
                bytes,
                setting: "max_memory",
            },
            _ => Self {
                bytes: proxy.config.max_request,
                setting: "max_request",
            },
        }
    }

    fn check(self, length: usize) -> Result<(), Fault> {
        let Self { bytes, setting } = self;
        if length <= bytes {
            return Ok(());
        }
        let message =
            format!("the request is larger than {bytes} bytes (see corrigo's setting {setting})");
        Err(Fault::rejection(413, "request_too_large", message))
    }
}

impl<'a> Buffer<'a> {
    fn new(share: &'a MemoryShare, limit: Limit) -> Self {
        Self {
            bytes: Vec::new(),
            reserved: 0,
            share,
            limit,
        }
    }

    /// Appends `data` to a body that says it is `stated` long, or 0 if it does not say.
    fn push(&mut self, data: &[u8], stated: usize) -> Result<(), Fault> {
        let length = self.bytes.len() + data.len();
        if length > self.reserved {
            self.limit.check(length)?;
            let room = match stated {
                // With no stated length, the room doubles as that of a `Vec` does.
                0 => (2 * self.reserved).min(self.limit.bytes),
                // So much has come that the stated length can be believed.
                _ if length > MOST_RESERVED => stated,
                _ => stated.min(MOST_RESERVED),
            };
            let room = room.max(length);
            self.share.reserve(room - self.reserved)?;
            self.bytes.reserve_exact(room - self.bytes.len());
            self.reserved = room;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn finish(mut self) -> Vec<u8> {
        if self.reserved > self.bytes.len() {
            self.bytes.shrink_to_fit();
            self.share.release(self.reserved - self.bytes.len());
        }
        self.bytes
    }
}

/// The body. A compressed one is decoded, and the exchange's headers then say so.
pub async fn decoded(exchange: &mut Exchange, body: Incoming) -> Result<Vec<u8>, Fault> {
    let bytes = bytes(exchange, body).await?;
    let coding = exchange
        .head
        .headers
        .remove(CONTENT_ENCODING)
        .map(|coding| coding.as_bytes().to_ascii_lowercase());
    let Some(coding) = coding.filter(|coding| coding != b"identity") else {
        return Ok(bytes);
    };
    let share = exchange.proxy.memory.share();
    let compressed = bytes.len();
    // Both forms of the body are in memory while it is decoded.
    let room = exchange
        .proxy
        .memory
        .largest_body()
        .saturating_sub(compressed);
    let mut limit = Limit::of(&exchange.proxy);
    limit.bytes = limit.bytes.min(room);
    let decoded = offload(true, move || {
        decode(&coding, &bytes, Buffer::new(&share, limit))
    })
    .await?;
    exchange.share.release(compressed);
    exchange.share.charge(decoded.len());
    Ok(decoded)
}

/// The body as text. Some Windows tools put a byte order mark first, which would hide its model.
pub fn text(mut body: Vec<u8>) -> Result<ByteString, Fault> {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if body.starts_with(MARK) {
        body.drain(..MARK.len());
    }
    ByteString::try_from(body).map_err(|error| invalid(format_args!("is not UTF-8: {error}")))
}

/// The body as it came.
pub async fn bytes(exchange: &Exchange, mut body: Incoming) -> Result<Vec<u8>, Fault> {
    let read = read(exchange, &mut body).await;
    if read
        .as_ref()
        .is_err_and(|fault| matches!(fault.status, 413 | 503))
    {
        discard(body);
    }
    read
}

async fn read(exchange: &Exchange, body: &mut Incoming) -> Result<Vec<u8>, Fault> {
    let (limit, max_wait) = (
        Limit::of(&exchange.proxy),
        exchange.proxy.config.header_timeout,
    );
    let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    limit.check(stated)?;
    exchange.proxy.memory.check_room(stated)?;
    let mut all = Buffer::new(&exchange.share, limit);
    while !body.is_end_stream() {
        let stalled = |_| {
            Fault::rejection(
                408,
                "request_timeout",
                format!("the request's body paused for {max_wait:?}"),
            )
        };
        // A timer is set only if the next frame is not there yet.
        let frame = match poll_immediate(body.frame()).await {
            Some(ready) => ready,
            None => timeout(max_wait, body.frame()).await.map_err(stalled)?,
        };
        let Some(frame) = frame else { break };
        let frame = frame.map_err(|error| invalid(format_args!("broke off: {error}")))?;
        all.push(frame.data_ref().map_or(&[], |data| data), stated)?;
    }
    Ok(all.finish())
}

/// Reads and drops the rest of a rejected request. Many clients look for the answer only once they
/// have sent it all, and would see a reset in its place.
pub fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_FOR, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}

fn decode(coding: &[u8], body: &[u8], mut decoded: Buffer<'_>) -> Result<Vec<u8>, Fault> {
    let damaged =
        |error: &dyn std::error::Error| invalid(format_args!("cannot be decompressed: {error}"));
    let mut decoder: Box<dyn Read> = match coding {
        b"gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
        b"deflate" => Box::new(flate2::bufread::ZlibDecoder::new(body)),
        b"zstd" => Box::new(
            ruzstd::decoding::StreamingDecoder::new(body).map_err(|error| damaged(&error))?,
        ),
        _ => {
            return Err(Fault::rejection(
                415,
                "unsupported_encoding",
                "Content-Encoding must be gzip, deflate or zstd",
            ));
        }
    };
    let mut piece = vec![0; 64 << 10];
    loop {
        match decoder.read(&mut piece).map_err(|error| damaged(&error))? {
            0 => return Ok(decoded.finish()),
            length => decoded.push(&piece[..length], 0)?,
        }
    }
}

fn invalid(what: std::fmt::Arguments<'_>) -> Fault {
    Fault::rejection(400, "invalid_body", format!("the request's body {what}"))
}
