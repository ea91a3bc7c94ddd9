//! What is special to a Responses client whose upstream speaks another API.

use super::encode::made_item;
use crate::basics::Channel;
use crate::json::{Object, Raw, array, typed};
use crate::record::End;
use crate::turn::conversation::{Conversation, Part, PastCall, ToolKind};
use crate::turn::{Ending, HeldItem, Origin, Request, Tools};
use crate::wire::bridge::{self, uncarried};
use crate::wire::{Fault, mark};

const TOOL_SEARCH: &str = "tool_search";

/// The members that refer to what a provider stores. Ignoring one would lose the history in
/// silence.
const NEEDING_A_STORE: [&str; 4] = [
    "previous_response_id",
    "conversation",
    "background",
    "prompt",
];

/// Rejects what needs a store of responses, or a tool that only OpenAI has.
pub fn before_bridge(conversation: &mut Conversation<'_>) -> Result<(), Fault> {
    let parameters = &conversation.parameters;
    let is_set = |key: &&str| {
        !parameters.member(key).is_blank() && parameters.member(key).source() != "false"
    };
    if let Some(key) = NEEDING_A_STORE.into_iter().find(is_set) {
        let fault = uncarried(format_args!("{key}, which needs a store of responses,"));
        // On this code, clients send their whole history instead.
        let code = (key == "previous_response_id").then(|| "previous_response_not_found".into());
        return Err(Fault {
            code: code.or(fault.code),
            ..fault
        });
    }
    if conversation.asked().logprobs {
        return Err(uncarried("a request for log probabilities"));
    }
    match parameters.member("tool_choice.type") {
        kind if matches!(&*kind.text(), "" | "function" | "custom" | "allowed_tools") => {}
        kind => {
            return Err(uncarried(format_args!(
                "a tool_choice of the built-in tool {kind}"
            )));
        }
    }
    if searches_tools(conversation.asked()) {
        search_as_function(conversation);
    }
    Ok(())
}

/// Whether `request` declares the built-in search for tools.
fn searches_tools(request: &Request) -> bool {
    request
        .tools
        .get(TOOL_SEARCH)
        .is_some_and(|tool| tool.freeform && !tool.is_custom)
}

/// Makes a function of a search for tools that the client runs itself. Under a model's name that it
/// knows, Codex declares no MCP tool until such a search has found it.
fn search_as_function(conversation: &mut Conversation<'_>) {
    let is_clients = |source: Raw<'_>| source.get("execution").text() == "client";
    for tool in conversation
        .tools()
        .iter_mut()
        .filter(|tool| tool.name == TOOL_SEARCH && is_clients(tool.source()))
    {
        let schema = Some(tool.source().get("parameters")).filter(|schema| schema.is_object());
        tool.kind = ToolKind::Function {
            parameters: schema.map(|schema| schema.to_string().into()),
            strict: Raw::NULL,
        };
    }
    for message in conversation.messages().iter_mut() {
        let mut results = Vec::new();
        for part in &mut message.parts {
            let source = part.source();
            let id = || source.get("call_id").text().into_owned().into();
            match &**part {
                Part::Foreign(_)
                    if source.get("type").text() == "tool_search_call" && is_clients(source) =>
                {
                    *part = Part::Call(PastCall {
                        id: id(),
                        name: TOOL_SEARCH.into(),
                        arguments: source.get("arguments").to_string().into(),
                        ..PastCall::default()
                    })
                    .into();
                }
                Part::LoadedTools(tools) if is_clients(source) => {
                    let found = Tools::new(tools)
                        .iter()
                        .map(|tool| Part::ToolReference(tool.name.clone().into()))
                        .collect::<Vec<_>>();
                    let nothing = found.is_empty().then(|| Part::text("No tool was found."));
                    let parts = found.into_iter().chain(nothing).map(Into::into).collect();
                    results.push(Part::result(id(), parts).into());
                }
                _ => {}
            }
        }
        message.parts.append(&mut results);
    }
}

/// Turns the calls of another API's provider into those that `request` declared.
pub fn translate_ending(request: &Request, ending: &mut Ending) -> Result<(), Fault> {
    let bridge::ProviderExtras { returning, closing } = bridge::take_extras(request, ending)?;
    for call in &mut ending.calls {
        if call.name == TOOL_SEARCH && searches_tools(request) {
            let broken = || {
                Fault::new(
                    End::InvalidCall,
                    "the model's search for tools has no whole arguments",
                )
            };
            let item = typed("tool_search_call")
                .with_text("execution", "client")
                .with_text("status", "completed");
            let item = item.with(
                "arguments",
                Raw::parse_object(&call.arguments).ok_or_else(broken)?,
            );
            call.origin = Origin::Provider(item.finish());
        }
    }
    ending.closing.citations =
        citations(Raw::new(&closing.citations), Raw::new(&closing.finishing));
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
    let nested = annotations
        .items()
        .map(|annotation| annotation.get("url_citation"))
        .filter(|cited| cited.is_object());
    let mut all: Vec<_> = nested
        .map(|cited| annotation(cited.get("url"), cited))
        .collect();
    if all.is_empty() {
        let urls = finishing
            .get("citations")
            .items()
            .filter(|url| url.escaped().is_some());
        all.extend(urls.map(|url| annotation(url, Raw::NULL)));
    }
    if all.is_empty() {
        String::new()
    } else {
        array(all)
    }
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
