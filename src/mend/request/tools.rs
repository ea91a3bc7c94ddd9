//! Edits of the tools, for servers that know only plain functions.

use std::borrow::Cow;

use crate::json::{Escaped, Object, Raw, quote};
use crate::quirks;
use crate::quirks::rejections::{UNNAMED_TOOL_TYPE, has_signs};
use crate::record::End;
use crate::turn::conversation::{
    Conversation, Declaration, Kept, Part, PastCall, ToolKind, full_name,
};
use crate::turn::{Call, Origin, Request, ToolChoice, Tools};
use crate::wire::Fault;

/// The parameters of the function that stands in for a custom tool.
const ONE_STRING: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as raw text."}},"required":["input"],"additionalProperties":false}"#;

/// Makes a function of each custom tool and of each member of a namespace, in the declarations and
/// in past calls. Built-in tools stay.
pub fn as_functions(conversation: &mut Conversation<'_>) {
    let tools = conversation.tools();
    for tool in std::mem::take(&mut **tools) {
        match &tool.kind {
            ToolKind::Namespace(members) => {
                tools.extend(members.iter().cloned().map(|mut member| {
                    member.name = full_name(&tool.name, &member.name).into();
                    as_function(member)
                }))
            }
            _ => tools.push(as_function(tool)),
        }
    }
    conversation.replace_parts(|part| match &**part {
        Part::Call(call) if call.is_freeform || !call.namespace.is_empty() => {
            let in_object = || quote(&Object::new().with("input", &call.arguments).finish()).into();
            let arguments = if call.is_freeform {
                in_object()
            } else {
                call.arguments.clone()
            };
            Some(
                Part::Call(PastCall {
                    id: call.id.clone(),
                    name: full_name(&call.namespace, &call.name).into(),
                    arguments,
                    ..PastCall::default()
                })
                .into(),
            )
        }
        // The type of a result follows from that of its call, so it is written anew.
        Part::Result(_) if is_custom_result(part.source()) => {
            Some(part.with_value((**part).clone()))
        }
        _ => None,
    });
}

/// The type of an item stands before its long output, which is therefore not read.
fn is_custom_result(item: Raw<'_>) -> bool {
    item.members()
        .find(|(key, _)| key == "type")
        .is_some_and(|(_, kind)| kind.text() == "custom_tool_call_output")
}

fn as_function<'a>(tool: Kept<'a, Declaration<'a>>) -> Kept<'a, Declaration<'a>> {
    let ToolKind::Custom { syntax, grammar } = &tool.kind else {
        return tool;
    };
    let mut description = tool.description.clone();
    if !grammar.is_empty() {
        description.push(&Escaped::new(&format!(
            "\n\nThe string `input` must follow this {} grammar:\n",
            syntax.decode()
        )));
        description.push(grammar);
    }
    let kind = ToolKind::Function {
        parameters: Some(Cow::Borrowed(ONE_STRING)),
        strict: Raw::NULL,
    };
    Declaration {
        name: tool.name.clone(),
        description,
        kind,
    }
    .into()
}

/// The built-in tools of `asked` that `error` names, such as `web_search`; or all, if it is about
/// a type of tool and names none.
pub fn named_built_in(error: &str, asked: &Request) -> Vec<String> {
    let built_in = asked
        .tools
        .iter()
        .filter(|tool| tool.freeform && !tool.is_custom);
    let (named, others): (Vec<_>, _) = built_in
        .map(|tool| tool.name.clone())
        .partition(|name| error.contains(name.as_str()));
    if named.is_empty() && has_signs(error, UNNAMED_TOOL_TYPE) {
        others
    } else {
        named
    }
}

/// Leaves out the built-in tool `name`, unless the client runs it itself or forces it.
pub fn remove_built_in(conversation: &mut Conversation<'_>, name: &str) {
    let is_forced = !matches!(
        conversation.asked().choice,
        ToolChoice::Auto | ToolChoice::None
    );
    conversation.tools().retain(|tool| match &tool.kind {
        ToolKind::BuiltIn(kind) => is_forced || tool.name != name || quirks::is_run_by_client(kind),
        _ => true,
    });
}

/// Leaves out `"tools": []`, and what a request with no tools says about them.
pub fn remove_empty_list(conversation: &mut Conversation<'_>) {
    if conversation.tools().is_empty() && !conversation.asked().choice.requires_call() {
        for member in ["tools", "tool_choice", "parallel_tool_calls"] {
            conversation.parameters.remove_member(member);
        }
    }
}

/// Declares only the forced tool, and requires a call. llama.cpp takes a named choice for `auto`.
pub fn narrow_to_forced(conversation: &mut Conversation<'_>) {
    if let Some(ToolChoice::Named(name)) = (*conversation.choice).clone() {
        conversation.tools().retain(|tool| tool.name == name);
        *conversation.choice = Some(ToolChoice::Required);
    }
}

/// The request that the client `asked` with its tools as [`as_functions`] declares them, if that
/// changes any.
pub fn offered_as_functions(asked: &Request) -> Option<Request> {
    asked
        .tools
        .iter()
        .any(|tool| tool.is_custom || !tool.split_name().0.is_empty())
        .then(|| {
            let mut conversation = Conversation::new(asked);
            as_functions(&mut conversation);
            Request {
                tools: Tools::new(conversation.tools()).into(),
                ..asked.clone()
            }
        })
}

/// Undoes `as_functions` in the `calls` of an answer. Fails if a call to a custom tool has no
/// whole input: Codex runs whatever the item holds, even under the status `incomplete`.
pub fn restore_calls(declared: &Tools, calls: &mut [Call]) -> Result<(), Fault> {
    for call in calls.iter_mut().filter(|call| !call.freeform) {
        let Some(tool) = declared
            .get(&call.name)
            .filter(|tool| tool.is_custom || !tool.split_name().0.is_empty())
        else {
            continue;
        };
        call.origin = Origin::Provider(String::new());
        if tool.is_custom {
            let input = Raw::parse_object(&call.arguments)
                .and_then(|arguments| arguments.get("input").as_str());
            let cut = || {
                Fault::new(
                    End::InvalidCall,
                    "the model's call to a custom tool has no whole input",
                )
            };
            (call.arguments, call.freeform) = (input.ok_or_else(cut)?.into_owned(), true);
        }
    }
    Ok(())
}
