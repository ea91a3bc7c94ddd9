//! Edits of the tools, for servers that know only plain functions.

use std::borrow::Cow;

use crate::json::{Escaped, Object, Raw, quote};
use crate::turn::conversation::{Conversation, Declaration, Kept, Part, PastCall, ToolKind, full_name};

/// The parameters of the function that stands in for a custom tool.
const ONE_STRING: &str = r#"{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as raw text."}},"required":["input"],"additionalProperties":false}"#;

/// Makes a function of each custom tool and of each member of a namespace, in the declarations and
/// in past calls. Built-in tools stay.
pub fn as_functions(conversation: &mut Conversation<'_>) {
    let tools = conversation.tools();
    for tool in std::mem::take(&mut **tools) {
        match &tool.kind {
            ToolKind::Namespace(members) => tools.extend(members.iter().cloned().map(|mut member| {
                member.name = full_name(&tool.name, &member.name).into();
                as_function(member)
            })),
            _ => tools.push(as_function(tool)),
        }
    }
    conversation.replace_parts(|part| match &**part {
        Part::Call(call) if call.is_freeform || !call.namespace.is_empty() => {
            let in_object = || quote(&Object::new().with("input", &call.arguments).finish()).into();
            let arguments = if call.is_freeform { in_object() } else { call.arguments.clone() };
            let (id, name) = (call.id.clone(), full_name(&call.namespace, &call.name).into());
            Some(Part::Call(PastCall { id, name, arguments, ..PastCall::default() }).into())
        }
        // The type of a result follows from that of its call, so it is written anew.
        Part::Result(_) if part.source().get("type").text() == "custom_tool_call_output" => {
            Some(Kept::changed((**part).clone(), part.source()))
        }
        _ => None,
    });
}

fn as_function<'a>(tool: Kept<'a, Declaration<'a>>) -> Kept<'a, Declaration<'a>> {
    let ToolKind::Custom { syntax, grammar } = &tool.kind else { return tool };
    let mut description = tool.description.clone();
    if !grammar.is_empty() {
        description
            .push(&Escaped::new(&format!("\n\nThe string `input` must follow this {} grammar:\n", syntax.decode())));
        description.push(grammar);
    }
    let kind = ToolKind::Function { parameters: Some(Cow::Borrowed(ONE_STRING)), strict: Raw::NULL };
    Declaration { name: tool.name.clone(), description, kind }.into()
}
