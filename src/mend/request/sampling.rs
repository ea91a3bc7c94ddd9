//! The sampling of an attempt that follows a loop.

use crate::basics::Api;
use crate::turn::conversation::{Conversation, Parameter};

/// Changes the sampling so that it can leave a loop, and returns the change in words. A greedy or
/// seeded model would write the same loop again. `loops` counts the loops so far, from 1.
pub fn vary(conversation: &mut Conversation<'_>, loops: usize) -> String {
    let floors: &[(Parameter, f64)] = match (conversation.api(), loops) {
        // The one temperature that Anthropic accepts beside thinking. Neither API has a penalty.
        (Api::Messages | Api::Responses, _) => &[(Parameter::Temperature, 1.0)],
        (_, 1) => &[
            (Parameter::Temperature, 0.7),
            (Parameter::FrequencyPenalty, 0.2),
        ],
        _ => &[
            (Parameter::Temperature, 1.0),
            (Parameter::FrequencyPenalty, 0.5),
        ],
    };
    let parameters = &mut conversation.parameters;
    parameters.remove(Parameter::Seed);
    parameters.remove(Parameter::TopK);
    let raise = |&(parameter, floor): &(Parameter, f64)| {
        let value = parameters
            .get(parameter)
            .source()
            .parse()
            .map_or(floor, |asked: f64| asked.clamp(floor, 2.0));
        parameters.set(parameter, value);
        format!("{}={value}", <&str>::from(parameter))
    };
    floors.iter().map(raise).collect::<Vec<_>>().join(", ")
}
