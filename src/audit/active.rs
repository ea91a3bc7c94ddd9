//! The turns that are under way.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::task::AtomicWaker;
use jiff::Timestamp;
use serde::Serialize;

use super::lock;
use crate::basics::Api;
use crate::journal::{TurnId, clip, clip_model};

/// A turn under way, as the inspector lists it.
#[derive(Debug, Serialize)]
pub struct ActiveTurn {
    /// The turn's id.
    pub id: TurnId,
    /// When the turn began.
    pub time: Timestamp,
    /// The client's API.
    pub api: Api,
    /// The model that the client named.
    pub model: String,
    /// Requests to providers so far.
    pub attempts: AtomicUsize,
    /// Bytes that providers have sent so far.
    pub bytes: AtomicU64,
    /// The call that is being written.
    call: Mutex<Option<OpenCall>>,
    #[serde(skip)]
    is_cancelled: AtomicBool,
    #[serde(skip)]
    waker: AtomicWaker,
}

#[derive(Debug, Default, Serialize)]
struct OpenCall {
    tool: String,
    /// Of its arguments so far.
    bytes: usize,
}

impl ActiveTurn {
    pub(super) fn new(api: Api, model: &str) -> Self {
        let time = Timestamp::now();
        let (attempts, bytes, call, is_cancelled, waker) = Default::default();
        Self {
            id: TurnId::new(time),
            time,
            api,
            model: clip_model(model).to_owned(),
            attempts,
            bytes,
            call,
            is_cancelled,
            waker,
        }
    }

    pub(super) fn set_call(&self, call: Option<(&str, usize)>) {
        let mut open = lock(&self.call);
        let Some((tool, bytes)) = call else {
            return *open = None;
        };
        let open = open.get_or_insert_default();
        clip(tool).clone_into(&mut open.tool);
        open.bytes = bytes;
    }

    /// Asks the proxy to end the turn.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Release);
        self.waker.wake();
    }
}

/// Completes when an operator cancels the turn. The future may be polled again after that. One task
/// at a time may wait on it.
#[derive(Clone, Debug)]
pub struct Cancelled(pub(super) Arc<ActiveTurn>);

impl Future for Cancelled {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.waker.register(context.waker());
        if self.0.is_cancelled.load(Ordering::Acquire) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}
