//! The request that goes to a provider.
//!
//! Each attempt's request is made anew from the client's, by edits of a [`Conversation`]. An edit is
//! a function in this folder that works for every API, and [`prepare`] calls the edits in order. If
//! none changes anything, the provider gets the client's own bytes.

mod bridge;
mod budget;
mod follow_up;
mod order;
mod sampling;
mod tools;

use std::sync::Arc;

use bytestring::ByteString;
pub use follow_up::{Correction, FollowUp};

use crate::basics::Api;
use crate::record::Log;
use crate::settings::Settings;
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Parameter, Part, Reasoning, Seal};
use crate::wire::{Fault, mark, protocol};

crate::rules! {
    /// Edits to a request.
    NOTES: Wire {
        RESULT_BUDGET = "result-budget", "A tool result over the budget went to the provider as its head and tail.";
        DROPPED_TOOL = "dropped-tool", "A built-in tool was left out, since Chat Completions has none.";
        DROPPED_HISTORY = "dropped-history", "Another provider's encrypted reasoning or built-in calls were left out of the history.";
    }
}

/// What an attempt asks that the client did not.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The turn that is asked for again, with what was wrong with it.
    pub follow_up: Option<FollowUp>,
    /// How many loops the sampling is meant to escape.
    pub loops: usize,
}

/// A request that is ready to be sent.
#[derive(Debug)]
pub struct Prepared {
    /// Its body.
    pub body: ByteString,
    /// What its answer is judged by: the client's request, with the tools as the model is offered them.
    pub offered: Arc<Request>,
    /// How the plan changed it, in words for the record.
    pub change: Option<String>,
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
    let mut prepared = Prepared { body: asked.body.clone(), offered: Arc::clone(asked), change: None };
    let model = model.filter(|model| *model != asked.model);
    let has_marks = asked.api() != Api::Chat && mark::may_be_in(&asked.body);
    let has_plan = plan.follow_up.is_some() || plan.loops > 0;
    if api == asked.api() && model.is_none() && !has_marks && !has_plan && settings.tool_result_budget.is_none() {
        return Ok(prepared);
    }

    let mut conversation = Conversation::new(asked);
    if let Some(model) = model {
        conversation.parameters.set(Parameter::Model, crate::json::Quoted(model));
    }
    if let Some(budget) = settings.tool_result_budget {
        budget::shorten_results(&mut conversation, budget, log);
    }
    if api != asked.api() {
        prepared.offered = Arc::new(bridge::translate(&mut conversation, api, log)?);
    } else if has_marks {
        remove_marked_reasoning(&mut conversation);
    }
    if let Some(follow_up) = &plan.follow_up {
        follow_up.append_to(&mut conversation, &prepared.offered);
        prepared.change = Some("re-ask".to_owned());
    }
    if plan.loops > 0 {
        prepared.change = Some(sampling::vary(&mut conversation, plan.loops));
    }
    if conversation.is_changed() {
        prepared.body = protocol(api).write(&conversation).into();
    }
    Ok(prepared)
}

/// Whether an upstream that is spoken to in `api` can be sent what the client `asked`.
pub fn can_carry(asked: &Request, api: Api) -> bool {
    api == asked.api() || bridge::translate(&mut Conversation::new(asked), api, &mut Log::default()).is_ok()
}

/// Leaves out the reasoning that corrigo made or cut in earlier turns. The provider never signed it,
/// and would refuse it.
fn remove_marked_reasoning(conversation: &mut Conversation<'_>) {
    conversation.remove_parts(|part| matches!(part, Part::Reasoning(Reasoning { seal: Seal::Marked(_), .. })));
}
