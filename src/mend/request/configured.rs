//! The settings `body.drop`, `body.default`, `body.set` and `max_output`. They are the user's own
//! wish and no repair, so they make no record.

use std::sync::Arc;

use serde_json::Value;

use crate::json::{Object, Raw};
use crate::settings::{BodyEdit, Settings};
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Kept, Parameter, Parameters};

/// Anthropic refuses a smaller budget for thinking.
const LEAST_THINKING: u64 = 1024;

/// Whether `settings` may change what the client `asked`.
pub fn may_change(asked: &Request, settings: &Settings) -> bool {
    !settings.body.is_empty()
        || settings
            .max_output
            .is_some_and(|most| asked.token_limit > Some(most))
}

/// Applies the settings. `offered` follows, since an answer is judged by the limits that it was
/// written under.
pub fn apply(conversation: &mut Conversation<'_>, settings: &Settings, offered: &mut Arc<Request>) {
    settings
        .body
        .iter()
        .for_each(|edit| edit_body(conversation, edit));
    let parameters = &mut conversation.parameters;
    let limit_paths = [
        parameters.path_of(Parameter::MaxTokens),
        "max_completion_tokens",
    ];
    if let Some(most) = settings.max_output {
        limit_paths
            .iter()
            .for_each(|path| lower_limit(parameters, path, most));
    }
    let limits = limit_paths
        .iter()
        .filter_map(|path| parameters.member(path).as_u64());
    let token_limit = limits.filter(|limit| *limit > 0).min();
    let has_stop_sequence =
        offered.has_stop_sequence || !parameters.get(Parameter::Stop).is_blank();
    if (token_limit, has_stop_sequence) != (offered.token_limit, offered.has_stop_sequence) {
        *offered = Arc::new(Request {
            token_limit,
            has_stop_sequence,
            ..Request::clone(offered)
        });
    }
}

fn edit_body(conversation: &mut Conversation<'_>, edit: &BodyEdit) {
    for path in &edit.drop {
        leave_to_parameters(conversation, path);
        conversation.parameters.remove_member(path);
    }
    for (key, value) in &edit.default {
        if !is_typed(conversation, key) {
            put(&mut conversation.parameters, key, value, false);
        }
    }
    for (key, value) in &edit.set {
        leave_to_parameters(conversation, key);
        put(&mut conversation.parameters, key, value, true);
    }
}

/// Whether the member `key` is written from a field of its own, as it is over a bridge.
fn is_typed(conversation: &Conversation<'_>, key: &str) -> bool {
    match key {
        "tool_choice" => conversation.choice.is_some(),
        "response_format" => conversation.format.is_some(),
        _ => false,
    }
}

/// Keeps such a field from being written in place of the member `key`.
fn leave_to_parameters(conversation: &mut Conversation<'_>, key: &str) {
    match key {
        "tool_choice" => conversation.choice = Kept::read(None, Raw::NULL),
        "response_format" => conversation.format = Kept::read(None, Raw::NULL),
        _ => {}
    }
}

fn put(parameters: &mut Parameters<'_>, key: &str, value: &Value, overrides: bool) {
    // One limit has two names, and a server refuses a request that has both.
    let key = match key {
        "max_tokens" if !parameters.member("max_completion_tokens").is_null() => {
            "max_completion_tokens"
        }
        "max_completion_tokens" if !parameters.member("max_tokens").is_null() => "max_tokens",
        key => key,
    };
    if let Some(merged) = merged(parameters.member(key), value, overrides) {
        parameters.set_member(key, merged);
    }
}

/// `given` with `value` in it, if that changes it. `{"a": 1}` and `{"b": 2}` make
/// `{"a": 1, "b": 2}`.
fn merged(given: Raw<'_>, value: &Value, overrides: bool) -> Option<String> {
    match value {
        Value::Object(members) if given.is_object() => {
            let changed = members
                .iter()
                .filter_map(|(key, value)| Some((key, merged(given.get(key), value, overrides)?)));
            let changes = Object::from_iter(changed);
            (!changes.is_empty()).then(|| Object::merged(given, changes).finish())
        }
        _ => (overrides || given.is_null()).then(|| value.to_string()),
    }
}

fn lower_limit(parameters: &mut Parameters<'_>, path: &str, most: u64) {
    if parameters.member(path).as_u64() <= Some(most) {
        return;
    }
    parameters.set_member(path, most);
    // Anthropic refuses a budget for thinking that is not under the limit.
    if parameters.member("thinking.budget_tokens").as_u64() >= Some(most) {
        if most > LEAST_THINKING {
            parameters.set_member("thinking.budget_tokens", (most / 2).max(LEAST_THINKING));
        } else {
            parameters.remove_member("thinking");
        }
    }
}
