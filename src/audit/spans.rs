//! Spans over OTLP/HTTP, in its JSON encoding: one for each request to a provider.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Request, Response, Uri};
use prometheus::IntCounter;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::genai;
use super::lock;
use super::queue::{Health, Queue, Sink};
use crate::config::{Config, Otlp};
use crate::journal::{Record, TurnId};
use crate::upstream::{Client, Network};

const INTERVAL: Duration = Duration::from_secs(1);
const FULL_BATCH: usize = 512;
/// The statuses after which OTLP has a client try again.
const RETRIED_STATUSES: [u16; 4] = [429, 502, 503, 504];
const RETRY_PAUSES: [Duration; 4] = [
    Duration::from_millis(500),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A turn's place in a trace.
#[derive(Clone, Copy, Debug)]
pub struct TraceContext {
    pub trace: u128,
    pub parent: Option<u64>,
    seed: u64,
}

impl TraceContext {
    /// Joins the client's trace, or starts one. `None` if the client's is not sampled.
    pub fn new(id: TurnId, traceparent: Option<&[u8]>) -> Option<Self> {
        match traceparent.and_then(parse_traceparent) {
            Some((trace, parent, flags)) => (flags & 1 == 1).then_some(Self {
                trace,
                parent: Some(parent),
                seed: id.seed(),
            }),
            None => Some(Self {
                trace: xxh3_128(&id.to_ascii()),
                parent: None,
                seed: id.seed(),
            }),
        }
    }

    pub fn span_id(self, attempt: usize) -> u64 {
        xxh3_64_with_seed(&attempt.to_le_bytes(), self.seed)
    }

    pub fn traceparent(self, attempt: usize) -> String {
        format!("00-{:032x}-{:016x}-01", self.trace, self.span_id(attempt))
    }
}

/// The trace, the parent span and the flags of a W3C `traceparent`.
fn parse_traceparent(header: &[u8]) -> Option<(u128, u64, u8)> {
    let mut fields = str::from_utf8(header).ok()?.trim().split('-');
    let mut hex = |digits: usize| {
        let field = fields
            .next()
            .filter(|field| field.len() == digits && !field.starts_with('+'))?;
        u128::from_str_radix(field, 16).ok()
    };
    let (version, trace, parent, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    (version != 0xff && trace != 0 && parent != 0).then_some((trace, parent as u64, flags as u8))
}

/// The address of each upstream, by its name.
type Origins = Arc<Mutex<HashMap<String, Uri>>>;

/// The way to the exporter's thread.
pub struct Spans {
    queue: Queue<Box<TracedTurn>>,
    upstreams: Origins,
    dropped: IntCounter,
}

/// What a turn's spans are made from.
pub struct TracedTurn {
    pub context: TraceContext,
    pub record: Record,
    pub is_stream: bool,
    pub answer: Option<Box<genai::AnswerInfo>>,
}

impl Spans {
    /// Starts the exporter's thread, if `config` names a collector.
    pub fn start(
        config: &Config,
        network: &Arc<Network>,
        dropped: &IntCounter,
    ) -> io::Result<Option<Self>> {
        let Some(otlp) = config.otlp.clone() else {
            return Ok(None);
        };
        let exporter = Exporter {
            otlp,
            client: Client::new(Arc::clone(network)),
            runtime: None,
            upstreams: Origins::default(),
            waiting: Vec::new(),
            due: Instant::now(),
            dropped: dropped.clone(),
            health: Health::of("the OTLP collector"),
        };
        Ok(Some(Self {
            upstreams: Arc::clone(&exporter.upstreams),
            queue: Queue::spawn("spans", exporter)?,
            dropped: dropped.clone(),
        }))
    }

    /// Has spans name the addresses in `config`.
    pub fn locate(&self, config: &Config) {
        let upstreams = config.upstreams.iter();
        lock(&self.upstreams)
            .extend(upstreams.map(|each| (each.name.to_string(), each.url.origin())));
    }

    pub fn push(&self, turn: TracedTurn) {
        let spans = turn.record.report.attempts.len();
        if !self.queue.push(Box::new(turn)) {
            self.dropped.inc_by(spans as u64);
        }
    }

    pub fn flush(&self, deadline: Instant) {
        self.queue.flush(deadline);
    }
}

struct Exporter {
    otlp: Otlp,
    client: Client,
    /// Made on the exporter's thread, since a runtime may not be dropped inside another.
    runtime: Option<Runtime>,
    upstreams: Origins,
    waiting: Vec<Value>,
    due: Instant,
    dropped: IntCounter,
    health: Health,
}

impl Exporter {
    /// Sends `spans`, and again while the collector is busy or away. Returns how many it rejected.
    /// Later turns wait in the queue meanwhile.
    fn export(&mut self, spans: Vec<Value>) -> anyhow::Result<u64> {
        let body = Bytes::from(serde_json::to_vec(&genai::export(
            &self.otlp.resource,
            spans,
        ))?);
        let mut answer = self.post(body.clone());
        for usual_pause in RETRY_PAUSES {
            let pause = match &answer {
                Ok(answer) if !RETRIED_STATUSES.contains(&answer.status().as_u16()) => break,
                Ok(answer) => asked_pause(answer).unwrap_or(usual_pause),
                Err(_) => usual_pause,
            };
            std::thread::sleep(pause);
            answer = self.post(body.clone());
        }
        let answer = answer?;
        anyhow::ensure!(
            answer.status().is_success(),
            "it answered {}",
            answer.status()
        );
        Ok(rejected_in(answer.body()))
    }

    fn post(&mut self, body: Bytes) -> anyhow::Result<Response<Bytes>> {
        let runtime = match &mut self.runtime {
            Some(runtime) => runtime,
            none => none.insert(Builder::new_current_thread().enable_all().build()?),
        };
        let mut request = Request::post(self.otlp.endpoint.clone()).body(body)?;
        *request.headers_mut() = self.otlp.headers.clone();
        request
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(runtime.block_on(self.client.fetch(request, 64 << 10, self.otlp.timeout))?)
    }
}

/// The seconds in the `Retry-After` of `answer`.
fn asked_pause(answer: &Response<Bytes>) -> Option<Duration> {
    let seconds = answer
        .headers()
        .get(RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_PAUSE))
}

/// The count in `{"partialSuccess": {"rejectedSpans": "2"}}`, which may also be a number.
fn rejected_in(body: &[u8]) -> u64 {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let count = &answer["partialSuccess"]["rejectedSpans"];
    count
        .as_u64()
        .or_else(|| count.as_str()?.parse().ok())
        .unwrap_or(0)
}

impl Sink for Exporter {
    type Item = Box<TracedTurn>;

    fn take(&mut self, batch: Vec<Box<TracedTurn>>, flush: bool) -> Duration {
        if self.waiting.is_empty() {
            self.due = Instant::now() + INTERVAL;
        }
        let upstreams = lock(&self.upstreams).clone();
        self.waiting
            .extend(batch.iter().flat_map(|turn| genai::spans(turn, &upstreams)));
        let count = self.waiting.len();
        if count > 0 && (flush || count >= FULL_BATCH || Instant::now() >= self.due) {
            let spans = std::mem::take(&mut self.waiting);
            let result = self.export(spans);
            let lost = result
                .as_ref()
                .map_or(u64::MAX, |rejected| *rejected)
                .min(count as u64);
            self.dropped.inc_by(lost);
            self.health.note(result.and_then(|_| {
                anyhow::ensure!(lost == 0, "it rejected {lost} of {count} spans");
                Ok(())
            }));
        }
        if self.waiting.is_empty() {
            Duration::MAX
        } else {
            self.due.saturating_duration_since(Instant::now())
        }
    }
}
