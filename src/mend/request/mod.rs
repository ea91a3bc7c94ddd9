//! The request that goes to a provider.
//!
//! Each attempt's request is made anew from the client's, by edits of a [`Conversation`]. An edit
//! is a function in this folder that works for every API. If none changes anything, the provider
//! gets the client's own bytes. There are two ways to an edit:
//!
//! - A setting or the attempt's [`Plan`] calls for it. Then [`prepare`] calls it, and its trigger
//!   must be in `has_setting` or `has_plan` there, or `prepare` returns before it reads the
//!   request. Call it before `is_changed` is read. Before `bridge::translate` it sees the client's
//!   API, and after it the provider's. If it changes the tools, it must update `offered` too.
//! - A server's rejection calls for it. Then it is a [`Mend`], and [`rejected`] says how to add
//!   one.

mod bridge;
mod budget;
mod calls;
mod configured;
mod content;
mod dropped;
mod follow_up;
mod order;
pub mod own;
mod parameters;
mod prompted;
pub mod rejected;
mod results;
mod sampling;
mod schemas;
pub mod shake;
mod tools;

use std::sync::Arc;

use bytestring::ByteString;
pub use dropped::without_dropped_tools;
pub use follow_up::{Correction, FollowUp};
pub use rejected::{Mend, Reach};
pub use tools::restore_calls;

use crate::basics::Api;
use crate::json::Quoted;
use crate::quirks::rejections::{Detour, Objection};
use crate::record::{Log, OwnTool, Repair};
use crate::settings::{Settings, ToolMode};
use crate::turn::conversation::{Conversation, Parameter, Part, Reasoning, Seal};
use crate::turn::{Request, ToolChoice};
use crate::wire::chat::usage_chunk;
use crate::wire::{Fault, mark, protocol};

crate::rules! {
    /// Edits to a request.
    NOTES: Wire {
        RESULT_BUDGET = "result-budget", "A tool result over the budget went to the provider as its head and tail.";
        DROPPED_TOOL = "dropped-tool", "A built-in tool was left out, since the upstream's API has none.";
        DROPPED_HISTORY = "dropped-history", "Another provider's encrypted reasoning or built-in calls were left out of the history.";
    }
}

/// The most paths that the record of one edit lists.
const MOST_PATHS: usize = 32;

/// What an attempt asks that the client did not.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The turn that is asked for again, with what was wrong with it.
    pub follow_up: Option<FollowUp>,
    /// The calls to corrigo's own tools so far, with their results.
    pub rounds: Vec<own::Round>,
    /// The model signed its reasoning, so it gets none of corrigo's own tools.
    pub withholds_own_tools: bool,
    /// How many loops the sampling is meant to escape.
    pub loops: usize,
    /// The mends that this upstream needs.
    pub mends: Vec<Mend>,
    /// The way round a parser that has swallowed a call.
    pub detour: Detour,
    /// The seed under `unbend`, with which a second attempt writes the same tokens.
    pub seed: u32,
    /// Asks a Chat stream for its token counts, which the client does not get.
    pub adds_usage: bool,
}

/// A request that is ready to be sent.
#[derive(Debug)]
pub struct Prepared {
    /// Its body.
    pub body: ByteString,
    /// What its answer is judged by: the client's request, with the tools as the model is offered
    /// them.
    pub offered: Arc<Request>,
    /// How the plan changed it, in words for the record.
    pub change: Option<String>,
    /// The plan's mends whose objections were true of the request.
    pub applied: Vec<Mend>,
    /// It asks for the model's tokens, which the client did not.
    pub asks_for_tokens: bool,
    /// Its oldest results are left out.
    pub is_shaken: bool,
}

/// The request for an upstream that is spoken to in `api`, and asked for `model` if that is not the
/// client's. Fails if that API cannot say what the client `asked`.
pub fn prepare(
    asked: &Arc<Request>,
    api: Api,
    model: Option<&str>,
    plan: &Plan,
    settings: &Settings,
    log: &mut Log,
) -> Result<Prepared, Fault> {
    let mut prepared = Prepared {
        body: asked.body.clone(),
        offered: Arc::clone(asked),
        change: None,
        applied: Vec::new(),
        asks_for_tokens: false,
        is_shaken: false,
    };
    let model = model.filter(|model| *model != asked.model);
    let has_marks = api == asked.api() && api != Api::Chat && mark::may_be_in(&asked.body);
    let own_tools = if plan.withholds_own_tools {
        Vec::new()
    } else {
        own::wanted(asked, api, settings)
    };
    let window = shake::window(&plan.mends, settings);
    let has_plan = plan.follow_up.is_some()
        || !plan.rounds.is_empty()
        || plan.loops > 0
        || !plan.mends.is_empty()
        || plan.detour != Detour::None
        || plan.adds_usage;
    let is_configured = configured::may_change(asked, settings);
    let has_setting = is_configured
        || !own_tools.is_empty()
        || window.is_some()
        || settings.tool_result_budget.is_some()
        || settings.tool_mode == ToolMode::Prompt
        || settings.unbend;
    if api == asked.api() && model.is_none() && !has_marks && !has_plan && !has_setting {
        return Ok(prepared);
    }

    let mut conversation = Conversation::new(asked);
    if let Some(model) = model {
        conversation.parameters.set(Parameter::Model, Quoted(model));
    }
    let reads_back = own_tools.contains(&OwnTool::ReadResult);
    if let Some(budget) = settings.tool_result_budget {
        budget::shorten_results(&mut conversation, budget, reads_back, log);
    }
    if let Some(window) = window {
        let tool_bytes = own::roster_bytes(&mut conversation, &own_tools, settings);
        let mut paths =
            conversation.paths_edited_by(|it| shake::fit(it, window, tool_bytes, reads_back));
        paths.truncate(MOST_PATHS);
        prepared.is_shaken = !paths.is_empty();
        log.notes.extend(prepared.is_shaken.then(|| Repair {
            paths,
            ..Repair::new(rejected::SHAKEN)
        }));
    }
    if api != asked.api() {
        prepared.offered = Arc::new(bridge::translate(&mut conversation, api, log)?);
        // Ollama reloads a model whenever this changes, so it is never sized to the request.
        if let (Api::Ollama, Some(window)) = (api, settings.context) {
            conversation
                .parameters
                .set_member("options.num_ctx", window);
        }
    } else if has_marks {
        remove_marked_reasoning(&mut conversation);
    }
    if is_configured {
        configured::apply(&mut conversation, settings, &mut prepared.offered);
    }
    let offered = Arc::clone(&prepared.offered);
    let first_after_reask = plan.rounds.partition_point(|round| !round.follows_reask);
    let (before_reask, after_reask) = plan.rounds.split_at(first_after_reask);
    for round in before_reask {
        round.exchange.append_to(&mut conversation, &offered);
    }
    if let Some(follow_up) = &plan.follow_up {
        follow_up.append_to(&mut conversation, &offered);
        if api == Api::Chat && matches!(follow_up.correction, Correction::OfTurn(_)) {
            tools::narrow_to_forced(&mut conversation);
        }
        prepared.change = Some("re-ask".to_owned());
    }
    for round in after_reask {
        round.exchange.append_to(&mut conversation, &offered);
    }
    let declared = own::declare(&mut conversation, own_tools, settings);
    if plan.loops > 0 {
        prepared.change = Some(sampling::vary(&mut conversation, plan.loops));
    }
    if plan.adds_usage && api == Api::Chat {
        usage_chunk::ask_for(&mut conversation);
    }
    let has_detour = api == Api::Chat || (api == Api::Ollama && plan.detour == Detour::Tokens);
    if has_detour && !asked.tools.is_empty() && !asked.logprobs {
        prepared.asks_for_tokens = go_round_parser(&mut conversation, plan, settings);
    }
    // A mend may take the messages apart and find nothing to change, so it reports its changes
    // itself.
    let is_changed = conversation.is_changed();
    prepared.applied = apply_mends(&mut conversation, &plan.mends, settings, log);
    if prepared.is_shaken {
        let windows = plan
            .mends
            .iter()
            .filter(|mend| mend.objection == Objection::Overflow);
        prepared.applied.extend(windows.cloned());
    }
    if api == asked.api()
        && prepared.applied.iter().any(|mend| {
            matches!(
                mend.objection,
                Objection::ToolTypes | Objection::PromptedTools
            )
        })
    {
        prepared.offered = tools::offered_as_functions(asked).map_or(prepared.offered, Arc::new);
    }
    if let Some(declared) = declared {
        prepared.offered = Arc::new(declared.add_to(&prepared.offered));
    }
    if is_changed || !prepared.applied.is_empty() {
        prepared.body = protocol(api).write(&conversation).into();
    }
    Ok(prepared)
}

/// Applies `mends` in the order of their objections, and logs and returns those that changed
/// anything.
fn apply_mends(
    conversation: &mut Conversation<'_>,
    mends: &[Mend],
    settings: &Settings,
    log: &mut Log,
) -> Vec<Mend> {
    let mut mends = mends.to_vec();
    mends.extend(
        (settings.tool_mode == ToolMode::Prompt).then(|| Mend::new(Objection::PromptedTools)),
    );
    mends.sort();
    mends.dedup();
    mends.retain(|mend| {
        let mut paths = mend.apply(conversation, settings);
        paths.truncate(MOST_PATHS);
        let is_applied = !paths.is_empty();
        // Prompted tools are on every turn of their model, and would hide its real repairs.
        let findings = if mend.objection == Objection::PromptedTools {
            &mut log.notes
        } else {
            &mut log.repairs
        };
        findings.extend(is_applied.then(|| Repair {
            paths,
            ..Repair::new(mend.rule())
        }));
        is_applied
    });
    mends
}

/// Asks a local server for what its own parser hides. Returns whether that is the model's tokens.
fn go_round_parser(conversation: &mut Conversation<'_>, plan: &Plan, settings: &Settings) -> bool {
    let streams = conversation.asked().stream;
    let parameters = &mut conversation.parameters;
    if settings.unbend && plan.loops == 0 && parameters.get(Parameter::Seed).is_null() {
        parameters.set(Parameter::Seed, plan.seed);
    }
    match plan.detour {
        Detour::ParserOff => *conversation.choice = Some(ToolChoice::None),
        Detour::Tokens => {
            parameters.set_member("logprobs", true);
            // When Ollama's parser fails, only a stream has brought the tokens before that.
            if !streams {
                parameters.set(Parameter::Stream, true);
                parameters.set_member("stream_options.include_usage", true);
            }
        }
        // llama.cpp rejects `logprobs` beside tools in a stream, and takes this.
        Detour::None if settings.unbend => parameters.set_member("n_probs", 1),
        Detour::None => return false,
    }
    plan.detour != Detour::ParserOff
}

/// Whether an upstream that is spoken to in `api` can be sent what the client `asked`.
pub fn can_carry(asked: &Request, api: Api) -> bool {
    api == asked.api()
        || bridge::translate(&mut Conversation::new(asked), api, &mut Log::default()).is_ok()
}

/// Leaves out the reasoning that corrigo made or cut in earlier turns. The provider never signed
/// it, and would refuse it.
fn remove_marked_reasoning(conversation: &mut Conversation<'_>) {
    conversation.remove_parts(|part| {
        matches!(
            part,
            Part::Reasoning(Reasoning {
                seal: Seal::Marked(_),
                ..
            })
        )
    });
}
