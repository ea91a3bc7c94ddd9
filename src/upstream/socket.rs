//! What lies between hyper and the socket of an HTTP/1.1 connection.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::chunks::Joiner;

/// A socket whose reads have their chunks joined.
pub struct JoiningSocket<S> {
    socket: S,
    joiner: Joiner,
    /// Set by the connection when it is given a request, since hyper owns this socket. An answer
    /// then starts with the next read.
    is_asking: Arc<AtomicBool>,
}

impl<S> JoiningSocket<S> {
    pub fn new(socket: S, is_asking: Arc<AtomicBool>) -> Self {
        Self {
            socket,
            joiner: Joiner::default(),
            is_asking,
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for JoiningSocket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(cx, buf))?;
        let length = self.joiner.join(&mut buf.filled_mut()[start..]);
        buf.set_filled(start + length);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for JoiningSocket<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // Looked at here, once for a request, so that no read has to.
        if self.is_asking.swap(false, Ordering::Relaxed) {
            self.joiner = Joiner::Head;
        }
        Pin::new(&mut self.socket).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
