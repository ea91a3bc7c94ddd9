//! The items that a client executes, to calls and back.

use std::borrow::Cow;

use super::encode::{CLOSING, made_item};
use super::{citations, tools};
use crate::basics::Channel;
use crate::json::{Object, Raw};
use crate::record::End;
use crate::turn::{Call, Ending, Request};
use crate::wire::blocks::typed;
use crate::wire::{Fault, bridge};

/// Items that only a provider runs. xAI gives them a `call_id` all the same.
const HOSTED: [&str; 6] = [
    "web_search_call",
    "x_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
];

/// The member that holds the text of an item of the type `kind`, and the name of that text's events.
pub fn payload(kind: &str) -> Option<(&'static str, &'static str)> {
    match kind {
        "function_call" => Some(("arguments", "response.function_call_arguments")),
        "custom_tool_call" => Some(("input", "response.custom_tool_call_input")),
        _ => None,
    }
}

/// Whether the client would execute `item`. What a provider has run itself has no `call_id`, or says where it ran.
pub fn is_call(item: Raw<'_>) -> bool {
    let [kind, id, execution, environment] = item.fields(["type", "call_id", "execution", "environment"]);
    let is_hosted = execution.text() == "server" || environment.get("type").text().starts_with("container");
    let kind = kind.text();
    payload(&kind).is_some() || (kind.ends_with("_call") && !id.is_blank() && !is_hosted && !HOSTED.contains(&&*kind))
}

/// The call in `item`, whose deltas have added up to `streamed`. Clients go by the finished item.
pub fn read(item: Raw<'_>, streamed: &str, is_done: bool) -> Call {
    let [kind, id] = item.fields(["type", "call_id"]).map(Raw::text);
    let call = Call { id: id.into_owned(), freeform: kind != "function_call", ..Call::default() };
    let Some((key, _)) = payload(&kind) else {
        return Call { name: kind.trim_end_matches("_call").to_owned(), source: item.to_string(), ..call };
    };
    let own = item.get(key);
    let arguments = match own.as_str() {
        _ if !streamed.is_empty() && (own.is_blank() || !is_done) => streamed.to_owned(),
        None if !own.is_null() => own.to_string(),
        text => text.unwrap_or_default().into_owned(),
    };
    Call { name: tools::named_by(item), arguments, source: Object::from_members(item, &[key]).finish(), ..call }
}

/// Takes the namespace out of the name of `call` if it is only the tool's name again, and `request` has no such
/// namespace. OpenAI calls a deferred tool in that way: `{"namespace": "find", "name": "find"}`.
pub fn resolve_name(request: &Request, call: &mut Call) {
    if request.tools.get(&call.name).is_none()
        && let Some(name) = own_namespace(Raw::new(&call.source))
    {
        call.name = name.into_owned();
    }
}

/// The namespace of `item`, if it is the same as its name.
fn own_namespace(item: Raw<'_>) -> Option<Cow<'_, str>> {
    let [namespace, name] = item.fields(["namespace", "name"]);
    namespace.as_str().filter(|namespace| *namespace == name.text())
}

/// The item for `call`, with all else that the provider's had. `request` is the client's body.
pub fn item(call: &Call, request: &str) -> String {
    let source = Raw::new(&call.source);
    let kind = source.get("type").as_str().unwrap_or("function_call".into());
    let Some((key, _)) = payload(&kind) else {
        // Of an item that corrigo does not read, only the id can have been mended.
        return Object::merged(source, Object::new().with_text("call_id", &call.id)).finish();
    };
    let head = typed(&kind).with_text("call_id", &call.id);
    let named = if tools::named_by(source) == call.name || own_namespace(source).is_some_and(|name| name == call.name) {
        head.with_members(source, &["type", "call_id"])
    } else {
        let found = call.name.contains("__").then(|| tools::find(request, &call.name)).flatten();
        let head = match found {
            Some([_, namespace, name]) if !namespace.is_empty() => {
                head.with_text("namespace", &namespace).with_text("name", &name)
            }
            _ => head.with_text("name", &call.name),
        };
        head.with_members(source, &["type", "call_id", "name", "namespace"])
    };
    named.with_text(key, &call.arguments).finish()
}

/// Turns the calls of a Chat Completions provider into those that `request` declared.
pub fn adopt(request: &Request, ending: &mut Ending) -> Result<(), Fault> {
    let bridge::Adopted { returning, finishing, annotations } = bridge::adopt(request, ending)?;
    for call in &mut ending.calls {
        let is_freeform = request.tools.get(&call.name).is_some_and(|tool| tool.freeform);
        if is_freeform && tools::find(&request.body, &call.name).is_some_and(|[kind, ..]| kind == "custom") {
            // Codex runs whatever the item holds, even under the status `incomplete`.
            let input = Raw::parse_object(&call.arguments).and_then(|arguments| arguments.get("input").as_str());
            let cut = || Fault::new(End::InvalidCall, "the model's call to a custom tool has no whole input");
            call.arguments = input.ok_or_else(cut)?.into_owned();
            (call.freeform, call.source) = (true, typed("custom_tool_call").finish());
        }
    }
    let citations = citations::from_chat(Raw::new(&annotations), Raw::new(&finishing));
    let closing: [String; CLOSING] = [String::new(), String::new(), citations];
    ending.source = closing.into();
    if let Some(stowed) = bridge::stow(returning) {
        ending.source.push(made_item(Channel::Reasoning).with_text("encrypted_content", &stowed).finish());
    }
    Ok(())
}
