//! Reads a call's arguments as its harness would, or finds that harnesses could differ.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::stray::folded;
use crate::basics::Api;
use crate::json::after_string;
use crate::settings::Condition;
use crate::turn::{Call, Tool};

/// The arguments have no reading, or more than one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Unreadable;

/// Whether `call` is an item of Responses such as `local_shell_call`, whose arguments are its own
/// members.
fn is_built_in(call: &Call) -> bool {
    let kind = || call.origin.json().get("type").text();
    call.freeform && !matches!(&*kind(), "" | "custom_tool_call")
}

/// Whether `call` has the form in which a client of `api` declared `tool`. In any other, the rules
/// would look in the wrong place: a custom call to the function `bash` has no `/command`.
pub(super) fn has_form_of(call: &Call, tool: &Tool, api: Api) -> bool {
    let kind = call.origin.json().get("type").text();
    match (tool.freeform, tool.is_custom) {
        // A function has the text of a custom tool as `/input` too.
        (_, true) => !is_built_in(call),
        (true, _) if api == Api::Responses => {
            !matches!(&*kind, "" | "function_call" | "custom_tool_call")
        }
        _ => !call.freeform,
    }
}

/// The text that holds the arguments of `call`.
pub(super) fn source_of(call: &Call) -> &str {
    if is_built_in(call) {
        call.origin.json().source()
    } else {
        &call.arguments
    }
}

/// The arguments of `call`: an object, or the text of a custom tool. Only JSON shows by itself
/// that it is whole, so nothing else is read if the call `may_be_cut`.
pub(super) fn read(call: &Call, may_be_cut: bool) -> Result<Value, Unreadable> {
    let source = source_of(call);
    match (call.freeform, source.trim_ascii().is_empty()) {
        (true, _) | (_, true) if may_be_cut => Err(Unreadable),
        (true, _) if !is_built_in(call) => Ok(source.into()),
        (_, true) => Ok(Map::new().into()),
        _ => parse_object(source),
    }
}

/// The name and the arguments in the arguments of a wrapper.
pub(super) fn wrapped_call(wrapper: &Value) -> Option<(String, Result<Value, Unreadable>)> {
    let members = wrapper.as_object()?;
    let name = member(members, "name").ok()??.as_str()?.trim().to_owned();
    let arguments = match member(members, "arguments").ok()? {
        None | Some(Value::Null) => Ok(Map::new().into()),
        Some(Value::String(text)) => parse_object(text),
        Some(object @ Value::Object(_)) => Ok(object.clone()),
        Some(_) => Err(Unreadable),
    };
    Some((name, arguments))
}

/// Whether `arguments` have a value at the path of `condition`, in which its expression is found.
pub(super) fn satisfy(arguments: &Value, condition: &Condition) -> Result<bool, Unreadable> {
    // The text of a custom tool is its `input`, as the APIs call it.
    let is_input = arguments.is_string() && condition.path == ["input"];
    let path = if is_input { &[] } else { &condition.path[..] };
    test_at(arguments, path, &|value| {
        condition.expression.is_match(&text_of(value))
    })
}

fn test_at(
    value: &Value,
    path: &[String],
    test: &dyn Fn(&Value) -> bool,
) -> Result<bool, Unreadable> {
    let Some((key, rest)) = path.split_first() else {
        return Ok(test(value));
    };
    let next = match value {
        Value::Object(members) => member(members, key)?,
        Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
        // Harnesses open `"edits": "[{\"path\": …}]"` themselves.
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            return test_at(&parse(text)?, path, test);
        }
        _ => None,
    };
    next.map_or(Ok(false), |next| test_at(next, rest, test))
}

/// The member `key` in any letter case, which is how Go reads it.
fn member<'a>(members: &'a Map<String, Value>, key: &str) -> Result<Option<&'a Value>, Unreadable> {
    let key = folded(key);
    let mut alike = members.iter().filter(|(name, _)| folded(name) == key);
    match (alike.next(), alike.next()) {
        (only, None) => Ok(only.map(|(_, value)| value)),
        _ => Err(Unreadable),
    }
}

/// What an expression is matched against. `["git", "push"]` reads as `git push`.
fn text_of(value: &Value) -> Cow<'_, str> {
    let words = |items: &Vec<Value>| {
        let words: Option<Vec<_>> = items.iter().map(Value::as_str).collect();
        Some(words?.join(" ").into())
    };
    (value.as_str().map(Cow::from))
        .or_else(|| words(value.as_array()?))
        .unwrap_or_else(|| value.to_string().into())
}

fn parse_object(text: &str) -> Result<Value, Unreadable> {
    parse(text).ok().filter(Value::is_object).ok_or(Unreadable)
}

/// The value of `text`, if it is strict JSON in which no key repeats. Of a repeated key some
/// readers take the first and some the last.
fn parse(text: &str) -> Result<Value, Unreadable> {
    let value = serde_json::from_str(text).map_err(|_| Unreadable)?;
    let is_whole = members_in(&value) == colons_outside_strings(text.as_bytes());
    is_whole.then_some(value).ok_or(Unreadable)
}

fn members_in(value: &Value) -> usize {
    match value {
        Value::Object(members) => members.len() + members.values().map(members_in).sum::<usize>(),
        Value::Array(items) => items.iter().map(members_in).sum(),
        _ => 0,
    }
}

fn colons_outside_strings(mut json: &[u8]) -> usize {
    let mut count = 0;
    while let Some(at) = memchr::memchr2(b':', b'"', json) {
        let rest = &json[at + 1..];
        if json[at] == b':' {
            (count, json) = (count + 1, rest);
        } else {
            json = after_string(rest).unwrap_or_default();
        }
    }
    count
}
