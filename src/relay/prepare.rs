//! The request that goes to a provider. A sound one to a native upstream is the client's own bytes.

use std::sync::Arc;

use super::Target;
use crate::basics::Api;
use crate::json::Raw;
use crate::record::Log;
use crate::settings::Settings;
use crate::turn::{Call, Request, Transcript};
use crate::wire::{self, Fault, protocol};

const SOUND_CALL_KEPT: &str = "This call is valid, and will run with the corrected ones. Do not send it again.";

/// The client's `request`, which is in `api`, as `target` should get it.
pub fn for_target(
    request: &Arc<Request>,
    api: Api,
    target: &Target<'_>,
    settings: &Settings,
    log: &mut Log,
) -> Result<Arc<Request>, Fault> {
    let mut edited = settings.tool_result_budget.and_then(|budget| wire::shorten_results(request, budget, log));
    if let Some(model) = target.model.filter(|model| *model != request.model) {
        edited = wire::with_model(edited.as_deref().unwrap_or(&request.body), model).or(edited);
    }
    let body = Raw::new(edited.as_deref().unwrap_or(&request.body));
    let edited = match target.api {
        native if native == api => protocol(api).without_marked_reasoning(body).or(edited),
        Api::Chat => Some(protocol(api).to_chat(body, log)?),
        other => {
            let message =
                format!("the upstream {} speaks only the {other} API, and the client speaks {api}", target.name);
            return Err(Fault::refusal(400, "unsupported_api", message));
        }
    };
    // The stages then judge the answer by what the provider was really asked.
    Ok(edited.map_or_else(|| Arc::clone(request), |body| Arc::new(protocol(target.api).read(body.into()))))
}

/// Whether an upstream that is spoken to in `served` can be sent `request`, which is in `api`.
pub fn can_carry(request: &Request, api: Api, served: Api) -> bool {
    let is_bridged = || protocol(api).to_chat(Raw::new(&request.body), &mut Log::default()).is_ok();
    served == api || (served == Api::Chat && is_bridged())
}

/// The request `body` with the model's `turn` and what was wrong with it.
pub fn reask(api: Api, body: &str, mut turn: Transcript, complaints: &[Option<String>]) -> String {
    for Call { arguments, freeform, .. } in &mut turn.tool_calls {
        // Servers answer 500 to a history with arguments that do not parse.
        if !*freeform && Raw::parse_object(arguments).is_none() {
            "{}".clone_into(arguments);
        }
    }
    let results: Vec<_> = complaints.iter().map(|said| said.as_deref().unwrap_or(SOUND_CALL_KEPT).to_owned()).collect();
    protocol(api).follow_up(Raw::new(body), &turn, &results)
}
