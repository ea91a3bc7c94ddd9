//! What is special to a bridge that has Ollama's API at one end.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet, VecDeque};

use super::write::base64_of;
use crate::json::array;
use crate::quirks::{self, Quirk};
use crate::turn::conversation::{Conversation, Parameter, Part};
use crate::turn::{Ending, Request, ToolChoice};
use crate::wire::Fault;
use crate::wire::bridge::{self, uncarried};

const LEVELS: [&str; 3] = ["low", "medium", "high"];
/// What the model reads in place of a file. A rejection would end the session, since the harness
/// sends the file again with every later turn.
const NO_FILE: &str =
    "[A file was attached here. You cannot read it, since your server takes no files.]";

/// Readies the request of an Ollama client for another API.
pub fn before_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let (asked, parameters) = (conversation.asked(), &mut conversation.parameters);
    if asked.logprobs {
        return Err(uncarried("a request for log probabilities"));
    }
    parameters.set(Parameter::Stream, asked.stream);
    // `"num_predict": -1` means no limit.
    if asked.token_limit.is_none() {
        parameters.remove(Parameter::MaxTokens);
    }
    // `"think": true` names no effort, and servers share no way to say `false`.
    if !LEVELS.contains(&&*parameters.get(Parameter::ReasoningEffort).text()) {
        parameters.remove(Parameter::ReasoningEffort);
    }
    pair_by_id(conversation);
    Ok(())
}

/// Gives each call an id of its own, and each result the id of its call. A result answers the first
/// open call with its id, or else with its tool's name, or else the first open call of all. Made-up
/// ids count the calls, so they are the same in every turn.
pub fn pair_by_id(conversation: &mut Conversation<'_>) {
    let (mut ids, mut taken) = (Vec::<Option<Cow<'_, str>>>::new(), HashSet::new());
    // The positions in `ids` of the last turn's calls: by the client's id, by name, and all of
    // them.
    let mut open = HashMap::<(&str, String), VecDeque<usize>>::new();
    for message in conversation.messages().iter_mut() {
        if message.has_calls() {
            open = HashMap::new();
        }
        for part in &mut message.parts {
            let tool_name = part.source().get("tool_name").text().into_owned();
            let keys = |id: &str, name: &str| {
                [("id", id), ("name", name), ("any", "")].map(|(by, key)| (by, key.into()))
            };
            match &mut **part {
                Part::Call(call) => {
                    for key in keys(&call.id, &call.name)
                        .into_iter()
                        .skip(usize::from(call.id.is_empty()))
                    {
                        open.entry(key).or_default().push_back(ids.len());
                    }
                    if call.id.is_empty() || !taken.insert(call.id.clone()) {
                        // Nine letters and digits is the one form that Mistral takes.
                        call.id = format!("call{:05}", ids.len()).into();
                    }
                    ids.push(Some(call.id.clone()));
                }
                Part::Result(result) => {
                    let answered = keys(&result.id, &tool_name).into_iter().find_map(|key| {
                        let calls = open.get_mut(&key)?;
                        std::iter::from_fn(|| calls.pop_front())
                            .find_map(|position| ids[position].take())
                    });
                    if let Some(id) = answered {
                        result.id = id;
                    }
                }
                _ => {}
            }
        }
    }
}

/// Completes a request that a bridge has brought into Ollama's API.
pub fn after_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    set_parameters(conversation);
    // There is no `tool_choice`. The stages still ask again if a call that was demanded does not
    // come.
    match conversation.choice.take() {
        Some(ToolChoice::None) => conversation.tools().clear(),
        Some(ToolChoice::Named(name)) => conversation.tools().retain(|tool| tool.name == name),
        _ => {}
    }
    for part in conversation
        .messages()
        .iter_mut()
        .flat_map(|message| &mut message.parts)
    {
        match &**part {
            Part::Image(image) if base64_of(image).is_none() => {
                return Err(uncarried("an image by its URL"));
            }
            Part::Audio(_) => return Err(uncarried("audio")),
            Part::File(_) => *part = Part::text(NO_FILE).into(),
            _ => {}
        }
    }
    Ok(())
}

fn set_parameters(conversation: &mut Conversation<'_>) {
    let (asked, parameters) = (conversation.asked(), &mut conversation.parameters);
    parameters.set(Parameter::Stream, asked.stream);
    // Without this, Ollama drops the messages that do not fit, and the harness never compacts.
    parameters.set_member("truncate", false);
    parameters.remove(Parameter::ParallelToolCalls);
    parameters.remove(Parameter::ChatTemplateKwargs);
    if let Some(limit) = asked.token_limit {
        parameters.set(Parameter::MaxTokens, limit);
    }
    if parameters.get(Parameter::Stop).escaped().is_some() {
        parameters.set(Parameter::Stop, array([parameters.get(Parameter::Stop)]));
    }
    // A model that can think does so unasked, and Ollama rejects a level for one that cannot.
    let takes_level = quirks::has(
        &parameters.get(Parameter::Model).text(),
        Quirk::ThinksByLevel,
    );
    match &*parameters.get(Parameter::ReasoningEffort).text() {
        "none" => parameters.set(Parameter::ReasoningEffort, false),
        level if takes_level && LEVELS.contains(&level) => {}
        _ => drop(parameters.remove(Parameter::ReasoningEffort)),
    }
}

/// Turns another API's `ending` into Ollama's. Its clients have no place for a call's signature.
pub fn translate_ending(request: &Request, ending: &mut Ending) -> Result<(), Fault> {
    bridge::check_objects(request, ending, false)?;
    bridge::take_extras(request, ending).map(drop)
}
