//! What happened to a turn, in the form that the journal, the metrics and the command line share.
//!
//! Serialising a [`Report`] never yields a prompt, an answer or an argument's value.

mod cause;
mod denial;
mod finding;
mod fired;
mod help;
mod own_call;
mod rule;

use std::borrow::Cow;

pub use cause::FailureCause;
pub use denial::{Action, Denial};
pub use finding::{Edit, Evidence, Log, Refusal, Repair, Site, Span};
#[doc(hidden)]
pub use fired::{Effect, Fired};
pub use help::{Added, Help};
pub use own_call::{OwnCall, OwnTool};
pub use rule::{Definition, Rule, Stage};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::basics::{Api, Channel, Usage};

/// Everything that corrigo did in one turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The API that the client spoke.
    pub api: Api,
    /// The model that the client named.
    pub model: String,
    /// How the turn ended for the client.
    pub outcome: Outcome,
    /// Why it ended in an error or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<FailureCause>,
    /// Each request to a provider, in order.
    pub attempts: Vec<Attempt>,
    /// Repairs, refusals and notes of all attempts.
    #[serde(flatten)]
    pub log: Log,
    /// Loops that were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loops: Vec<Loop>,
    /// The calls that the policy denied or observed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// The calls to declared tools that the client received.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Site>,
    /// The calls to corrigo's own tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_calls: Vec<OwnCall>,
    /// The hash of the configuration that the turn ran under. The proxy fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<std::sync::Arc<str>>,
}

impl Report {
    /// Whether there is more to keep than a count.
    pub fn is_notable(&self) -> bool {
        self.outcome != Outcome::Clean
            || !self.log.is_empty()
            || !self.loops.is_empty()
            || !self.denials.is_empty()
            || !self.own_calls.is_empty()
            || self.attempts.len() > 1
    }

    /// Whether `attempt` went wrong. A turn that seemed unfinished did so only if its nudge brought
    /// a call.
    pub fn has_failed(&self, attempt: &Attempt) -> bool {
        match attempt.end {
            End::Complete | End::Round | End::Declined => false,
            End::Unfinished => self
                .attempts
                .last()
                .is_some_and(|last| last.end == End::Complete),
            _ => true,
        }
    }
}

/// How a turn ended for the client.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// Nothing needed repair.
    Clean,
    /// A repair or another attempt made it whole.
    Repaired,
    /// A defect was left, since mending it would be a guess.
    Refused,
    /// A loop was cut off and no attempt escaped it.
    Cut,
    /// The provider failed, or the stream died.
    Error,
    /// The client hung up, or an operator stopped the turn.
    Cancelled,
}

/// One request to a provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The upstream's name in the configuration.
    pub upstream: std::sync::Arc<str>,
    /// Why that upstream was asked, where a pool or a cool-down set the order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen: Option<Chosen>,
    /// How it ended.
    pub end: End,
    /// The provider's status, where it was not a success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Why it failed, unless the model was at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<FailureCause>,
    /// The kind of server, such as `Ollama`, if something was found in an answer that shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Cow<'static, str>>,
    /// Tokens, as the provider counted them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Further tokens, where the provider's count is missing or stops short. The proxy fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// Bytes of reasoning, content and arguments that arrived. A cut attempt has no usage, so its
    /// cost is estimated from this.
    #[serde(default)]
    pub output_bytes: usize,
    /// How its request differed from the client's, such as `temperature=0.7`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// The tactic that decided what followed a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Cow<'static, str>>,
    /// Filled in by whoever has a clock.
    #[serde(default)]
    pub timing: Timing,
}

/// What an estimate takes a token to be.
pub const BYTES_PER_TOKEN: u64 = 4;

/// Tokens that no provider counted, at [`BYTES_PER_TOKEN`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Estimate {
    /// Tokens read.
    pub input: u64,
    /// Tokens written.
    pub output: u64,
}

impl Estimate {
    /// Both together.
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl Attempt {
    /// All that the attempt read and wrote, counted or estimated.
    pub fn tokens(&self) -> u64 {
        let counted = self
            .usage
            .map_or(0, |usage| usage.input.saturating_add(usage.output));
        counted.saturating_add(self.estimate.map_or(0, Estimate::total))
    }
}

/// Why an attempt went to its upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Chosen {
    /// The upstream was next in the session's ranking.
    Rank,
    /// An upstream before it had `max_open` requests open.
    Full,
    /// An upstream before it was resting after a failure.
    Resting,
}

/// How an attempt ended.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum End {
    /// The provider finished the turn.
    Complete,
    /// It finished with calls to corrigo's own tools alone, and the model was asked again.
    Round,
    /// It finished with a call that no rule could mend, or without a call that was required.
    InvalidCall,
    /// It made a call that the policy denies.
    Denied,
    /// It finished with the call of the last five turns.
    Repeat,
    /// It finished without a call that it had announced.
    Unfinished,
    /// Asked for that call, the model made none.
    Declined,
    /// It finished with nothing, or with reasoning alone.
    Empty,
    /// It looped.
    Loop,
    /// It went silent.
    Stall,
    /// The stream broke off or was damaged.
    Dead,
    /// No connection could be made.
    Unreachable,
    /// A pooled connection closed before any byte of the answer.
    StaleConnection,
    /// The provider answered with an error status or an error event.
    Rejected,
    /// The answer passed a size limit.
    TooLarge,
    /// The client or an operator ended it.
    Cancelled,
    /// The proxy shut down.
    Shutdown,
}

/// When the parts of an attempt happened, in milliseconds from the start of the turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// The request left.
    pub start_ms: u64,
    /// The first byte of the answer's body came.
    pub first_byte_ms: Option<u64>,
    /// The attempt was over.
    pub end_ms: u64,
    /// How long, in all, output was held back.
    pub held_ms: u64,
}

/// Endless repetition in one channel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loop {
    /// The rule that fired.
    pub rule: Cow<'static, str>,
    /// Where the model looped.
    pub channel: Channel,
    /// Bytes in one cycle, if there is a cycle.
    pub period: Option<usize>,
    /// The offset in the channel's text at which the repetition began.
    pub start: usize,
    /// The offset at which it was found.
    pub end: usize,
    /// The attempt that it was found in, from 0.
    #[serde(default)]
    pub attempt: usize,
}
