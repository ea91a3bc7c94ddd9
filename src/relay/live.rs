//! A call that has been held for `call_hold`, and from then on streams.
//!
//! **The problem.** A 40 KB file takes a local model minutes to write. If the call waits for the
//! end of the turn, the harness shows nothing all that time, and looks hung.
//!
//! **The decision.** The turn's first call goes out as far as its [safe prefix](SafePrefix)
//! reaches, which never parses. It lags one frame behind, since only a further piece shows that a
//! frame did not also end the call. At the end of the turn the call is mended as ever, and the
//! client gets the rest.
//!
//! **The cost.** There is no re-ask or retry once bytes have gone. And if the repair would change
//! those bytes, the rest goes out as it came.

use super::attempt::Attempt;
use crate::json::SafePrefix;
use crate::mend::answer::{Judgement, SENT_TOO_EARLY};
use crate::policy::Waiver;
use crate::record::{End, Refusal, Stage};
use crate::turn::{Call, Event, Origin, Tool};
use crate::wire::Position;

/// Whether an attempt's first call streams.
#[derive(Default)]
pub enum Liveness {
    /// It has not been held for long.
    #[default]
    Held,
    /// It starts to stream with its next piece.
    Due,
    /// It streams.
    Live(Box<LiveCall>),
    /// It cannot stream, or can stream no further.
    Stuck,
}

/// A call that streams.
pub struct LiveCall {
    /// The provider's call, as far as it had come before the current frame.
    pub call: Call,
    /// Its name and id as the client gets them.
    pub head: Call,
    prefix: SafePrefix,
    _waiver: Waiver,
    /// Where the stream stood before the current frame, if all of the call was safe there.
    pub safe_position: Option<Position>,
}

impl LiveCall {
    /// The call that `attempt` is reading, if it is the only one and its tool takes JSON.
    pub fn start(
        attempt: &Attempt,
        head_of: impl FnOnce(&Call) -> Option<Call>,
    ) -> Option<Box<Self>> {
        let waiver = Waiver::for_live_call(attempt.check().policy)?;
        let [call] = <[Call; 1]>::try_from(attempt.partial_calls()).ok()?;
        let request = attempt.offered();
        let is_declared = request
            .tools
            .get(&call.name)
            .is_some_and(|tool| !tool.freeform);
        let is_plain = !call.freeform
            && !call.id.is_empty()
            && !request.several_choices
            && attempt.tokens().is_none();
        let head = (is_declared && is_plain && request.choice.allows(&call.name))
            .then(|| head_of(&call))??;
        let mut live = Box::new(Self {
            call,
            head,
            prefix: SafePrefix::of_arguments(),
            _waiver: waiver,
            safe_position: None,
        });
        live.scan(attempt);
        Some(live)
    }

    /// Adds the pieces of the current frame.
    pub fn extend(&mut self, attempt: &Attempt) {
        for event in attempt.last_events().iter() {
            if let Event::CallPiece { text, .. } = event {
                self.call.arguments.push_str(text);
            }
        }
        self.scan(attempt);
    }

    fn scan(&mut self, attempt: &Attempt) {
        let schema = attempt
            .offered()
            .tools
            .get(&self.call.name)
            .and_then(Tool::schema);
        let arguments = &self.call.arguments;
        let safe = self.prefix.of(arguments, |path, value| {
            schema.is_none_or(|schema| schema.root().fits(path, value))
        });
        self.safe_position = (safe > 0 && safe == arguments.len()).then(|| attempt.position());
    }
}

/// Whether `event` is a piece of the turn's first call.
pub fn is_first_piece(event: Event<'_>) -> bool {
    matches!(event, Event::CallPiece { position: 0, .. })
}

/// The rest of the arguments of the first of `calls`, if that call starts with what was `sent`.
pub fn rest_of<'a>(calls: &'a [Call], sent: &Call) -> Option<&'a str> {
    calls
        .first()
        .filter(|call| call.name == sent.name)?
        .arguments
        .strip_prefix(&sent.arguments)
}

/// Takes back the repairs of the calls in `judgement`, if they change the arguments that were
/// `sent`.
pub fn keep_what_was_sent(sent: &str, attempt: &mut Attempt, judgement: &mut Judgement) {
    let calls = &mut judgement.ending.calls;
    let is_kept = calls
        .first()
        .is_some_and(|call| call.arguments.starts_with(sent));
    // The text of a leaked call is gone, so such a turn cannot go out as it came, and ends in an
    // error.
    if is_kept || calls.iter().any(|call| call.origin == Origin::Text) {
        return;
    }
    for (call, original) in calls.iter_mut().zip(&attempt.sent().tool_calls) {
        *call = Call {
            id: std::mem::take(&mut call.id),
            ..original.clone()
        };
    }
    attempt
        .log
        .repairs
        .retain(|repair| !matches!(repair.stage, Stage::Json | Stage::Coerce));
    attempt.log.refusals.push(Refusal::new(SENT_TOO_EARLY));
    judgement.end = End::InvalidCall;
}
