//! The words of the latest notable turns, which never leave memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::journal::{Record, TurnId};
use crate::relay::Trace;
use crate::turn::{Request, Transcript};

const MOST_BYTES: usize = 16 << 20;
const MOST_TURNS: usize = 1000;

/// A turn with its evidence.
#[derive(Debug)]
pub struct RecentTurn {
    /// The turn's record, whose findings have their evidence.
    pub record: Record,
    /// What the providers sent and what the client got. The request here has no body and no
    /// conversation.
    pub trace: Trace,
    bytes: usize,
}

impl RecentTurn {
    pub(super) fn new(record: Record, trace: Trace) -> Self {
        let request = Request {
            body: Default::default(),
            history: Default::default(),
            ..(*trace.request).clone()
        };
        let trace = Trace {
            request: Arc::new(request),
            ..trace
        };
        Self {
            bytes: weigh(&record, &trace),
            record,
            trace,
        }
    }

    /// The size of its tools, unless it shares them with `neighbour`.
    fn tool_bytes_beside(&self, neighbour: Option<&Arc<Self>>) -> usize {
        let tools = &self.trace.request.tools;
        let is_shared =
            neighbour.is_some_and(|neighbour| Arc::ptr_eq(tools, &neighbour.trace.request.tools));
        if is_shared {
            0
        } else {
            tools.iter().map(|tool| tool.bytes + 256).sum()
        }
    }
}

#[derive(Default)]
pub struct Recent {
    turns: VecDeque<Arc<RecentTurn>>,
    bytes: usize,
}

impl Recent {
    pub fn push(&mut self, turn: RecentTurn) {
        if turn.bytes > MOST_BYTES / 2 {
            return;
        }
        self.bytes += turn.bytes + turn.tool_bytes_beside(self.turns.back());
        self.turns.push_back(Arc::new(turn));
        while (self.bytes > MOST_BYTES || self.turns.len() > MOST_TURNS)
            && let Some(oldest) = self.turns.pop_front()
        {
            self.bytes -= oldest.bytes + oldest.tool_bytes_beside(self.turns.front());
        }
    }

    pub fn get(&self, id: TurnId) -> Option<Arc<RecentTurn>> {
        self.turns
            .iter()
            .rfind(|turn| turn.record.id == id)
            .cloned()
    }
}

/// An estimate of the memory that a turn takes, without its tools.
fn weigh(record: &Record, trace: &Trace) -> usize {
    let transcript = |turn: &Transcript| {
        let calls = turn
            .tool_calls
            .iter()
            .flat_map(|call| [&call.id, &call.name, &call.arguments]);
        let origins = turn
            .tool_calls
            .iter()
            .map(|call| call.origin.json().source().len());
        calls
            .chain([&turn.reasoning, &turn.content])
            .map(|text| text.capacity() + 32)
            .chain(origins)
            .sum::<usize>()
    };
    let log = &record.report.log;
    let repairs = log
        .repairs
        .iter()
        .chain(&log.notes)
        .map(|repair| (&repair.evidence, size_of_val(&*repair.edits)));
    let findings = repairs
        .chain(log.refusals.iter().map(|refusal| (&refusal.evidence, 0)))
        .map(|(evidence, edits)| {
            // The findings of one call share its texts.
            let texts = evidence
                .after
                .iter()
                .chain([&evidence.before])
                .map(|text| text.len() / Arc::strong_count(text));
            512 + edits + evidence.cause.len() + texts.sum::<usize>()
        });
    let attempts = trace.attempts.iter().map(|attempt| {
        let texts = attempt.own_results.iter().chain([&attempt.error]);
        transcript(&attempt.sent)
            + attempt.frames.capacity()
            + texts.map(String::capacity).sum::<usize>()
    });
    let request = &trace.request;
    let schema = request.format_schema().map_or(0, str::len);
    2048 + request.model.len()
        + schema
        + trace.error.as_ref().map_or(0, String::capacity)
        + transcript(&trace.received)
        + attempts.chain(findings).sum::<usize>()
}
