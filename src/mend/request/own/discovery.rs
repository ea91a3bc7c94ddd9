//! `tools_keep`: a small roster, with `describe_tool` and `use_tool` in the place of the rest.

use std::collections::HashSet;
use std::fmt::Write;

use crate::json::{Object, Quoted, Raw, quote};
use crate::record::OwnTool;
use crate::schema::shown;
use crate::settings::Settings;
use crate::turn::conversation::{Conversation, Part, PastCall, ToolKind, full_name, retain_tools};
use crate::turn::{HiddenTool, Request, Tool};

/// The most bytes of a description that the list of hidden tools has.
const LONGEST_SUMMARY: usize = 120;

/// Takes the functions that `tools_keep` does not name out of the declarations, and returns them.
/// Past calls to them become calls to `use_tool`, which shows the model its own earlier use.
pub fn hide(conversation: &mut Conversation<'_>, settings: &Settings) -> Vec<HiddenTool> {
    let mut hidden = Vec::new();
    let mut kept = conversation.tools().to_vec();
    retain_tools(&mut kept, |name, tool| {
        // A deferred tool is not in the prompt, and its client has a way of its own to load it.
        let stays = !matches!(tool.kind, ToolKind::Function { .. })
            || tool.source().get("defer_loading").is_true()
            || settings.keeps_tool(name);
        if !stays {
            let description = tool.description.decode().into_owned();
            hidden.push(HiddenTool {
                name: name.to_owned(),
                description,
            });
        }
        stays
    });

    if !hidden.is_empty() {
        **conversation.tools() = kept;
        wrap_past_calls(conversation, &hidden);
    }
    hidden
}

fn wrap_past_calls(conversation: &mut Conversation<'_>, hidden: &[HiddenTool]) {
    let names: HashSet<_> = hidden.iter().map(|tool| &*tool.name).collect();
    conversation.replace_parts(|part| {
        let Part::Call(call) = &**part else {
            return None;
        };
        let name = Some(full_name(&call.namespace, &call.name))
            .filter(|name| !call.is_freeform && names.contains(&**name))?;
        let (given, wrapper) = (
            call.arguments_text(),
            Object::new().with_text("name", &name),
        );
        let wrapper = match Raw::parse_object(&given) {
            Some(arguments) => wrapper.with("arguments", arguments),
            None if given.trim().is_empty() => wrapper.with("arguments", "{}"),
            None => wrapper.with_text("arguments", &given),
        };
        Some(part.with_value(Part::Call(PastCall {
            namespace: "".into(),
            name: OwnTool::UseTool.name().into(),
            arguments: quote(&wrapper.finish()).into(),
            ..call.clone()
        })))
    });
}

/// The description of `use_tool`, which lists the `hidden` tools.
pub fn description(hidden: &[HiddenTool]) -> String {
    let mut text = format!(
        "Calls one of the tools below. If you do not know its parameters, call {} first.",
        OwnTool::DescribeTool
    );
    for tool in hidden {
        let _ = match first_sentence(&tool.description) {
            "" => write!(text, "\n- {}", tool.name),
            summary => write!(text, "\n- {}: {summary}", tool.name),
        };
    }
    text
}

/// "Reads a file." of "Reads a file. The path must be absolute."
fn first_sentence(description: &str) -> &str {
    let line = description.trim_start().lines().next().unwrap_or_default();
    // The stop in "e.g. this" ends nothing.
    let is_end = |at: &usize| !line[at + 2..].starts_with(char::is_lowercase);
    let end = line.match_indices(". ").map(|(at, _)| at).find(is_end);
    line[..line.floor_char_boundary(end.map_or(usize::MAX, |at| at + 1).min(LONGEST_SUMMARY))]
        .trim_end()
}

/// The declaration of the hidden tool `name`, as JSON.
pub fn declaration_of(name: &str, offered: &Request) -> Option<String> {
    let hidden = offered.offer.as_ref()?.hidden_tool(name)?;
    let declaration = Object::new()
        .with_text("name", name)
        .with_text("description", &hidden.description)
        .with_some(
            "parameters",
            offered.tools.get(name).and_then(Tool::parameters),
        );
    Some(declaration.finish())
}

/// The result of `describe_tool`. Only what this request hid is described, so a tool that was
/// dropped stays unknown.
pub fn describe(name: &str, offered: &Request) -> String {
    declaration_of(name, offered).unwrap_or_else(|| {
        format!(
            "Error: {} lists no tool named {}. A tool that is declared is called directly.",
            OwnTool::UseTool,
            Quoted(&shown(name))
        )
    })
}
