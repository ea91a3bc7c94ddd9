//! The tool results that tell a model why its call was not run.

use crate::json::{Quoted, Raw};
use crate::schema::shown;
use crate::turn::{Call, Request};

/// For a call whose arguments have `faults`.
pub(super) fn bad_arguments(call: &Call, faults: &[String]) -> String {
    let name = shown(&call.name);
    let is_broken = !call.arguments.trim().is_empty() && !Raw::is_valid(&call.arguments);
    let why = if is_broken {
        "are not valid JSON"
    } else {
        "do not fit the tool's schema"
    };
    let faults: String = faults
        .iter()
        .flat_map(|fault| ["- ", fault, "\n"])
        .collect();
    format!(
        "Error: this call to {name} was not run, because its arguments {why}.\n{faults}\
         Call {name} again with all of its arguments, corrected. Keep the other values as they are."
    )
}

/// For a call to `name`, which is not declared. All the tools are listed, so that none is
/// suggested.
pub(super) fn unknown_tool(name: &str, request: &Request) -> String {
    let tools: Vec<_> = request
        .tools
        .iter()
        .map(|tool| &*tool.name)
        .filter(|name| request.choice.allows(name))
        .collect();
    let advice = match tools[..] {
        [] => "No tool may be called in this turn.".into(),
        _ => format!(
            "The tools are: {}.\nIf one of them does what you meant, call it by its exact name.",
            tools.join(", ")
        ),
    };
    format!(
        "Error: this call was not run, because there is no tool named {}.\n{advice}",
        Quoted(&shown(name))
    )
}
