//! What providers mean by their finish reasons.

use super::{FINISH_REASON, Fault};
use crate::json::Raw;
use crate::quirks::{FINISH_REASONS, Meaning};
use crate::record::{End, Log, Refusal};
use crate::turn::{Call, Finish};

crate::rules! {
    /// Endings after which a turn is left as it came.
    REFUSALS: Wire {
        UNKNOWN_FINISH = "unknown-finish", "The finish reason is unknown, so the turn may be cut and is not repaired.";
        PROVIDER_CUT_LOOP = "provider-cut-loop", "The provider cut the turn short because the model repeated itself.";
    }
}

fn meaning(reason: &str) -> Option<Meaning> {
    let is_spelled = |spellings: &[&str]| {
        spellings
            .iter()
            .any(|spelling| spelling.eq_ignore_ascii_case(reason))
    };
    FINISH_REASONS
        .iter()
        .find(|(_, spellings)| is_spelled(spellings))
        .map(|(meaning, _)| *meaning)
}

/// The finish that `reason` stands for. Fails if the provider says by it that it gave up.
pub fn read(reason: &str) -> Result<Finish, Fault> {
    Ok(match meaning(reason) {
        Some(Meaning::Stop) => Finish::Stop,
        Some(Meaning::Calls) => Finish::Calls,
        Some(Meaning::Length | Meaning::Loop) => Finish::Length,
        Some(Meaning::Filtered) => Finish::Filtered,
        Some(Meaning::Paused) | None => Finish::Other(reason.to_owned()),
        Some(Meaning::Failed) => {
            let cause = format_args!("the provider ended the turn with the reason \"{reason}\"");
            return Err(Fault::new(End::Dead, cause));
        }
    })
}

/// Records `reason` in `log`, once, if a turn that ends in it cannot count as clean.
pub fn record(reason: &str, log: &mut Log) {
    let rule = match meaning(reason) {
        None => UNKNOWN_FINISH,
        Some(Meaning::Loop) => PROVIDER_CUT_LOOP,
        Some(_) => return,
    };
    if log
        .refusals
        .iter()
        .all(|refusal| refusal.reason != rule.name)
    {
        let mut refusal = Refusal::new(rule);
        refusal.evidence.cause = format!(
            "the finish reason is {:?}",
            &reason[..reason.floor_char_boundary(64)]
        );
        log.refusals.push(refusal);
    }
}

/// Takes in the stop `reason`, if there is one: records it, and makes it the turn's `finish`.
pub fn take_in(reason: Raw<'_>, finish: &mut Option<Finish>, log: &mut Log) -> Result<(), Fault> {
    if let Some(reason) = reason.as_str().filter(|reason| !reason.is_empty()) {
        record(&reason, log);
        *finish = Some(read(&reason)?);
    }
    Ok(())
}

/// The finish of a stream that has closed in good order after these `calls`. Unless the provider's
/// `finish` is known to be meant, arguments that do not parse show that the stream was cut.
pub fn settle(
    finish: Option<Finish>,
    is_meant: bool,
    calls: &[Call],
    log: &mut Log,
) -> Result<Finish, Fault> {
    if !is_meant
        && calls
            .iter()
            .any(|call| !call.freeform && !Raw::is_valid(&call.arguments))
    {
        return Err(Fault::unfinished());
    }
    Ok(finish.unwrap_or_else(|| {
        log.repair_once(FINISH_REASON);
        if calls.is_empty() {
            Finish::Stop
        } else {
            Finish::Calls
        }
    }))
}
