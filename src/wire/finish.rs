//! What providers mean by their finish reasons. Gateways pass on another API's words, so one table serves all APIs.

use super::Fault;
use crate::record::{End, Log, Refusal};
use crate::turn::Finish;

crate::rules! {
    /// Endings after which a turn is left as it came.
    REFUSALS: Wire {
        UNKNOWN_FINISH = "unknown-finish", "The finish reason is unknown, so the turn may be cut and is not repaired.";
        PROVIDER_CUT_LOOP = "provider-cut-loop", "The provider cut the turn short because the model repeated itself.";
    }
}

#[derive(Clone, Copy, Debug)]
enum Meaning {
    Stop,
    Calls,
    Length,
    Filtered,
    /// The provider's own loop detector cut the turn.
    Loop,
    /// The turn is sound but not over: the client asks for the rest.
    Paused,
    /// The provider gave up.
    Failed,
}

/// Each meaning with its spellings, which match in any case.
const REASONS: [(Meaning, &[&str]); 7] = [
    (Meaning::Stop, &["stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"]),
    (Meaning::Calls, &["tool_calls", "tool_use", "tool_call", "function_call"]),
    (
        Meaning::Length,
        &["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "token_limit"],
    ),
    (
        Meaning::Filtered,
        &[
            "content_filter",
            "refusal",
            "content_filtered",
            "guardrail_intervened",
            "sensitive",
            "safety",
            "recitation",
            "blocklist",
            "prohibited_content",
            "spii",
        ],
    ),
    (Meaning::Loop, &["repetition"]),
    (Meaning::Paused, &["pause_turn", "compaction", "queued", "in_progress"]),
    (
        Meaning::Failed,
        &[
            "error",
            "abort",
            "aborted",
            "cancelled",
            "canceled",
            "timeout",
            "network_error",
            "server_error",
            "internal_error",
            "insufficient_system_resource",
        ],
    ),
];

fn meaning(reason: &str) -> Option<Meaning> {
    let is_spelled = |spellings: &[&str]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(reason));
    REASONS.iter().find(|(_, spellings)| is_spelled(spellings)).map(|(meaning, _)| *meaning)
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
    if log.refusals.iter().all(|refusal| refusal.reason != rule.name) {
        let mut refusal = Refusal::new(rule);
        refusal.evidence.cause = format!("the finish reason is {:?}", &reason[..reason.floor_char_boundary(64)]);
        log.refusals.push(refusal);
    }
}
