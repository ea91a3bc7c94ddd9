//! Joins the future that answers a request to the body that hyper writes.
//!
//! The body polls the future, and whatever that has given to the writer when it has to wait goes
//! out in one write. hyper polls the body only while the client keeps up, so a slow reader slows
//! the provider and fills no memory.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::Bytes;
use hyper::Response;
use hyper::body::{Body, Frame, SizeHint};

use super::memory::MemoryShare;
use super::{Lifecycle, Phase, own_error};
use crate::basics::Api;
use crate::record::End;
use crate::wire::Fault;

type Answering = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Where the future that answers a request puts its response.
#[derive(Clone, Default)]
pub struct ResponseWriter(Arc<Shared>);

/// What the writer and the body share. This is also the future's waker. hyper polls the body after
/// each frame and after any other event on the connection, but the body polls the future only if
/// that was woken, or if a shutdown ends it.
#[derive(Default)]
struct Shared {
    contents: Mutex<Contents>,
    is_woken: AtomicBool,
    /// The task of the client's connection, which a response never leaves.
    task: OnceLock<Waker>,
}

/// What has been written, and hyper has not taken yet.
#[derive(Default)]
pub struct Contents {
    pub bytes: Vec<u8>,
    head: Option<Response<()>>,
    state: State,
    /// What the bytes of a large, whole body count as, until the client has read them.
    pub share: Option<MemoryShare>,
}

/// Bytes that hyper is writing, which still count towards `max_memory`.
struct ChargedBytes {
    bytes: Vec<u8>,
    _share: MemoryShare,
}

impl AsRef<[u8]> for ChargedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Flowing,
    /// The bytes are all of the body.
    Whole,
    /// The body is incomplete, and the connection is closed to show that.
    Broken,
}

/// The body of a response.
pub struct ResponseBody {
    writer: ResponseWriter,
    answering: Option<Answering>,
    waker: Waker,
    lifecycle: Arc<Lifecycle>,
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

impl ResponseWriter {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0
            .contents
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends the headers of a response whose body follows.
    pub fn open(&self, head: Response<()>) {
        self.lock().head = Some(head);
    }

    /// Sends all of a response. The future must end at once.
    pub fn whole(&self, response: Response<Vec<u8>>) {
        let (head, bytes) = response.into_parts();
        *self.lock() = Contents {
            bytes,
            head: Some(Response::from_parts(head, ())),
            state: State::Whole,
            share: None,
        };
    }

    /// Sends more of the body.
    pub fn write(&self, bytes: &[u8]) {
        self.lock().bytes.extend_from_slice(bytes);
    }

    /// Ends the body so that the client knows it to be incomplete.
    pub fn break_off(&self) {
        self.lock().state = State::Broken;
    }

    /// Polls `answering`, which writes to this writer, until there is a response.
    pub async fn respond(
        self,
        answering: Answering,
        api: Api,
        lifecycle: Arc<Lifecycle>,
    ) -> Response<ResponseBody> {
        self.0.is_woken.store(true, Ordering::Relaxed);
        let mut body = ResponseBody {
            waker: Arc::clone(&self.0).into(),
            writer: self,
            answering: Some(answering),
            lifecycle,
        };
        let head = poll_fn(|cx| {
            body.writer.0.task.get_or_init(|| cx.waker().clone());
            body.advance();
            // The future ended without a response, which means that it panicked.
            if body.answering.is_none() && body.writer.lock().head.is_none() {
                let fault = Fault::new(
                    End::Dead,
                    "corrigo failed on this request, which is a bug: see its log",
                );
                body.writer.whole(own_error(
                    api,
                    &Fault {
                        status: 500,
                        ..fault
                    },
                ));
            }
            body.writer
                .lock()
                .head
                .take()
                .map_or(Poll::Pending, Poll::Ready)
        });
        head.await.map(|()| body)
    }
}

impl ResponseBody {
    /// Polls the future if it has been woken. A panic in it breaks off this response alone.
    fn advance(&mut self) {
        let is_due = self.writer.0.is_woken.swap(false, Ordering::Acquire)
            || self.lifecycle.has_reached(Phase::Overdue);
        let Some(answering) = self.answering.as_mut().filter(|_| is_due) else {
            return;
        };
        match catch_unwind(AssertUnwindSafe(|| {
            answering
                .as_mut()
                .poll(&mut Context::from_waker(&self.waker))
        })) {
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(())) => {}
            Err(_panic) => self.writer.break_off(),
        }
        self.answering = None;
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = std::io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<std::io::Result<Frame<Bytes>>>> {
        self.advance();
        let mut contents = self.writer.lock();
        if !contents.bytes.is_empty() {
            let bytes = std::mem::take(&mut contents.bytes);
            let data = match contents.share.take() {
                Some(share) => Bytes::from_owner(ChargedBytes {
                    bytes,
                    _share: share,
                }),
                None => bytes.into(),
            };
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        if self.answering.is_some() {
            return Poll::Pending;
        }
        Poll::Ready(
            (contents.state == State::Broken)
                .then(|| Err(std::io::ErrorKind::ConnectionAborted.into())),
        )
    }

    fn size_hint(&self) -> SizeHint {
        let contents = self.writer.lock();
        if contents.state == State::Whole {
            SizeHint::with_exact(contents.bytes.len() as u64)
        } else {
            SizeHint::new()
        }
    }
}

/// Counts bytes against the budget that tokio gives each task. A busy stream then yields to the
/// others after about 64 KB, which also bounds what it writes at a time.
#[derive(Default)]
pub struct YieldBudget {
    uncounted: usize,
}

impl YieldBudget {
    const BYTES_A_UNIT: usize = 512;

    pub fn charge(&mut self, bytes: usize) {
        self.uncounted += bytes;
    }

    /// Spends the task's budget on the bytes charged, and is pending if the task must yield.
    pub fn poll_yield(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.uncounted >= Self::BYTES_A_UNIT {
            ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
            self.uncounted -= Self::BYTES_A_UNIT;
        }
        Poll::Ready(())
    }

    pub async fn charge_and_yield(&mut self, bytes: usize) {
        self.charge(bytes);
        poll_fn(|cx| self.poll_yield(cx)).await;
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn a_panic_before_the_headers_is_a_500() {
        let response = ResponseWriter::default()
            .respond(
                Box::pin(async { panic!("a bug") }),
                Api::Chat,
                Arc::default(),
            )
            .await;
        assert_eq!(response.status(), 500);
        assert!(
            response
                .collect()
                .await
                .unwrap()
                .to_bytes()
                .starts_with(b"{\"error\"")
        );
    }

    #[tokio::test]
    async fn a_panic_in_a_stream_breaks_it_off() {
        let writer = ResponseWriter::default();
        let inner = writer.clone();
        let answering = async move {
            inner.open(Response::new(()));
            inner.write(b"so far");
            panic!("a bug");
        };
        let mut body = writer
            .respond(Box::pin(answering), Api::Chat, Arc::default())
            .await
            .into_body();
        assert_eq!(body.size_hint().exact(), None);
        assert_eq!(
            body.frame().await.unwrap().unwrap().into_data().unwrap(),
            "so far"
        );
        assert!(body.frame().await.unwrap().is_err());
    }
}
