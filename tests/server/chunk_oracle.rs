//! hyper, reading an answer with and without the chunk joiner in front of it. The fuzz target
//! `chunks` uses this too.

#[path = "../../src/upstream/chunks.rs"]
mod chunks;

use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use hyper::body::Body;
use hyper::client::conn::http1::handshake;
use hyper::rt::{Read, ReadBufCursor, Write};

/// Fails unless hyper makes the same of `reads` either way. Returns how many pieces of body joining
/// saved.
#[track_caller]
pub fn assert_joining_changes_nothing<'a>(reads: impl Iterator<Item = &'a [u8]>) -> usize {
    let plain: VecDeque<_> = reads.map(<[u8]>::to_vec).collect();
    let (mut joined, mut joiner) = (plain.clone(), chunks::Joiner::Head);
    for read in &mut joined {
        let length = joiner.join(read);
        assert_ne!(length, 0, "an empty read would mean the end");
        read.truncate(length);
    }
    let [(plain, plain_end), (joined, joined_end)] = [plain, joined].map(decode);
    assert_eq!(
        joined.concat().escape_ascii().to_string(),
        plain.concat().escape_ascii().to_string()
    );
    assert_eq!(joined_end, plain_end);
    plain.len().saturating_sub(joined.len())
}

/// The pieces of the body, and its trailers or what went wrong.
fn decode(reads: VecDeque<Vec<u8>>) -> (Vec<hyper::body::Bytes>, String) {
    let cx = &mut Context::from_waker(Waker::noop());
    let Poll::Ready(Ok((mut sender, connection))) = pin!(handshake(Script {
        reads,
        was_asked: false
    }))
    .poll(cx) else {
        panic!("a handshake needs no bytes");
    };
    let (mut connection, mut pieces, mut end) = (Some(connection), Vec::new(), String::new());
    let mut advance =
        |cx: &mut Context<'_>| drop(connection.take_if(|open| Pin::new(open).poll(cx).is_ready()));
    let mut answer = pin!(sender.send_request(hyper::Request::new(String::new())));
    let mut body = loop {
        advance(cx);
        match answer.as_mut().poll(cx) {
            Poll::Ready(Ok(response)) => break response.into_body(),
            Poll::Ready(Err(error)) => return (pieces, format!("{error:?}")),
            Poll::Pending => {}
        }
    };
    loop {
        match Pin::new(&mut body).poll_frame(cx) {
            Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                Ok(piece) => pieces.push(piece),
                Err(trailers) => end = format!("{trailers:?}"),
            },
            Poll::Ready(Some(Err(error))) => return (pieces, format!("{error:?}")),
            Poll::Ready(None) => return (pieces, end),
            Poll::Pending => advance(cx),
        }
    }
}

/// A peer that answers with `reads`, and closes.
struct Script {
    reads: VecDeque<Vec<u8>>,
    was_asked: bool,
}

impl Read for Script {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.was_asked {
            return Poll::Pending;
        }
        if let Some(read) = self.reads.front_mut() {
            buffer.put_slice(read.drain(..read.len().min(buffer.remaining())).as_slice());
        }
        self.reads.pop_front_if(|read| read.is_empty());
        Poll::Ready(Ok(()))
    }
}

impl Write for Script {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.was_asked = true;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
