//! The same call turn after turn, read from the request's history.

use serde_json::Value;

use crate::turn::conversation::{Part, Role};
use crate::turn::{Call, History};

/// Equal calls with equal results that end the history. Fewer are common while an agent polls.
pub const TURNS: usize = 5;

crate::rules! {
    /// What this stage records.
    NOTES: Repeats {
        SAME_CALL = "same-call", "The model made the call that had the same result in each of the last five turns.";
    }
}

/// Whether `history` ends in [`TURNS`] copies of `call` that all had one result.
pub fn is_repeat(call: &Call, history: &History) -> bool {
    let (mut first_result, mut result, mut copies) = (None, Vec::new(), 0);
    for (role, part) in history.newest_first() {
        match (role, &part) {
            (Role::Tool, _) => result.extend(part.texts()),
            (_, Part::Call(earlier)) => {
                let result = std::mem::take(&mut result);
                if earlier.name != call.name
                    || !are_same_arguments(&earlier.arguments_text(), &call.arguments)
                    || *first_result.get_or_insert(result.clone()) != result
                {
                    return false;
                }
                copies += 1;
                if copies == TURNS {
                    return true;
                }
            }
            (Role::User, Part::Text(_)) => return false,
            _ => {}
        }
    }
    false
}

/// Whether two calls ask the same of the same tool, however their JSON is spelled.
pub fn is_same_call(a: &Call, b: &Call) -> bool {
    a.name == b.name && are_same_arguments(&a.arguments, &b.arguments)
}

fn are_same_arguments(a: &str, b: &str) -> bool {
    let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
    a == b || parse(a).is_some_and(|value| parse(b) == Some(value))
}

/// The tool result that answers a repeat.
pub fn complaint(call: &Call) -> String {
    format!(
        "Error: this call to {} was not run. The same call ran in each of the last {TURNS} turns, with the same result \
         every time. Use that result, or do something else.",
        call.name
    )
}
