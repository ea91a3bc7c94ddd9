//! Calls to corrigo's own tools. `use_tool` becomes the call that it wraps.

use super::{judge_declared, mend_for};
use crate::basics::Completion;
use crate::json::Raw;
use crate::mend::answer::Context;
use crate::mend::request::own::declaration_of;
use crate::record::{Log, OwnTool, Refusal};
use crate::schema::Verdict;
use crate::turn::{Call, Request};

crate::rules! {
    /// What is recorded of calls to corrigo's own tools.
    NOTES: Wire {
        REPORTED_PROBLEM = "reported-problem", "The model told `report_problem` that this tool is confusing or misbehaves.";
        ROUNDS_SPENT = "rounds-spent", "The model went on calling corrigo's own tools after three rounds, so the turn ended as its text.";
    }
}

const BAD_WRAPPER: &str = r#"Error: this call was not run. Call use_tool with {"name": NAME, "arguments": {...}}, where NAME is one of the tools that it lists, and all of that tool's parameters stand inside "arguments"."#;

/// Judges a `call` in an answer to a request that has own tools.
pub(super) fn judge(
    call: &mut Call,
    completion: Completion,
    context: &mut Context<'_>,
) -> Result<(), String> {
    let request = context.request;
    let own_tool = |call: &Call| request.offer.as_ref()?.own_tool(&call.name);
    if own_tool(call).is_none() {
        judge_with_declaration(call, completion, context)?;
    }
    if own_tool(call) == Some(OwnTool::UseTool) {
        // The real schema is the judge of arguments that parse.
        if Raw::parse_object(&call.arguments).is_none() {
            mend_if_possible(call, completion, context);
        }
        if !unwrap(call, request) {
            context
                .log
                .refusals
                .push(Refusal::new(super::name::UNKNOWN_TOOL));
            return Err(BAD_WRAPPER.to_owned());
        }
        if own_tool(call).is_none() {
            return judge_with_declaration(call, completion, context);
        }
    }
    // What is still wrong with a call that corrigo answers is said in that answer.
    if own_tool(call).is_some() {
        mend_if_possible(call, completion, context);
    }
    Ok(())
}

/// The model may never have seen the schema of a hidden tool, so a complaint shows it.
fn judge_with_declaration(
    call: &mut Call,
    completion: Completion,
    context: &mut Context<'_>,
) -> Result<(), String> {
    judge_declared(call, completion, context).map_err(|complaint| {
        match declaration_of(&call.name, context.request) {
            Some(declaration) => format!("{complaint}\nThis is the tool: {declaration}"),
            None => complaint,
        }
    })
}

fn mend_if_possible(call: &mut Call, completion: Completion, context: &mut Context<'_>) {
    let (tool, mut log) = (context.request.tools.get(&call.name), Log::default());
    if let Verdict::Mended(arguments) = mend_for(
        tool,
        &call.arguments,
        completion,
        context.settings,
        &mut log,
    ) {
        call.arguments = arguments;
        context.log.absorb(log, 0);
    }
}

/// Makes a `call` to `use_tool` the call that it wraps, and returns whether it has one. A third
/// member, as in `{"name": "rm", "arguments": {}, "dry_run": true}`, is a parameter that would be
/// lost.
pub fn unwrap(call: &mut Call, offered: &Request) -> bool {
    let Some(wrapper) = Raw::parse_object(&call.arguments) else {
        return false;
    };
    let [name, arguments] = wrapper.fields(["name", "arguments"]);
    let has_arguments = wrapper.members().any(|(key, _)| key == "arguments");
    let is_callable = |name: &String| {
        name != OwnTool::UseTool.name() && offered.tools.get(name).is_none_or(|tool| !tool.freeform)
    };
    let name = name
        .as_str()
        .map(String::from)
        .filter(|name| !name.is_empty());
    let Some(name) = name.filter(is_callable) else {
        return false;
    };
    if wrapper.members().count() != 1 + usize::from(has_arguments) {
        return false;
    }
    let arguments = arguments.arguments_or("{}").into_owned();
    (call.name, call.arguments) = (name, arguments);
    true
}
