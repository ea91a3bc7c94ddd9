//! What corrigo did for a turn, and what that added to it.

use serde::Serialize;
use strum::{EnumIter, EnumMessage, IntoStaticStr};

use super::{Action, End, FailureCause, Outcome, Report, Stage};

/// The note of a turn whose tools were declared in its prompt.
const PROMPTED_TOOLS: &str = "prompted-tools";
/// The note of a turn whose request was made to fit the window.
const SHAKEN: &str = "shaken";

/// What the client would have met without corrigo. The text above each is what `show`
/// and `report` print.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    EnumIter,
    EnumMessage,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Help {
    /// a broken or missing call, broken JSON, or a loop
    Answer,
    /// a request that the server rejects
    Request,
    /// an upstream's error or a broken stream
    Upstream,
    /// a server that takes no tools
    Tools,
    /// a call that the policy denies
    Policy,
    /// think markup or odd framing, which many clients get past
    Tidying,
}

impl Help {
    /// What the turn would have met, as a phrase.
    pub fn about(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// Whether the turn would have failed without it.
    pub fn is_rescue(self) -> bool {
        !matches!(self, Self::Policy | Self::Tidying)
    }
}

/// What a turn took beyond its first attempt, which is all that it would have had without corrigo.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Added {
    /// From the end of the first attempt to the end of the last.
    pub milliseconds: u64,
    /// What the later attempts read and wrote, counted or estimated.
    pub tokens: u64,
}

impl Report {
    /// What corrigo spared the client. A denial counts before the model's defects, and those before
    /// the rest.
    pub fn help(&self) -> Option<Help> {
        let has_repair = |stages: &[Stage]| {
            let mut repairs = self.log.repairs.iter();
            repairs.any(|repair| stages.contains(&repair.stage))
        };
        let has_failure = |is_of_kind: fn(Option<FailureCause>) -> bool| {
            let failed = self.attempts.iter().filter(|each| self.has_failed(each));
            failed
                .filter(|each| each.end != End::StaleConnection)
                .any(|each| is_of_kind(each.cause))
        };
        let is_models = |cause| matches!(cause, None | Some(FailureCause::UnreadableCall));
        let answer_stages = [Stage::Json, Stage::Coerce, Stage::Leak, Stage::Unfinished];
        // A mend has paths. The other rules of its stage recover a call that the server swallowed.
        let of_request = || {
            self.log
                .repairs
                .iter()
                .filter(|repair| repair.stage == Stage::Request)
        };
        let is_answer_mended = has_repair(&answer_stages)
            || has_failure(is_models)
            || of_request().any(|repair| repair.paths.is_empty());
        let has_note = |rule| self.log.notes.iter().any(|note| note.rule == rule);
        let is_denied = self
            .denials
            .iter()
            .any(|denial| denial.action == Action::Deny);
        Some(match self.outcome {
            Outcome::Repaired | Outcome::Refused if is_denied => Help::Policy,
            Outcome::Repaired if is_answer_mended => Help::Answer,
            Outcome::Repaired if of_request().next().is_some() => Help::Request,
            Outcome::Repaired | Outcome::Clean if has_note(SHAKEN) => Help::Request,
            Outcome::Repaired | Outcome::Clean if has_note(PROMPTED_TOOLS) => Help::Tools,
            Outcome::Repaired if has_failure(|_| true) => Help::Upstream,
            Outcome::Repaired => Help::Tidying,
            _ => return None,
        })
    }

    /// What the attempts after the first added.
    pub fn added(&self) -> Added {
        let [first, later @ ..] = self.attempts.as_slice() else {
            return Added::default();
        };
        let end = later.last().unwrap_or(first).timing.end_ms;
        Added {
            milliseconds: end.saturating_sub(first.timing.end_ms),
            tokens: later
                .iter()
                .fold(0, |sum, attempt| attempt.tokens().saturating_add(sum)),
        }
    }
}
