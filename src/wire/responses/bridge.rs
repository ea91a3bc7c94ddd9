//! What is special to a Responses client whose upstream speaks another API.

use super::encode::made_item;
use crate::basics::Channel;
use crate::json::{Object, Raw, array, typed};
use crate::turn::conversation::Conversation;
use crate::turn::{Ending, HeldItem, Request};
use crate::wire::bridge::{self, uncarried};
use crate::wire::{Fault, mark};

/// The members that refer to what a provider stores. Ignoring one would lose the history in
/// silence.
const NEEDING_A_STORE: [&str; 4] = ["previous_response_id", "conversation", "background", "prompt"];

/// Rejects what needs a store of responses, or a tool that only OpenAI has.
pub fn before_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let parameters = &conversation.parameters;
    let is_set = |key: &&str| !parameters.member(key).is_blank() && parameters.member(key).source() != "false";
    if let Some(key) = NEEDING_A_STORE.into_iter().find(is_set) {
        let fault = uncarried(format_args!("{key}, which needs a store of responses,"));
        // On this code, clients send their whole history instead.
        let code = (key == "previous_response_id").then(|| "previous_response_not_found".into());
        return Err(Fault { code: code.or(fault.code), ..fault });
    }
    if conversation.asked().logprobs {
        return Err(uncarried("a request for log probabilities"));
    }
    match parameters.member("tool_choice.type") {
        kind if matches!(&*kind.text(), "" | "function" | "custom" | "allowed_tools") => Ok(()),
        kind => Err(uncarried(format_args!("a tool_choice of the built-in tool {kind}"))),
    }
}

/// Turns the calls of a Chat Completions provider into those that `request` declared.
pub fn translate_ending(request: &Request, ending: &mut Ending) -> Result<(), Fault> {
    let bridge::ProviderExtras { returning, closing } = bridge::take_extras(request, ending)?;
    ending.closing.citations = citations(Raw::new(&closing.citations), Raw::new(&closing.finishing));
    if let Some(seal) = mark::with_payload(returning) {
        let item = made_item(Channel::Reasoning).with_text("encrypted_content", &seal);
        ending.closing.held.push(HeldItem::Block(item.finish()));
    }
    Ok(())
}

/// The list of annotations for a message's own `annotations`, or else for the bare URLs that
/// Perplexity and xAI list as the `citations` of their `finishing` chunk. The text is empty if
/// there are none.
fn citations(annotations: Raw<'_>, finishing: Raw<'_>) -> String {
    let nested = annotations.items().map(|annotation| annotation.get("url_citation")).filter(|cited| cited.is_object());
    let mut all: Vec<_> = nested.map(|cited| annotation(cited.get("url"), cited)).collect();
    if all.is_empty() {
        let urls = finishing.get("citations").items().filter(|url| url.escaped().is_some());
        all.extend(urls.map(|url| annotation(url, Raw::NULL)));
    }
    if all.is_empty() { String::new() } else { array(all) }
}

/// The annotation for `url`. Clients require a title and a range, so what `cited` lacks of those is
/// filled in.
fn annotation(url: Raw<'_>, cited: Raw<'_>) -> Object {
    let [title, start, end] = cited.fields(["title", "start_index", "end_index"]);
    typed("url_citation")
        .with("url", url)
        .with("title", if title.is_null() { url } else { title })
        .with("start_index", start.as_u64().unwrap_or(0))
        .with("end_index", end.as_u64().unwrap_or(0))
}
