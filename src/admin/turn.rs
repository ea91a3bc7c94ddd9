//! One turn in full: from memory, or else played again from its capture, or else as its bare
//! record.

use std::sync::Arc;

use hyper::StatusCode;
use serde::Serialize;

use super::{Admin, Failure};
use crate::audit::{Change, RecentTurn};
use crate::basics::Channel;
use crate::case::{Case, Toolbox};
use crate::journal::{Intent, Payload, Record};
use crate::record::{Loop, Refusal, Report};
use crate::relay::{AttemptTrace, Capture, Played, Trace};
use crate::settings::Settings;
use crate::turn::Transcript;

/// Bytes of a raw answer that are shown.
const MOST_FRAMES: usize = 256 << 10;
/// Bytes that stand for a loop which has no cycle.
const LOOP_SAMPLE: usize = 400;

/// All that is known of a turn. No text needs an offset: each is cut where it must be marked.
#[derive(Debug, Serialize)]
pub struct TurnView {
    /// The turn's record, with each attempt's end, usage and timing. After a replay it is the
    /// replay's, with no timing.
    pub record: Record,
    /// Where the words come from.
    pub source: Source,
    /// If the turn was played again to make this view, whether the client would get what it got
    /// then.
    pub is_same: Option<bool>,
    /// The repairs, by the text that they changed.
    pub changes: Vec<Change>,
    /// The notes in the same form. Those of a stage set to `observe` show what it would have done.
    pub notes: Vec<Change>,
    /// The defects that were left.
    pub refusals: Vec<RefusalView>,
    /// The loops.
    pub loops: Vec<LoopView>,
    /// What each attempt brought: `sent`, in the form of `received`; `was_cut`; and `frames`, the
    /// start of the raw answer if the turn was captured, or else of the frames that a repair
    /// replaced. Empty where the source is `record`.
    pub attempts: Vec<AttemptTrace>,
    /// What the client got: `reasoning`, `content` and `tool_calls`, each absent when empty.
    pub received: Option<Transcript>,
    /// What each call was for, if the turn was captured.
    pub intents: Vec<Intent>,
}

/// Where a turn's words come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// This process's buffer of recent turns.
    Memory,
    /// The journal's capture, played again.
    Capture,
    /// Nowhere: every text is empty, and the turn can be neither replayed nor made a case.
    Record,
}

/// A defect that was left as it came.
#[derive(Debug, Serialize)]
pub struct RefusalView {
    /// The refusal's `stage`, `reason`, `tool`, `schema`, `parameter`, `at` and `attempt`.
    #[serde(flatten)]
    pub refusal: Refusal,
    /// The parse or schema error.
    pub cause: String,
    /// The text before the fault and from it on. Where the fault has no place, all is in the first.
    pub text: [String; 2],
    /// The possible readings, if there were several.
    pub readings: Vec<Arc<str>>,
}

/// Endless repetition.
#[derive(Debug, Serialize)]
pub struct LoopView {
    /// The loop's `rule`, `channel`, `period`, `start`, `end` (the cut) and `attempt`.
    #[serde(flatten)]
    pub found: Loop,
    /// One cycle, or the start of a loop that has none.
    pub unit: String,
    /// The cycles before the cut.
    pub count: Option<usize>,
}

/// What there is of a turn.
struct Found {
    record: Record,
    kept: Option<Arc<RecentTurn>>,
    payload: Option<Payload>,
}

impl Admin {
    pub(super) fn turn(&self, id: &str) -> Result<TurnView, Failure> {
        let Found {
            record,
            kept,
            payload,
        } = self.find(id)?;
        let mut view = match (&kept, &payload) {
            (Some(kept), _) => TurnView::new(&record, Source::Memory, Some(&kept.trace)),
            (None, Some(payload)) => TurnView {
                record: record.clone(),
                ..self.replay_capture(&record, &payload.capture)
            },
            (None, None) => TurnView::new(&record, Source::Record, None),
        };
        if let Some(Payload { capture, intents }) = payload {
            for (attempt, answer) in view.attempts.iter_mut().zip(&capture.answers) {
                attempt.frames = answer.body[..answer.body.len().min(MOST_FRAMES)].to_vec();
            }
            view.intents = intents;
        }
        Ok(view)
    }

    pub(super) fn case(&self, id: &str) -> Result<Case, Failure> {
        match self.find(id)? {
            Found {
                kept: Some(kept),
                record,
                ..
            } => Ok(Case::from_trace(&kept.trace, &record.report)),
            Found {
                payload: Some(payload),
                record,
                ..
            } => {
                let finished = payload.capture.replay(&self.settings_of(&record)).finished;
                Ok(Case::from_trace(&finished.trace, &finished.report))
            }
            _ => Err(no_words()),
        }
    }

    /// Without a capture, the first attempt is played as a case.
    pub(super) fn replay(&self, id: &str) -> Result<TurnView, Failure> {
        match self.find(id)? {
            Found {
                payload: Some(payload),
                record,
                ..
            } => Ok(self.replay_capture(&record, &payload.capture)),
            Found {
                kept: Some(kept),
                record,
                ..
            } => {
                let settings = self.settings_of(&record);
                let trials = Case::from_trace(&kept.trace, &record.report)
                    .play(&Toolbox::default(), &settings);
                let trial = trials
                    .map_err(Failure::internal)?
                    .into_iter()
                    .next()
                    .ok_or_else(no_words)?;
                Ok(TurnView::of_replay(
                    &record,
                    Source::Memory,
                    trial.played,
                    trial.difference.is_none(),
                ))
            }
            _ => Err(no_words()),
        }
    }

    fn replay_capture(&self, record: &Record, capture: &Capture) -> TurnView {
        let played = capture.replay(&self.settings_of(record));
        let is_same = played.output == capture.reply;
        TurnView::of_replay(record, Source::Capture, played, is_same)
    }

    /// The settings under which the turn's model is repaired now.
    fn settings_of(&self, record: &Record) -> Arc<Settings> {
        self.config
            .route(&record.report.model, None)
            .map_or_else(|_| self.config.settings().into(), |route| route.settings)
    }

    /// A turn that the journal did not take may still be in memory.
    fn find(&self, id: &str) -> Result<Found, Failure> {
        let journal = self.audit.journal()?;
        let stored = || journal.find(id)?.record();
        let kept = self
            .audit
            .kept(id.parse().or_else(|_| stored().map(|record| record.id))?);
        let record = kept
            .as_ref()
            .map_or_else(stored, |kept| Ok(kept.record().clone()))?;
        Ok(Found {
            payload: journal.payload(record.id)?,
            record,
            kept,
        })
    }
}

fn no_words() -> Failure {
    let message = "this turn's words are no longer in memory, and it was not captured: start corrigo with --capture";
    Failure(StatusCode::GONE, message.to_owned())
}

impl TurnView {
    /// The view of `record`, with the words of `trace`.
    pub fn new(record: &Record, source: Source, trace: Option<&Trace>) -> Self {
        let Report { log, loops, .. } = &record.report;
        let attempts = trace.map_or(&[][..], |trace| &trace.attempts);
        Self {
            record: record.clone(),
            source,
            is_same: None,
            changes: Change::of(&log.repairs),
            notes: Change::of(&log.notes),
            refusals: log.refusals.iter().map(RefusalView::new).collect(),
            loops: loops
                .iter()
                .map(|found| LoopView::new(found, attempts.get(found.attempt)))
                .collect(),
            attempts: attempts.to_vec(),
            received: trace.map(|trace| trace.received.clone()),
            intents: Vec::new(),
        }
    }

    fn of_replay(original: &Record, source: Source, played: Played, is_same: bool) -> Self {
        let record = Record {
            caller: original.caller.clone(),
            ..Record::new(original.id, played.finished.report)
        };
        Self {
            is_same: Some(is_same),
            ..Self::new(&record, source, Some(&played.finished.trace))
        }
    }
}

impl RefusalView {
    fn new(refusal: &Refusal) -> Self {
        let evidence = &refusal.evidence;
        let (head, tail) = evidence.before.split_at(
            evidence
                .before
                .floor_char_boundary(refusal.at.unwrap_or(usize::MAX)),
        );
        Self {
            refusal: refusal.clone(),
            cause: evidence.cause.clone(),
            text: [head.to_owned(), tail.to_owned()],
            readings: evidence.after.clone(),
        }
    }
}

impl LoopView {
    fn new(found: &Loop, attempt: Option<&AttemptTrace>) -> Self {
        let text = attempt.map_or_else(String::new, |AttemptTrace { sent, .. }| {
            match found.channel {
                Channel::Reasoning => sent.reasoning.clone(),
                Channel::Content => sent.content.clone(),
                Channel::Arguments => sent
                    .tool_calls
                    .iter()
                    .map(|call| call.arguments.as_str())
                    .collect(),
            }
        });
        let rest = &text[text.ceil_char_boundary(found.start)..];
        Self {
            found: found.clone(),
            unit: rest[..rest.floor_char_boundary(found.period.unwrap_or(LOOP_SAMPLE))].to_owned(),
            count: found
                .period
                .and_then(|period| found.end.saturating_sub(found.start).checked_div(period)),
        }
    }
}
