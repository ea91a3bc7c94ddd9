//! The client, which checks every answer so that a failing proxy cannot look cheap.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, StatusCode, Version};
use hyper_util::rt::TokioIo;
use memchr::memmem;
use tokio::net::TcpStream;

use crate::assemble::Turn;
use crate::contender::Contender;
use crate::provider::{Provider, Ticket};
use crate::script::Script;
use crate::workload::{Feature, Link, Pace, SET_MEMBER};

/// The key that the client presents.
pub const KEY: &str = "sk-benchmark";

/// A running proxy and the provider behind it.
#[derive(Clone)]
pub struct Target {
    pub contender: Contender,
    pub address: SocketAddr,
    pub provider: Arc<Provider>,
}

/// One connection to a proxy.
pub struct Client {
    target: Target,
    sender: SendRequest<Full<Bytes>>,
}

impl Client {
    pub async fn connect(target: &Target) -> Result<Self> {
        let socket = TcpStream::connect(target.address).await?;
        socket.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self {
            target: target.clone(),
            sender,
        })
    }

    /// Sends the request of `script`, and returns when the head of the answer has come.
    pub async fn send(&mut self, script: &Arc<Script>) -> Result<Exchange> {
        if self.sender.ready().await.is_err() {
            *self = Self::connect(&self.target).await?;
        }
        let ticket = self.target.provider.issue(script.clone());
        let request = script.prompt.with_ticket(ticket.number);
        let message = Request::post(crate::workload::path(script.workload.api))
            .header("host", self.target.address.to_string())
            .header("content-type", "application/json")
            .header("authorization", format!("Bearer {KEY}"))
            .body(Full::new(request.clone()))?;
        let sent = Instant::now();
        let (head, incoming) = self.sender.send_request(message).await?.into_parts();
        let (target, body) = (self.target.clone(), Vec::with_capacity(script.answer.len()));
        Ok(Exchange {
            target,
            ticket,
            request,
            sent,
            status: head.status,
            incoming,
            body,
            arrivals: Vec::new(),
        })
    }

    /// Plays `script` to its end, and leaves the checking to the caller.
    pub async fn play(&mut self, script: &Arc<Script>) -> Result<Exchange> {
        let mut exchange = self.send(script).await?;
        exchange.finish().await?;
        Ok(exchange)
    }
}

/// A request and as much of its answer as has been read.
pub struct Exchange {
    target: Target,
    ticket: Arc<Ticket>,
    request: Bytes,
    sent: Instant,
    status: StatusCode,
    incoming: Incoming,
    body: Vec<u8>,
    /// When each event of a paced or held stream came.
    arrivals: Vec<Instant>,
}

impl Exchange {
    /// Reads until `events` of a paced or held stream have come, or the answer ends.
    pub async fn read(&mut self, events: usize) -> Result<()> {
        let is_timed = matches!(
            self.ticket.script.workload.pace,
            Pace::Every(_) | Pace::Held
        );
        while self.arrivals.len() < events
            && let Some(frame) = self.incoming.frame().await
        {
            let from = self.body.len().saturating_sub(1);
            self.body
                .extend_from_slice(&frame?.into_data().unwrap_or_default());
            if is_timed {
                self.arrivals
                    .extend(memmem::find_iter(&self.body[from..], "\n\n").map(|_| Instant::now()));
            }
        }
        Ok(())
    }

    /// Lets a held stream go, and reads to the end.
    pub async fn finish(&mut self) -> Result<()> {
        self.ticket.hold.close();
        self.read(usize::MAX).await
    }

    /// Fails unless both the provider and the client got what they should have.
    pub fn check(&self) -> Result<()> {
        let (
            Script {
                workload,
                answer,
                expected,
                ..
            },
            contender,
        ) = (&*self.ticket.script, self.target.contender);
        ensure!(
            self.status == StatusCode::OK,
            "status {}: {}",
            self.status,
            self.tail()
        );
        let received = self
            .ticket
            .request
            .get()
            .context("the request did not reach the provider")?;
        let is_corrigo = contender == Contender::Corrigo;
        ensure!(
            !is_corrigo || workload.link != Link::Http2 || received.version == Version::HTTP_2,
            "no HTTP/2"
        );

        let is_blind = contender == Contender::Nginx;
        let keeps_bytes = is_blind || (is_corrigo && !workload.is_bridged());
        if is_corrigo && workload.feature == Some(Feature::Gateway) {
            let (member, value) = SET_MEMBER;
            let added = received
                .body
                .strip_prefix(&self.request[..self.request.len() - 1]);
            ensure!(
                added == Some(format!(r#","{member}":{value}}}"#).as_bytes()),
                "the request did not get just its member"
            );
        } else if is_corrigo && workload.feature.is_some_and(Feature::edits_request) {
            ensure!(received.body != self.request, "the request was not edited");
        } else if keeps_bytes {
            ensure!(received.body == self.request, "the request was changed");
        } else {
            ensure!(
                received.body.len() > self.request.len() * 3 / 4,
                "much of the request was lost"
            );
        }
        // Under a policy that can deny, corrigo writes every reply itself.
        let is_rewritten = workload.defect.is_some() || workload.feature == Some(Feature::Policy);
        if is_blind || (keeps_bytes && !is_rewritten) {
            // Keep-alives are the one thing that may be added, and only to a stream that was silent
            // for long.
            let was_silent =
                workload.pace == Pace::Held && self.sent.elapsed() > Duration::from_secs(15);
            if !was_silent {
                ensure!(
                    self.body == *answer,
                    "the answer was changed, and ends: {}",
                    self.tail()
                );
                return Ok(());
            }
        }
        ensure!(
            self.turn()?.agrees_with(expected),
            "the turn is wrong, and ends: {}",
            self.tail()
        );
        Ok(())
    }

    /// Fails unless the client was told of a failure, and got no call and no text that the model
    /// did not write.
    pub fn check_failed(&self, was_aborted: bool) -> Result<()> {
        if self.status.is_server_error() {
            return Ok(());
        }
        let turn = self.turn()?;
        ensure!(
            was_aborted || turn.failed,
            "a failed turn ended with no error: {}",
            self.tail()
        );
        ensure!(
            !turn.finished && turn.calls.is_empty(),
            "a failed turn was completed: {}",
            self.tail()
        );
        ensure!(
            self.ticket.script.expected.text.starts_with(&turn.text),
            "a failed turn has other text"
        );
        Ok(())
    }

    /// How late each token of a paced stream came. The first also bears the request's way to the
    /// provider.
    pub fn delays(&self) -> Vec<Duration> {
        let written = self.ticket.written();
        // The first event holds the role and no token.
        let tokens = written
            .iter()
            .zip(&self.arrivals)
            .skip(1)
            .take(self.ticket.script.workload.tokens);
        let mut delays: Vec<_> = tokens
            .map(|(written, came)| came.saturating_duration_since(*written))
            .collect();
        if let (Some(first), Some(received)) = (delays.first_mut(), self.ticket.request.get()) {
            *first += received.at - self.sent;
        }
        delays
    }

    fn turn(&self) -> Result<Turn> {
        let workload = &self.ticket.script.workload;
        Turn::read(workload.api, workload.pace != Pace::Whole, &self.body)
    }

    fn tail(&self) -> String {
        String::from_utf8_lossy(&self.body[self.body.len().saturating_sub(600)..]).into_owned()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.target.provider.retire(&self.ticket);
    }
}
