//! corrigo's events to those of Responses, or to one whole response.
//!
//! An item opens with its first text, and closes only when another opens, so text that a stage held
//! back still lands in the item that it came from.

use std::collections::HashMap;
use std::sync::Arc;

use super::output::Output;
use super::part::{PartKind, channel_of, is_signed, parts_of};
use crate::basics::{Channel, Usage};
use crate::json::{Object, Raw, array, quote, typed};
use crate::policy::Cleared;
use crate::turn::{Call, Event, Finish, ForeignEvent, ForeignKind, Request, Tools};
use crate::wire::encoder::{HeldPart, in_order};
use crate::wire::mark::MARK;
use crate::wire::{Encoder, Fault, Start, usage};

const COMPLETED: &str = "completed";

#[derive(Debug)]
pub struct ResponsesEncoder {
    tools: Arc<Tools>,
    /// The client's list of tools, if that must stand in the place of the provider's copy.
    declared_tools: Option<String>,
    /// The response as it opens.
    opening: String,
    is_started: bool,
    /// The client will refer to the items by their ids.
    refers_by_id: bool,
    /// The encoder is catching up with frames that the client has, so all happens at once and
    /// nothing is closed unasked.
    is_replaying: bool,
    output: Output,
    /// The open item that text goes to.
    current: Option<usize>,
    /// The place of each of the provider's items, by its position in this attempt.
    places: HashMap<usize, usize>,
    /// For content, and for reasoning.
    next_text: [NextText; 2],
}

/// What the next text of a channel opens.
#[derive(Debug)]
struct NextText {
    /// The provider's item: its position, its JSON, and whether it is finished.
    item: Option<(usize, String, bool)>,
    /// The provider's part, less its text.
    part: Option<String>,
    kind: PartKind,
    /// White space that cannot make an item by itself.
    blank: String,
}

/// The position of `channel` in `next_text`.
fn index_of(channel: Channel) -> usize {
    usize::from(channel == Channel::Reasoning)
}

/// Codex prints only the summary of reasoning, so that is where corrigo puts its own.
fn no_next_text() -> [NextText; 2] {
    [PartKind::Answer, PartKind::Summary].map(|kind| NextText {
        item: None,
        part: None,
        kind,
        blank: String::new(),
    })
}

/// An item for `channel`, with no id or text.
pub fn made_item(channel: Channel) -> Object {
    match channel {
        Channel::Reasoning => typed("reasoning").with("summary", "[]"),
        _ => typed("message")
            .with_text("role", "assistant")
            .with_text("status", "in_progress")
            .with("content", "[]"),
    }
}

impl ResponsesEncoder {
    pub fn new(request: &Request, start: Start<'_>) -> Self {
        let fallback = start.envelope;
        let rest = r#"{"object":"response","status":"in_progress","error":null,"incomplete_details":null,"output":[],
            "parallel_tool_calls":true,"tool_choice":"auto","tools":[],"store":false,"usage":null}"#;
        let opening = Object::new()
            .with_text("id", &format!("resp_{}", fallback.id))
            .with("created_at", fallback.created);
        let mut encoder = Self {
            tools: Arc::clone(&request.tools),
            declared_tools: start
                .hides_own_tools
                .then(|| array(Raw::new(&request.body).get("tools").items())),
            opening: opening
                .with_text("model", &fallback.model)
                .with_members(Raw::new(rest), &[])
                .finish(),
            is_started: false,
            refers_by_id: request.refers_by_id,
            is_replaying: true,
            output: Output::new(fallback.id),
            current: None,
            places: HashMap::new(),
            next_text: no_next_text(),
        };
        start
            .forwarded
            .events
            .iter()
            .for_each(|event| encoder.event(event, &mut Vec::new()));
        encoder.is_replaying = false;
        (
            encoder.output.events.is_streaming,
            encoder.output.events.next,
        ) = (
            request.stream,
            super::numbering::next_number(start.forwarded),
        );
        encoder
    }

    fn start(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.is_started, true) {
            self.announce("response.created", out);
            self.announce("response.in_progress", out);
        }
    }

    fn announce(&mut self, kind: &str, out: &mut Vec<u8>) {
        self.output
            .events
            .write(kind, |event| event.with("response", &self.opening), out);
    }

    fn text(&mut self, channel: Channel, text: &str, out: &mut Vec<u8>) {
        let next = &self.next_text[index_of(channel)];
        match self
            .continued(channel)
            .filter(|_| next.part.is_none() && next.blank.is_empty())
        {
            Some(place) => self.output.extend(place, next.kind, text, out),
            None => {
                self.next_text[index_of(channel)].blank.push_str(text);
                if self.is_replaying || !text.trim_start().is_empty() {
                    self.catch_up(channel, out);
                }
            }
        }
    }

    /// The open item that more text of `channel` belongs to.
    fn continued(&self, channel: Channel) -> Option<usize> {
        let is_its = |place: &usize| self.output.items[*place].channel == Some(channel);
        self.current
            .filter(is_its)
            .filter(|_| self.next_text[index_of(channel)].item.is_none())
    }

    /// Opens what was waiting for text in `channel`, and returns the item's place.
    fn catch_up(&mut self, channel: Channel, out: &mut Vec<u8>) -> usize {
        let place = self
            .continued(channel)
            .unwrap_or_else(|| self.open(channel, out));
        let next = &mut self.next_text[index_of(channel)];
        if let Some(head) = next.part.take() {
            self.output.open_part(place, Raw::new(&head), out);
        }
        if !next.blank.is_empty() {
            self.output
                .extend(place, next.kind, &std::mem::take(&mut next.blank), out);
        }
        place
    }

    fn open(&mut self, channel: Channel, out: &mut Vec<u8>) -> usize {
        self.end_current(out);
        let place = match self.next_text[index_of(channel)].item.take() {
            Some((at, item, is_done)) => {
                let place = self.output.open(Raw::new(&item), out);
                self.output.items[place].is_awaited = !is_done;
                self.places.insert(at, place);
                place
            }
            None => {
                let mark = (channel == Channel::Reasoning).then(|| quote(MARK));
                self.output.open(
                    Raw::new(
                        &made_item(channel)
                            .with_some("encrypted_content", mark)
                            .finish(),
                    ),
                    out,
                )
            }
        };
        *self.current.insert(place)
    }

    /// Closes the current item, unless it is reasoning whose encrypted form may still come.
    fn end_current(&mut self, out: &mut Vec<u8>) {
        let Some(place) = self.current.take().filter(|_| !self.is_replaying) else {
            return;
        };
        let item = &self.output.items[place];
        if !(item.is_awaited && item.channel == Some(Channel::Reasoning)) {
            self.output.close(place, COMPLETED, out);
        }
    }

    /// Writes one of the provider's own events, under the place that its item has for the client.
    fn foreign(&mut self, foreign: ForeignEvent<'_>, out: &mut Vec<u8>) {
        let event = Raw::new(foreign.json);
        let [kind, item, part, delta, response] =
            event.fields(["type", "item", "part", "delta", "response"]);
        let kind = kind.text();
        if kind == "response.created" && !self.is_started {
            self.opening = self.with_declared_tools(response);
        }
        self.start(out);
        match (foreign.item, &*kind) {
            (None, "response.created") => {}
            (None, _) if self.declared_tools.is_some() && response.is_object() => {
                self.announce(&kind, out)
            }
            (None, _) => self.output.events.write(
                &kind,
                |own| own.with_members(event, &["type", "sequence_number"]),
                out,
            ),
            (Some(at), "response.output_item.added") => self.add_item(at, item, out),
            (Some(at), "response.output_item.done") => self.finish_item(at, item, out),
            (Some(_), "response.content_part.added") if foreign.kind == ForeignKind::OpensText => {
                let kind = PartKind::of_part(part);
                let next = &mut self.next_text[index_of(kind.channel())];
                (next.part, next.kind) = (Some(part.to_string()), kind);
            }
            (Some(at), "response.content_part.done") if self.is_waiting(at, part) => {
                self.next_text[index_of(PartKind::of_part(part).channel())].part =
                    Some(part.to_string());
            }
            (Some(at), kind) => {
                let Some(place) = self.place_of(at, out) else {
                    return;
                };
                let channel = self.output.items[place].channel;
                let has_text = channel.is_some();
                match kind.strip_suffix(".delta").and_then(PartKind::of_events) {
                    Some(kind) if channel == Some(kind.channel()) => {
                        self.output.extend(place, kind, &delta.text(), out)
                    }
                    Some(_) if has_text => {}
                    _ if has_text && kind == "response.content_part.added" => {
                        self.output.open_part(place, part, out)
                    }
                    _ if has_text && kind == "response.content_part.done" => {
                        self.output.update_part(place, part)
                    }
                    _ if kind == "response.output_text.annotation.added" => {
                        self.output.annotate(place, event)
                    }
                    _ => self.output.pass(place, event, out),
                }
            }
        }
    }

    /// Whether `part` of the provider's item `at` has not been opened, for want of text.
    fn is_waiting(&self, at: usize, part: Raw<'_>) -> bool {
        let kind = PartKind::of_part(part);
        let next = &self.next_text[index_of(kind.channel())];
        next.kind == kind
            && next.part.is_some()
            && (next.item.is_some() || self.places.contains_key(&at))
    }

    /// The open item for an event about the provider's item `at`.
    fn place_of(&mut self, at: usize, out: &mut Vec<u8>) -> Option<usize> {
        let is_waiting = |channel: &Channel| {
            self.next_text[index_of(*channel)]
                .item
                .as_ref()
                .is_some_and(|item| item.0 == at)
        };
        if let Some(channel) = [Channel::Content, Channel::Reasoning]
            .into_iter()
            .find(is_waiting)
        {
            return Some(self.catch_up(channel, out));
        }
        // The start of a later attempt's first message is dropped along with its reasoning.
        let Some(&place) = self.places.get(&at) else {
            return self.continued(Channel::Content);
        };
        match self.output.items[place].channel {
            _ if self.output.items[place].is_open => Some(place),
            // Reasoning that was found inside the message has split it.
            Some(Channel::Content) => self.continued(Channel::Content),
            _ => None,
        }
    }

    fn add_item(&mut self, at: usize, item: Raw<'_>, out: &mut Vec<u8>) {
        let Some(channel) = channel_of(item) else {
            self.end_current(out);
            self.places.insert(at, self.output.open(item, out));
            return;
        };
        let next = &mut self.next_text[index_of(channel)];
        (next.item, next.part) = (Some((at, item.to_string(), false)), None);
        if self.is_replaying {
            self.open(channel, out);
        }
    }

    fn finish_item(&mut self, at: usize, item: Raw<'_>, out: &mut Vec<u8>) {
        let channel = channel_of(item);
        // Reasoning with no text stands for what the provider keeps, and the next item depends on
        // it.
        let is_sealed = is_signed(item)
            || (channel == Some(Channel::Reasoning) && parts_of(item).next().is_none());
        let waiting = channel.and_then(|channel| self.next_text[index_of(channel)].item.as_mut());
        if let Some(waiting) = waiting.filter(|waiting| waiting.0 == at) {
            *waiting = (at, item.to_string(), true);
            if !is_sealed {
                return;
            }
        }
        let Some(place) = self
            .place_of(at, out)
            .filter(|place| self.output.items[*place].channel == channel)
        else {
            return;
        };
        let known = &mut self.output.items[place];
        (known.json, known.is_awaited) = (item.to_string(), false);
        if is_sealed || self.is_replaying || self.current != Some(place) {
            self.current.take_if(|current| *current == place);
            self.output.close(
                place,
                &item.get("status").as_str().unwrap_or(COMPLETED.into()),
                out,
            );
        }
    }

    fn with_declared_tools(&self, response: Raw<'_>) -> String {
        match self
            .declared_tools
            .as_ref()
            .filter(|_| response.get("tools").is_array())
        {
            Some(tools) => Object::merged(response, Object::new().with("tools", tools)).finish(),
            None => response.to_string(),
        }
    }

    /// The response with `changes`, on the provider's last one if there is one. The response keeps
    /// the id that the client knows.
    fn response(&self, source: Raw<'_>, changes: Object) -> Object {
        let opening = Raw::new(&self.opening);
        let [id, created] = opening.fields(["id", "created_at"]);
        let items = self
            .output
            .items
            .iter()
            .filter(|item| !item.is_open)
            .map(|item| Raw::new(&item.json));
        let answers = items
            .clone()
            .flat_map(parts_of)
            .filter(|part| PartKind::of_part(*part) == PartKind::Answer);
        let text = (!source.get("output_text").is_null()).then(|| {
            quote(&String::from_iter(
                answers.map(|part| part.get("text").text()),
            ))
        });
        let changes = changes
            .with_given("id", id)
            .with_given("created_at", created)
            .with_some("output_text", text);
        Object::merged(
            Raw::new(&self.with_declared_tools(if source.is_object() { source } else { opening })),
            changes.with("output", array(items)),
        )
    }
}

fn usage_object(usage: Usage) -> Object {
    Object::new()
        .with("input_tokens", usage.input)
        .with(
            "input_tokens_details",
            Object::new()
                .with("cached_tokens", usage.cached)
                .with("cache_write_tokens", usage.cache_written),
        )
        .with("output_tokens", usage.output)
        .with(
            "output_tokens_details",
            Object::new().with("reasoning_tokens", usage.reasoning),
        )
        .with("total_tokens", usage.input.saturating_add(usage.output))
}

impl Encoder for ResponsesEncoder {
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        match event {
            Event::Text(channel, text) => {
                self.start(out);
                self.text(channel, text, out);
            }
            Event::Foreign(foreign) => self.foreign(foreign, out),
            _ => {}
        }
    }

    fn restart(&mut self, out: &mut Vec<u8>) {
        for place in 0..self.output.items.len() {
            let item = &mut self.output.items[place];
            if item.is_open && item.channel == Some(Channel::Reasoning) {
                if item.is_awaited {
                    item.json = Object::merged(
                        Raw::new(&item.json),
                        Object::new().with_text("encrypted_content", MARK),
                    )
                    .finish();
                }
                self.current.take_if(|current| *current == place);
                self.output.close(place, COMPLETED, out);
            }
        }
        self.places.clear();
        self.next_text = no_next_text();
    }

    fn open_call(&mut self, head: &Call, out: &mut Vec<u8>) {
        self.start(out);
        self.end_current(out);
        self.output
            .open(Raw::new(&super::call::item(head, &self.tools)), out);
    }

    fn resume_call(&mut self, head: &Call) {
        let next = self.output.events.next;
        self.output.open(
            Raw::new(&super::call::item(head, &self.tools)),
            &mut Vec::new(),
        );
        self.output.events.next = next;
    }

    fn extend_call(&mut self, text: &str, out: &mut Vec<u8>) {
        self.output.extend_call(text, out);
    }

    fn close_call(&mut self, call: &Call, is_cut: bool, out: &mut Vec<u8>) {
        let Some(item) = self.output.items.last_mut() else {
            return;
        };
        item.json = super::call::item(call, &self.tools);
        self.output.close(
            self.output.items.len() - 1,
            if is_cut { "incomplete" } else { COMPLETED },
            out,
        );
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        if self.is_started {
            self.announce("response.in_progress", out);
        }
        self.start(out);
    }

    fn end(&mut self, ending: &Cleared, out: &mut Vec<u8>) {
        let closing = &ending.closing;
        let [source, extras, citations] =
            [&closing.finishing, &closing.trailing, &closing.citations].map(|json| Raw::new(json));
        let reason = |reason| Object::new().with_text("reason", reason).finish();
        let (status, details) = match &ending.finish {
            Finish::Other(status) if source.is_object() => {
                (&**status, source.get("incomplete_details").to_string())
            }
            Finish::Length => ("incomplete", reason("max_output_tokens")),
            Finish::Filtered => ("incomplete", reason("content_filter")),
            Finish::Stop | Finish::Calls | Finish::Other(_) => (COMPLETED, Raw::NULL.to_string()),
        };
        self.start(out);
        if citations.is_array() {
            self.output.cite(citations);
        }
        let (rest, written) = (in_order(ending), self.output.items.len());
        let cut = if status == COMPLETED {
            COMPLETED
        } else {
            "incomplete"
        };
        let status_at = |place: usize| {
            if place + 1 == written + rest.len() {
                cut
            } else {
                COMPLETED
            }
        };
        (0..written).for_each(|place| self.output.close(place, status_at(place), out));
        for (place, held) in (written..).zip(&rest) {
            match held {
                HeldPart::Call(call) => self.output.whole(
                    Raw::new(&super::call::item(call, &self.tools)),
                    status_at(place),
                    out,
                ),
                HeldPart::Block(item) => self.output.whole(*item, status_at(place), out),
            }
        }
        if self.refers_by_id
            && !source.is_object()
            && let Some(carrier) = super::reference::carrier(&self.output.items)
        {
            self.output.whole(Raw::new(&carrier), COMPLETED, out);
        }
        let usage = (!source.is_object()).then(|| usage_object(ending.usage.unwrap_or_default()));
        let changes = Object::new()
            .with_text("status", status)
            .with("incomplete_details", details);
        let response = self.response(source, changes.with_some("usage", usage));
        if !self.output.events.is_streaming {
            out.extend_from_slice(response.finish().as_bytes());
            return;
        }
        let members = |event: Object| event.with("response", response).with_members(extras, &[]);
        self.output
            .events
            .write(&format!("response.{cut}"), members, out);
    }

    fn fail(&mut self, fault: &Fault, out: &mut Vec<u8>) {
        self.start(out);
        let error = super::error_object(fault, true);
        let [code, message, param] = Raw::new(&error).fields(["code", "message", "param"]);
        let gist = |object: Object| object.with("code", code).with("message", message);
        // The openai SDK raises only on the nested object.
        self.output.events.write(
            "error",
            |event| gist(event).with("param", param).with("error", &error),
            out,
        );
        let billed = fault.usage.as_deref().map(Raw::new).and_then(|given| {
            match given.get("output_tokens").is_null() {
                true => usage::read(given).map(|counts| usage_object(counts).finish()),
                false => Some(given.to_string()),
            }
        });
        let changes = Object::new()
            .with_text("status", "failed")
            .with("error", gist(Object::new()));
        let response = self.response(Raw::NULL, changes.with_some("usage", billed));
        self.output.events.write(
            "response.failed",
            |event| event.with("response", response),
            out,
        );
    }
}
