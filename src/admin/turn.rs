//! One turn in full: from memory, or else from its capture, or else as its bare
//! record.

use std::collections::BTreeMap;
use std::sync::Arc;

use hyper::StatusCode;
use serde::Serialize;

use super::{Admin, Failure};
use crate::audit::{Change, RecentTurn};
use crate::case::Case;
use crate::journal::{Intent, Payload, Record};
use crate::record::{Loop, Refusal, Report};
use crate::relay::{AttemptTrace, Played, Trace};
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
    /// After a replay, whether the client would get what it got then, if that can be told.
    pub is_same: Option<bool>,
    /// The replay made an attempt that the turn did not, and gave it the last answer once more.
    pub goes_on: bool,
    /// The `reason` of each rule of the policy that has one, if the turn is in memory.
    pub reasons: BTreeMap<String, String>,
    /// The repairs, by the text that they changed.
    pub changes: Vec<Change>,
    /// The notes in the same form. Those of a stage set to `observe` show what it would have done.
    pub notes: Vec<Change>,
    /// The defects that were left.
    pub refusals: Vec<RefusalView>,
    /// The loops.
    pub loops: Vec<LoopView>,
    /// What each attempt brought: `sent`, in the form of `received`; `was_cut`; `error`;
    /// `own_results`; and `frames`, the start of the raw answer if the turn was captured, or else
    /// of the frames that a repair replaced. Empty where the source is `record`.
    pub attempts: Vec<AttemptTrace>,
    /// What the client got: `reasoning`, `content` and `tool_calls`, each absent when empty.
    pub received: Option<Transcript>,
    /// The message of the error that the client got after that, if it got one.
    pub error: Option<String>,
    /// What each call was for, if the turn was captured.
    pub intents: Vec<Intent>,
}

/// Where a turn's words come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// This process's buffer of recent turns.
    Memory,
    /// The journal's capture.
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
    /// The capture, and the turn as it tells it.
    captured: Option<(Payload, Trace)>,
}

impl Found {
    /// The turn's words. A capture has all of its frames.
    fn trace(&self) -> Option<&Trace> {
        let captured = self.captured.as_ref().map(|(_, trace)| trace);
        captured.or(self.kept.as_ref().map(|kept| &kept.trace))
    }

    fn view(&self) -> TurnView {
        let source = match self {
            Self { kept: Some(_), .. } => Source::Memory,
            Self {
                captured: Some(_), ..
            } => Source::Capture,
            _ => Source::Record,
        };
        let intents = self
            .captured
            .as_ref()
            .map(|(payload, _)| payload.intents.clone());
        TurnView {
            intents: intents.unwrap_or_default(),
            ..TurnView::new(&self.record, source, self.trace())
        }
    }
}

impl Admin {
    pub(super) fn turn(&self, id: &str) -> Result<TurnView, Failure> {
        Ok(self.find(id)?.view())
    }

    pub(super) fn case(&self, id: &str) -> Result<Case, Failure> {
        let found = self.find(id)?;
        Ok(Case::from_trace(
            found.trace().ok_or_else(no_words)?,
            &found.record.report,
        ))
    }

    /// A turn that cannot be compared comes back as it was recorded, with no verdict.
    pub(super) fn replay(&self, id: &str) -> Result<TurnView, Failure> {
        let found = self.find(id)?;
        let (then, record) = (found.trace().ok_or_else(no_words)?, &found.record);
        let (recorded, settings) = (found.view(), self.settings_of(record));
        let played = match &found.captured {
            Some((payload, _)) => Some(payload.capture.replay_in_full((*settings).clone())),
            None => Case::replay(then, &record.report, &settings),
        };
        let Some(Played {
            finished, output, ..
        }) = played
        else {
            return Ok(recorded);
        };
        let has_same_bytes = found
            .captured
            .as_ref()
            .is_some_and(|(payload, _)| payload.capture.reply == output);
        let mut now = Record {
            caller: record.caller.clone(),
            ..Record::new(record.id, finished.report)
        };
        now.report.api = record.report.api;
        let attempts = &record.report.attempts;
        for (attempt, original) in now.report.attempts.iter_mut().zip(attempts) {
            (attempt.upstream, attempt.usage) = (Arc::clone(&original.upstream), original.usage);
        }
        // The provider's answer to an attempt that was never made is unknown.
        let goes_on = now.report.attempts.len() > attempts.len();
        let is_same = has_same_bytes || finished.trace.gives_the_same_as(then);
        Ok(TurnView {
            is_same: (!goes_on).then_some(is_same),
            goes_on,
            ..TurnView::new(&now, recorded.source, Some(&finished.trace))
        })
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
        let is_active = || {
            id.parse()
                .ok()
                .and_then(|id| self.audit.active_turn(id))
                .is_some()
        };
        let mut record = match &kept {
            Some(kept) => kept.record.clone(),
            None if is_active() => {
                return Err(Failure(
                    StatusCode::CONFLICT,
                    "this turn is still in flight".to_owned(),
                ));
            }
            None => stored()?,
        };
        let captured = journal.payload(record.id)?.map(|payload| {
            let mut trace = payload.recall(&mut record.report);
            if let Some(kept) = &kept {
                trace.settings = Arc::clone(&kept.trace.settings);
            }
            (payload, trace)
        });
        Ok(Found {
            record,
            kept,
            captured,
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
        let shown = |attempt: &AttemptTrace| {
            let mut attempt = attempt.clone();
            attempt.frames.truncate(MOST_FRAMES);
            attempt
        };
        let rules = trace.iter().flat_map(|trace| &trace.settings.policy.rules);
        Self {
            record: record.clone(),
            source,
            is_same: None,
            goes_on: false,
            reasons: rules
                .filter_map(|rule| Some((rule.name.clone(), rule.reason.clone()?)))
                .collect(),
            changes: Change::of(&log.repairs),
            notes: Change::of(&log.notes),
            refusals: log.refusals.iter().map(RefusalView::new).collect(),
            loops: loops
                .iter()
                .map(|found| LoopView::new(found, attempts.get(found.attempt)))
                .collect(),
            attempts: attempts.iter().map(shown).collect(),
            received: trace.map(|trace| trace.received.clone()),
            error: trace.and_then(|trace| trace.error.clone()),
            intents: Vec::new(),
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
        let text = attempt
            .map(|attempt| attempt.sent.text(found.channel))
            .unwrap_or_default();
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
