//! The items that a client executes, to calls and back.

use std::borrow::Cow;

use super::read::named_by;
use crate::json::{Object, Raw, typed};
use crate::quirks::HOSTED_CALLS;
use crate::turn::{Call, Origin, Request, Tools};

/// The member that holds the text of an item of the type `kind`, and the name of that text's
/// events.
pub fn payload(kind: &str) -> Option<(&'static str, &'static str)> {
    match kind {
        "function_call" => Some(("arguments", "response.function_call_arguments")),
        "custom_tool_call" => Some(("input", "response.custom_tool_call_input")),
        _ => None,
    }
}

/// Whether the client would execute `item`. What a provider has run itself has no `call_id`, or
/// says where it ran.
pub fn is_call(item: Raw<'_>) -> bool {
    let [kind, id, execution, environment] =
        item.fields(["type", "call_id", "execution", "environment"]);
    let is_hosted =
        execution.text() == "server" || environment.get("type").text().starts_with("container");
    let kind = kind.text();
    payload(&kind).is_some()
        || (kind.ends_with("_call")
            && !id.is_blank()
            && !is_hosted
            && !HOSTED_CALLS.contains(&&*kind))
}

/// The call in `item`, whose deltas have added up to `streamed`. Clients go by the finished item.
pub fn read(item: Raw<'_>, streamed: &str, is_done: bool) -> Call {
    let [kind, id] = item.fields(["type", "call_id"]).map(Raw::text);
    let call = Call {
        id: id.into_owned(),
        freeform: kind != "function_call",
        ..Call::default()
    };
    let Some((key, _)) = payload(&kind) else {
        return Call {
            name: kind.trim_end_matches("_call").to_owned(),
            origin: Origin::Provider(item.to_string()),
            ..call
        };
    };
    let own = item.get(key);
    let is_streamed = !streamed.is_empty() && (own.is_blank() || !is_done);
    let arguments = if is_streamed {
        streamed.to_owned()
    } else {
        own.arguments_or("").into_owned()
    };
    let origin = Origin::Provider(Object::from_members(item, &[key]).finish());
    Call {
        name: named_by(item),
        arguments,
        origin,
        ..call
    }
}

/// Takes the namespace out of the name of `call` if it is only the tool's name again, and `request`
/// has no such namespace. OpenAI calls a deferred tool in that way:
/// `{"namespace": "find", "name": "find"}`.
pub fn resolve_name(request: &Request, call: &mut Call) {
    if request.tools.get(&call.name).is_none()
        && let Some(name) = own_namespace(call.origin.json())
    {
        call.name = name.into_owned();
    }
}

/// The namespace of `item`, if it is the same as its name.
fn own_namespace(item: Raw<'_>) -> Option<Cow<'_, str>> {
    let [namespace, name] = item.fields(["namespace", "name"]);
    namespace
        .as_str()
        .filter(|namespace| *namespace == name.text())
}

/// The item for `call`, with all else that the provider's had.
pub fn item(call: &Call, tools: &Tools) -> String {
    let source = call.origin.json();
    let kind = source.get("type").as_str().unwrap_or(
        if call.freeform {
            "custom_tool_call"
        } else {
            "function_call"
        }
        .into(),
    );
    let Some((key, _)) = payload(&kind) else {
        // Of an item that corrigo does not read, only the id can have been mended.
        return Object::merged(source, Object::new().with_text("call_id", &call.id)).finish();
    };
    let head = typed(&kind).with_text("call_id", &call.id);
    let named = if named_by(source) == call.name
        || own_namespace(source).is_some_and(|name| name == call.name)
    {
        head.with_members(source, &["type", "call_id"])
    } else {
        let head = match tools
            .get(&call.name)
            .map_or(("", &*call.name), |tool| tool.split_name())
        {
            ("", name) => head.with_text("name", name),
            (namespace, name) => head
                .with_text("namespace", namespace)
                .with_text("name", name),
        };
        head.with_members(source, &["type", "call_id", "name", "namespace"])
    };
    named.with_text(key, &call.arguments).finish()
}
