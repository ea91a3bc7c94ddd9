//! Finds calls in JSON that an encoder would carry over unread.
//!
//! A decoder reads calls where its API puts them. Clients find them in more places: a second
//! choice, a `message` in a chunk, the older `function_call`, an item that opens as a web search
//! and closes as a function call, or a member called `Tool_Calls`.

use std::collections::HashSet;

use super::Check;
use crate::json::Raw;
use crate::quirks::HOSTED_CALLS;
use crate::turn::Call;

/// The members through which a client of some API reaches a call.
const CONTAINERS: [&str; 9] = [
    "choices",
    "delta",
    "message",
    "content",
    "content_block",
    "response",
    "output",
    "item",
    "part",
];
/// The members that make something a call, or say what it calls.
const CALL_MEMBERS: [&str; 10] = [
    "type",
    "tool_calls",
    "function_call",
    "function",
    "custom",
    "name",
    "namespace",
    "arguments",
    "input",
    "action",
];
/// No API nests its containers nearly as deep.
const DEEPEST: usize = 16;

impl Check<'_> {
    /// Whether the policy can deny, and a client could find a call in `json`.
    pub fn holds_call(self, json: &str) -> bool {
        self.policy.can_deny() && self.search(Raw::new(json), 0, false)
    }

    /// Like [`holds_call`](Self::holds_call), for the JSON that opens or closes an answer. Encoders
    /// write the `tool_calls` of its message or delta anew, so those do not count.
    pub fn holds_unread_call(self, json: &str) -> bool {
        self.policy.can_deny() && self.search(Raw::new(json), 0, true)
    }

    fn search(self, value: Raw<'_>, depth: usize, skips_read_calls: bool) -> bool {
        let inside = |value: Raw<'_>| self.search(value, depth + 1, skips_read_calls);
        let is_call_member = |(key, member): (&str, Raw<'_>)| match key {
            "tool_calls" if skips_read_calls && depth > 0 => false,
            "tool_calls" | "function_call" => !member.is_unset(),
            "type" => self.is_call_type(&member.text(), value),
            _ => CONTAINERS.contains(&key) && inside(member),
        };
        depth > DEEPEST
            || has_rival_keys(value)
            || value.items().any(inside)
            || (value.members()).any(|(key, member)| is_call_member((&key, member)))
    }

    /// Whether `object`, whose type is `kind`, is a call for the client or a piece of one.
    fn is_call_type(self, kind: &str, object: Raw<'_>) -> bool {
        let is_in_container = |object: Raw<'_>| {
            let place = object.get("environment").get("type").text();
            place.starts_with("container")
        };
        match kind {
            "tool_use" => true,
            "tool_search_call" => object.get("execution").text() != "server",
            // The provider's word is not enough for where a command runs.
            "shell_call" => {
                let mut tools = Raw::new(&self.request.body).get("tools").items();
                !(is_in_container(object) && tools.any(is_in_container))
            }
            _ if kind.ends_with("_call") => !HOSTED_CALLS.contains(&kind),
            _ => ["response.function_call", "response.custom_tool_call"]
                .iter()
                .any(|events| kind.starts_with(events)),
        }
    }
}

/// Whether a client could take `call` for another than the one that the rules saw.
pub(super) fn has_rival_members(call: &Call) -> bool {
    let source = call.origin.json();
    let [function, custom] = source.fields(["function", "custom"]);
    [source, function, custom].into_iter().any(has_rival_keys)
}

/// Whether `object` has a member that matters twice, or in another letter case. Clients differ on
/// which of two they take, and those in Go take `Name` for `name`.
fn has_rival_keys(object: Raw<'_>) -> bool {
    let mut seen = HashSet::new();
    object.members().any(|(key, _)| {
        let mut known = CONTAINERS.iter().chain(&CALL_MEMBERS);
        let folded = folded(&key);
        (known.find(|known| **known == folded))
            .is_some_and(|known| key != *known || !seen.insert(known))
    })
}

/// `key` as it compares when letter case does not count. By way of upper case, `ſ` becomes `s`.
pub(super) fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}
