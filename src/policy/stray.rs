//! Finds calls in JSON that an encoder would carry over unread.
//!
//! A decoder reads calls where its API puts them. Clients find them in more places: a second
//! choice, a `message` in a chunk, the older `function_call`, an item that opens as a web search
//! and closes as a function call, a member called `Tool_Calls`, or one in which an SDK keeps its
//! own state.

use std::collections::HashSet;

use super::Check;
use crate::basics::Api;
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
/// The members by which a client joins the pieces of a call, or those of two.
const PLACING_MEMBERS: [&str; 3] = ["index", "id", "call_id"];
/// Members that SDKs add to a call as they read it. No API sends them.
const SDK_MEMBERS: [&str; 2] = ["parsed_arguments", "partialjson"];
/// No API nests its containers nearly as deep.
const DEEPEST: usize = 16;

impl Check<'_> {
    /// Whether the policy can deny, and a client could find a call in `json`.
    pub fn holds_call(self, json: &str) -> bool {
        self.policy.can_deny() && self.search(Raw::new(json), 0, None)
    }

    /// Like [`holds_call`](Self::holds_call), for the JSON that opens or closes an answer. Encoders
    /// write the `tool_calls` of its message or delta anew, so those do not count.
    pub fn holds_unread_call(self, json: &str) -> bool {
        let read_depth = match self.request.api() {
            // `choices`, one of them, and its `delta` or `message`.
            Api::Chat => Some(3),
            Api::Ollama => Some(1),
            Api::Messages | Api::Responses => None,
        };
        self.policy.can_deny() && self.search(Raw::new(json), 0, read_depth)
    }

    /// `read_depth` is that of the message whose `tool_calls` do not count.
    fn search(self, value: Raw<'_>, depth: usize, read_depth: Option<usize>) -> bool {
        let inside = |value: Raw<'_>, read_depth| self.search(value, depth + 1, read_depth);
        let is_call_member = |(key, member): (&str, Raw<'_>)| match key {
            "tool_calls" if read_depth == Some(depth) => false,
            "tool_calls" | "function_call" => !member.is_unset(),
            "type" => self.is_call_type(&folded(member.text().trim()), value),
            "choices" | "delta" | "message" => inside(member, read_depth),
            _ => CONTAINERS.contains(&key) && inside(member, None),
        };
        depth > DEEPEST
            || has_rival_keys(value, &[])
            || (value.get("type").is_null() && is_shaped_like_call(value))
            || value.items().any(|item| inside(item, read_depth))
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
            // The provider runs `server_tool_use` and `mcp_approval_request` itself.
            _ if kind.ends_with("_tool_use") || kind.contains("mcp_") => false,
            _ if is_shaped_like_call(object) => true,
            _ => ["response.function_call", "response.custom_tool_call"]
                .iter()
                .any(|events| kind.starts_with(events)),
        }
    }
}

/// Whether a client that goes by members, and not by `type`, would take `object` for a call:
/// `{"type": "tool", "name": "bash", "input": {…}}`.
fn is_shaped_like_call(object: Raw<'_>) -> bool {
    let [name, input, arguments] = object.fields(["name", "input", "arguments"]);
    !(name.is_unset() || (input.is_null() && arguments.is_null()))
}

/// Whether a client could take `call` for another than the one that the rules saw.
pub(super) fn has_rival_members(call: &Call) -> bool {
    let source = call.origin.json();
    let [function, custom] = source.fields(["function", "custom"]);
    let mut objects = [source, function, custom].into_iter();
    objects.any(|object| has_rival_keys(object, &PLACING_MEMBERS))
}

/// Whether `object` has a member that matters, or one of `others`, twice or in another spelling.
/// Clients differ on which of two they take, and some take `Name` for `name` or `toolCalls` for
/// `tool_calls`. A member that holds an SDK's state is a rival too.
fn has_rival_keys(object: Raw<'_>, others: &[&str]) -> bool {
    let mut seen = HashSet::new();
    object.members().any(|(key, value)| {
        let mut known = CONTAINERS.iter().chain(&CALL_MEMBERS).chain(others);
        let folded = folded(&key);
        let is_run_together = |known: &str| {
            !value.is_unset() && known.chars().filter(|it| *it != '_').eq(folded.chars())
        };
        is_sdk_state(&folded, value)
            || (known.find(|known| **known == folded || is_run_together(known)))
                .is_some_and(|known| key != *known || !seen.insert(known))
    })
}

/// Whether the member `key` could overwrite what an SDK knows of an answer. SDKs copy unknown
/// members into their own objects. So a delta's `__proto__` can give a message `tool_calls` in
/// JavaScript, and Anthropic's SDKs put a block's `__json_buf` before its arguments.
fn is_sdk_state(key: &str, value: Raw<'_>) -> bool {
    (key.starts_with("__") || SDK_MEMBERS.contains(&key)) && !value.is_unset()
}

/// `key` as it compares when letter case does not count. By way of upper case, `ſ` becomes `s`.
pub(super) fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}
