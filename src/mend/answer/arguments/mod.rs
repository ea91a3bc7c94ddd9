//! The names and arguments of a turn's calls.

mod name;
pub mod own;
mod result;

use std::collections::HashSet;

pub use name::{REFUSALS, RULES};

use super::Context;
use crate::basics::Completion;
use crate::json::Raw;
use crate::record::{Evidence, Log, Refusal, Repair, Span, Stage};
use crate::schema::{ABSENT, NO_ARGUMENTS, Verdict, mend};
use crate::settings::Settings;
use crate::turn::{Call, Tool};

crate::rules! {
    /// What is recorded of calls that pass unchanged.
    NOTES: Coerce {
        EQUAL_CALLS = "equal-calls", "One turn has the same call more than once.";
    }
}

/// Mends each call that can be mended, and leaves the others whole. For each call it returns, if
/// the call was refused, the tool result that tells the model why.
pub fn judge(
    calls: &mut [Call],
    completion: Completion,
    context: &mut Context<'_>,
) -> Vec<Option<String>> {
    // A stop sequence can end a turn before its arguments end.
    let completion = if context.request.has_stop_sequence {
        completion.without_proof()
    } else {
        completion
    };
    let judge_call = if context.request.offer.is_some() {
        own::judge
    } else {
        judge_declared
    };
    let results = calls
        .iter_mut()
        .map(|call| judge_call(call, completion, context).err())
        .collect();
    if calls.len() > 1 && context.settings.is_on(Stage::Coerce) {
        note_equal_calls(calls, context);
    }
    results
}

fn judge_declared(
    call: &mut Call,
    completion: Completion,
    context: &mut Context<'_>,
) -> Result<(), String> {
    let tools = &context.request.tools;
    let tool = tools.get(&call.name);
    if call.freeform || tool.is_some_and(|tool| tool.freeform) {
        return Ok(());
    }
    if tool.is_none() && !tools.is_empty() && context.settings.is_on(Stage::Coerce) {
        return rename(call, completion, context).map_err(|refusal| {
            context.log.refusals.push(*refusal);
            result::unknown_tool(&call.name, context.request)
        });
    }
    match mend_for(
        tool,
        &call.arguments,
        completion,
        context.settings,
        context.log,
    ) {
        Verdict::Sound => {}
        Verdict::Mended(arguments) => call.arguments = arguments,
        Verdict::Refused(faults) => return Err(result::bad_arguments(call, &faults)),
    }
    Ok(())
}

fn mend_for(
    tool: Option<&Tool>,
    arguments: &str,
    completion: Completion,
    settings: &Settings,
    log: &mut Log,
) -> Verdict {
    let (schema, site) = (
        tool.and_then(Tool::schema),
        tool.map(Tool::site).unwrap_or_default(),
    );
    let risky_rule = match tool {
        // Nothing is known of a tool whose schema does not compile, not even that it requires
        // nothing.
        Some(tool) if schema.is_none() && tool.parameters().is_some() => NO_ARGUMENTS,
        // "Pass null to clear the date" gives a null a meaning, which dropping it would lose.
        Some(tool) if tool.null_may_matter() => ABSENT,
        _ => return mend(arguments, schema, completion, settings, &site, log),
    };
    let mut settings = settings.clone();
    settings.rules_off.push(risky_rule);
    mend(arguments, schema, completion, &settings, &site, log)
}

/// Gives a call with an undeclared name its declared one, but only along with arguments that fit
/// that tool.
fn rename(
    call: &mut Call,
    completion: Completion,
    context: &mut Context<'_>,
) -> Result<(), Box<Refusal>> {
    let evidence = |after: Vec<_>| Evidence {
        cause: "no tool of this name is declared".into(),
        before: call.name.as_str().into(),
        after,
    };
    let refusal = |reason, tools: &[&Tool]| {
        let evidence = evidence(tools.iter().map(|tool| tool.name.as_str().into()).collect());
        Box::new(Refusal {
            evidence,
            ..Refusal::new(reason)
        })
    };
    let found = name::resolve(call, completion, context.request)
        .map_err(|unresolved| refusal(unresolved.reason, &unresolved.tools))?;
    let unfit = || refusal(name::UNKNOWN_TOOL, &[found.tool]);
    if !found
        .rules
        .iter()
        .all(|rule| context.settings.allows(*rule))
    {
        return Err(unfit());
    }
    let mut log = Log::default();
    let arguments = found.arguments.as_deref().unwrap_or(&call.arguments);
    let arguments = match mend_for(
        Some(found.tool),
        arguments,
        completion,
        context.settings,
        &mut log,
    ) {
        Verdict::Mended(arguments) => arguments,
        Verdict::Sound if Raw::is_valid(arguments) => arguments.into(),
        Verdict::Sound | Verdict::Refused(_) => return Err(unfit()),
    };
    // A model that has another tool's name in mind may count on that tool's keys too, which this
    // one would ignore.
    let is_other_name = found.rules.iter().any(|rule| *rule != name::NAME_MARKUP);
    if is_other_name
        && found
            .tool
            .schema()
            .is_some_and(|schema| schema.ignores_a_key(&arguments))
    {
        return Err(unfit());
    }
    let name = &found.tool.name;
    context
        .log
        .repairs
        .extend(found.rules.iter().map(|&rule| Repair {
            site: found.tool.site(),
            edits: vec![Span {
                at: 0,
                removed: call.name.len(),
                inserted: name.len(),
            }],
            evidence: evidence(vec![name.as_str().into()]),
            ..Repair::new(rule)
        }));
    context.log.absorb(log, 0);
    (call.name, call.arguments) = (name.clone(), arguments);
    Ok(())
}

fn note_equal_calls(calls: &[Call], context: &mut Context<'_>) {
    let (mut seen, mut noted) = (HashSet::new(), HashSet::new());
    for call in calls {
        if !seen.insert((&call.name, &call.arguments)) && noted.insert(&call.name) {
            let site = context.request.tools.site_of(&call.name);
            context.log.notes.push(Repair {
                site,
                ..Repair::new(EQUAL_CALLS)
            });
        }
    }
}
