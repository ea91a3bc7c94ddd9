//! Events and whole responses to canonical events.
//!
//! What is neither text nor a call goes on as a foreign event, with the position of the item that it is about.

use std::collections::HashMap;

use super::call;
use super::part::{Kind, channel_of, is_annotated, is_signed, parts_of};
use crate::basics::{Api, Channel, Usage};
use crate::json::{Object, Raw};
use crate::record::{End, Log};
use crate::turn::{Call, Closing, Ending, Event, Finish, ForeignEvent, ForeignKind, HeldItem};
use crate::wire::blocks::{check_error, check_held, read_frame, typed};
use crate::wire::sse::Frame;
use crate::wire::{Decoder, Fault, Pattern, Pieces, Position, Sink, usage};

#[derive(Debug, Default)]
pub struct ResponsesDecoder {
    /// The response as it opened.
    opening: String,
    slots: Vec<Slot>,
    /// The slot of each `output_index` and item id, as JSON.
    places: HashMap<String, usize>,
    /// The first call and all items after it but messages.
    held: Vec<Withheld>,
    /// Where the text of the last delta went.
    target: Target,
    pieces: Pieces,
    /// An item or a part has opened or is closing, and no text has followed.
    is_between: bool,
    /// Some message has shown more than white space.
    has_answered: bool,
    /// The `phase` of the last item, if that is a message.
    phase: Option<String>,
    /// The sequence number of the next event.
    next_number: u64,
    /// Bytes of the foreign events that closing events repeat, and of the held items.
    kept_bytes: usize,
    /// Why it ended, the last response, and the other members of its event.
    closing: Option<(Finish, String, String)>,
    usage: Option<Usage>,
}

/// An item.
#[derive(Debug, Default)]
struct Slot {
    channel: Option<Channel>,
    held: Option<usize>,
    is_done: bool,
    /// The kind of its first text. Reasoning that comes both in full and as a summary is read once.
    staged: Option<Kind>,
    /// The kind and index of the last part with text, in each list.
    parts: [Option<(Kind, Option<u64>)>; 2],
    /// The part that was announced last.
    announced: String,
}

#[derive(Debug)]
struct Withheld {
    slot: usize,
    is_call: bool,
    /// It began as one type of call and finished as something else.
    has_changed_type: bool,
    item: String,
    streamed: String,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Stages(Channel),
    Held(usize),
}

impl Default for Target {
    fn default() -> Self {
        Self::Stages(Channel::Content)
    }
}

/// Passes on an event that no closing event repeats, such as a partial image.
fn pass(item: Option<usize>, event: Raw<'_>, sink: &mut Sink<'_>) {
    sink.events.push(Event::Foreign(ForeignEvent { json: event.source(), item, kind: ForeignKind::Passing }));
}

impl ResponsesDecoder {
    /// Passes on an event about `item` that later ones build on.
    fn emit(&mut self, item: Option<usize>, event: Object, sink: &mut Sink<'_>) {
        self.emit_as(ForeignKind::Lasting, item, &event.finish(), sink);
    }

    fn emit_as(&mut self, kind: ForeignKind, item: Option<usize>, json: &str, sink: &mut Sink<'_>) {
        self.kept_bytes += json.len();
        sink.events.push(Event::Foreign(ForeignEvent { json, item, kind }));
    }

    fn open(&mut self, response: Raw<'_>, sink: &mut Sink<'_>) {
        let fresh = r#"{"status":"in_progress","output":[],"usage":null,"incomplete_details":null}"#;
        self.opening =
            Object::from_members(response, &["status", "output", "output_text", "usage", "incomplete_details"])
                .with_members(Raw::new(fresh), &[])
                .finish();
        self.emit(None, typed("response.created").with("response", &self.opening), sink);
    }

    fn add_item(&mut self, index: Raw<'_>, item: Raw<'_>, sink: &mut Sink<'_>) -> Result<usize, Fault> {
        let (at, channel, is_call) = (self.slots.len(), channel_of(item), call::is_call(item));
        check_held(at)?;
        self.places
            .extend([index, item.get("id")].into_iter().filter(|key| !key.is_null()).map(|key| (key.to_string(), at)));
        let is_held = is_call || (!self.held.is_empty() && channel != Some(Channel::Content));
        self.slots.push(Slot { channel, held: is_held.then_some(self.held.len()), ..Slot::default() });
        if is_call {
            sink.events.push(Event::CallStart { position: self.held.len(), name: &super::read::named_by(item) });
        }
        if is_held {
            self.kept_bytes += item.source().len();
            self.held.push(Withheld {
                has_changed_type: false,
                slot: at,
                is_call,
                item: item.to_string(),
                streamed: String::new(),
            });
            return Ok(at);
        }
        self.is_between = channel.is_some();
        // Text that a stage still holds must not slip into a message of another phase, or past what may be signed.
        let phase = (channel == Some(Channel::Content)).then(|| item.get("phase").to_string());
        if channel.is_none() || (self.has_answered && phase != self.phase) {
            sink.events.push(Event::OtherBlock);
        }
        self.phase = phase;
        self.emit(Some(at), typed("response.output_item.added").with("item", item), sink);
        Ok(at)
    }

    fn finish_item(&mut self, at: usize, item: Raw<'_>, sink: &mut Sink<'_>) {
        let slot = &mut self.slots[at];
        slot.is_done = true;
        let (held, is_unread) = (slot.held, slot.channel.is_some() && slot.parts == [None; 2]);
        if let Some(held) = held {
            if self.held[held].streamed.is_empty() {
                sink.events.push(Event::CallPiece { position: held, text: &call::read(item, "", true).arguments });
            }
            let held = &mut self.held[held];
            held.has_changed_type |= held.is_call && Raw::new(&held.item).get("type").text() != item.get("type").text();
            item.source().clone_into(&mut held.item);
            self.kept_bytes += item.source().len();
        } else if is_unread {
            parts_of(item).enumerate().for_each(|(index, part)| self.whole_part(at, index as u64, part, sink));
        } else if parts_of(item).any(is_annotated) {
            sink.events.push(Event::TextPinned);
        }
        if is_signed(item) {
            sink.events.push(Event::Signed);
        }
        if held.is_none() {
            self.is_between = false;
            self.emit(Some(at), typed("response.output_item.done").with("item", item), sink);
        }
    }

    fn whole_part(&mut self, at: usize, index: u64, part: Raw<'_>, sink: &mut Sink<'_>) {
        let kind = Kind::of_part(part);
        part.source().clone_into(&mut self.slots[at].announced);
        self.delta(at, kind, Some(index), part.get(kind.key()), sink);
    }

    /// Reads more text of a part. Returns whether it went to the stages.
    fn delta(&mut self, at: usize, kind: Kind, index: Option<u64>, text: Raw<'_>, sink: &mut Sink<'_>) -> bool {
        let slot = &mut self.slots[at];
        let announced = Some(Raw::new(&slot.announced)).filter(|part| Kind::of_part(*part) == kind && part.is_object());
        let is_plain = !matches!(kind, Kind::Refusal | Kind::Other) && !announced.is_some_and(is_annotated);
        let is_staged = is_plain && *slot.staged.get_or_insert(kind) == kind;
        if slot.parts[kind.list()].replace((kind, index)) != Some((kind, index)) {
            let head = announced.map_or_else(|| kind.head().finish(), |part| part.to_string());
            if !is_plain && slot.channel == Some(Channel::Content) {
                sink.events.push(Event::TextPinned);
            }
            let kind = if is_staged { ForeignKind::OpensText } else { ForeignKind::Lasting };
            self.emit_as(kind, Some(at), &typed("response.content_part.added").with("part", head).finish(), sink);
        }
        if is_staged {
            self.target = Target::Stages(kind.channel());
            self.more(text.escaped().unwrap_or_default(), None, sink);
        } else if kind != Kind::Other {
            self.is_between = false;
            self.emit(Some(at), typed(&format!("{}.delta", kind.events())).with("delta", text), sink);
        }
        is_staged
    }

    /// Reads an event about the item `at`. Returns whether it was only more text.
    fn item_event(&mut self, at: usize, kind: &str, event: Raw<'_>, sink: &mut Sink<'_>) -> bool {
        let [delta, part, content_index, summary_index] =
            event.fields(["delta", "part", "content_index", "summary_index"]);
        let index = content_index.as_u64().or(summary_index.as_u64());
        let (stem, step) = kind.rsplit_once('.').unwrap_or_default();
        let slot = &mut self.slots[at];
        if let Some(held) = slot.held {
            let is_text = step == "delta" && delta.escaped().is_some();
            if is_text {
                self.target = Target::Held(held);
                self.more(delta.escaped().unwrap_or_default(), None, sink);
            }
            return is_text;
        }
        match (Kind::of_events(stem), step) {
            _ if slot.channel.is_none() => pass(Some(at), event, sink),
            (Some(kind), "delta") => return self.delta(at, kind, index, delta, sink),
            (Some(_), "done") => self.is_between = true,
            (None, "added") if part.is_object() => {
                part.source().clone_into(&mut slot.announced);
                self.is_between = true;
                if Kind::of_part(part) == Kind::Other {
                    self.delta(at, Kind::Other, index, Raw::NULL, sink);
                }
            }
            (None, "done") if part.is_object() => {
                let kind = Kind::of_part(part);
                if slot.parts[kind.list()].is_none_or(|last| last.0 != kind || (last.1 != index && last.1.is_some())) {
                    self.whole_part(at, index.unwrap_or(0), part, sink);
                } else if is_annotated(part) {
                    sink.events.push(Event::TextPinned);
                }
                self.is_between = true;
                self.emit(Some(at), typed("response.content_part.done").with("part", part), sink);
            }
            _ => {
                if slot.channel == Some(Channel::Content) {
                    sink.events.push(Event::TextPinned);
                }
                self.emit_as(ForeignKind::Lasting, Some(at), event.source(), sink);
            }
        }
        false
    }

    /// Reads the last state of `response`, with any item that no event has brought.
    fn close(
        &mut self,
        status: Option<&str>,
        response: Raw<'_>,
        extras: String,
        sink: &mut Sink<'_>,
    ) -> Result<(), Fault> {
        let [own_status, output, usage, error] = response.fields(["status", "output", "usage", "error"]);
        // Some servers end a cut response in `response.completed`, and others forget to update its status.
        let own_status =
            own_status.as_str().filter(|own| status.is_none_or(|status| status == "completed" && own != "in_progress"));
        let status = own_status.unwrap_or(status.unwrap_or("completed").into());
        self.usage = usage::read(usage);
        if status == "failed" {
            let body = Object::new().with("error", error).finish();
            return Err(Fault::from_provider(Api::Responses, None, &body).with_usage(usage));
        }
        for (position, item) in output.items().enumerate() {
            let known =
                self.places.get(item.get("id").source()).copied().or((position < self.slots.len()).then_some(position));
            let at = known.map_or_else(|| self.add_item(Raw::NULL, item, sink), Ok)?;
            if !self.slots[at].is_done && self.slots[at].channel == channel_of(item) {
                self.finish_item(at, item, sink);
            }
        }
        let finish = super::read_finish(&status, response, sink.log);
        self.closing = Some((finish, Object::from_members(response, &["output"]).finish(), extras));
        Ok(())
    }

    fn read<'a>(
        &mut self,
        name: Option<&str>,
        event: Raw<'a>,
        sink: &mut Sink<'_>,
    ) -> Result<Option<Pattern<'a>>, Fault> {
        let keys = ["type", "sequence_number", "output_index", "item_id", "item", "response", "delta", "obfuscation"];
        let [kind, number, index, id, item, response, text, padding] = event.fields(keys);
        check_error(Api::Responses, kind, event)?;
        self.next_number = number.as_u64().unwrap_or(self.next_number).saturating_add(1);
        let place = |key: Raw<'_>| self.places.get(key.source()).copied();
        let at = if index.is_null() { place(id).or(place(item.get("id"))) } else { place(index) };
        let kind = kind.as_str().unwrap_or(name.unwrap_or_default().into());
        match kind.strip_prefix("response.").unwrap_or_default() {
            "created" | "queued" | "in_progress" if self.opening.is_empty() => self.open(response, sink),
            "created" | "queued" | "in_progress" => {}
            status @ ("completed" | "incomplete" | "failed") => {
                let extras = Object::from_members(event, &["type", "sequence_number", "response"]).finish();
                self.close(Some(status), response, extras, sink)?;
            }
            "output_item.added" => drop(self.add_item(index, item, sink)?),
            "output_item.done" => {
                // With no index and no id, it can only be the item that is open.
                let is_its = |slot: &Slot| index.is_null() && !slot.is_done && slot.channel == channel_of(item);
                let at = at.or_else(|| self.slots.iter().position(is_its));
                let at = at.map_or_else(|| self.add_item(index, item, sink), Ok)?;
                self.finish_item(at, item, sink);
            }
            _ => match at.map_or_else(|| self.implied_item(&kind, index, id, sink), |at| Ok(Some(at)))? {
                Some(at) => {
                    return Ok(self.item_event(at, &kind, event, sink).then_some(Pattern { text, padding, number }));
                }
                None => pass(None, event, sink),
            },
        }
        Ok(None)
    }

    /// The item of a delta that names none that was added.
    fn implied_item(
        &mut self,
        kind: &str,
        index: Raw<'_>,
        id: Raw<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<Option<usize>, Fault> {
        let Some(stem) = kind.strip_suffix(".delta") else { return Ok(None) };
        let channel = Kind::of_events(stem).map(Kind::channel);
        if self.slots.last().is_some_and(|last| !last.is_done && last.channel == channel) {
            return Ok(Some(self.slots.len() - 1));
        }
        let Some(channel) = channel else {
            // A piece of a call must not reach the client ahead of the turn's end.
            self.is_between = true;
            return Ok(None);
        };
        let item = super::encode::made_item(channel).with_given("id", id).finish();
        self.add_item(index, Raw::new(&item), sink).map(Some)
    }

    fn calls(&self) -> impl Iterator<Item = Call> {
        let calls = self.held.iter().filter(|held| held.is_call);
        calls.map(|held| call::read(Raw::new(&held.item), &held.streamed, self.slots[held.slot].is_done))
    }
}

impl Decoder for ResponsesDecoder {
    fn frame<'f>(&mut self, frame: &'f Frame<'_>, sink: &mut Sink<'_>) -> Result<Option<Pattern<'f>>, Fault> {
        match read_frame(Api::Responses, frame)? {
            Some(event) => self.read(frame.event, event, sink),
            None => Ok(None),
        }
    }

    fn more(&mut self, escaped: &str, number: Option<u64>, sink: &mut Sink<'_>) {
        self.next_number = number.map_or(self.next_number, |number| number.saturating_add(1));
        let text = self.pieces.text(escaped, sink.log);
        match self.target {
            Target::Stages(channel) => {
                if self.is_between && !text.trim_start().is_empty() {
                    (self.is_between, self.has_answered) = (false, self.has_answered || channel == Channel::Content);
                }
                sink.events.text(channel, text);
            }
            Target::Held(held) => {
                self.held[held].streamed.push_str(text);
                sink.events.push(Event::CallPiece { position: held, text });
            }
        }
    }

    fn whole(&mut self, body: Raw<'_>, sink: &mut Sink<'_>) -> Result<(), Fault> {
        if !body.get("output").is_array() {
            return Err(Fault::from_provider(Api::Responses, None, body.source()));
        }
        self.open(body, sink);
        self.close(None, body, String::new(), sink)
    }

    fn is_holding(&self) -> bool {
        self.is_between || !self.held.is_empty() || self.is_done() || self.pieces.is_holding()
    }

    fn is_done(&self) -> bool {
        self.closing.is_some()
    }

    fn end(&mut self, _: &mut Log) -> Result<Ending, Fault> {
        let (finish, response, extras) = self.closing.clone().ok_or_else(Fault::unfinished)?;
        if self.held.iter().any(|held| held.has_changed_type) {
            return Err(Fault::new(End::Dead, "the provider finished a call as an item of another type"));
        }
        let calls: Vec<_> = self.calls().collect();
        let finish = match calls.last() {
            Some(last) if finish == Finish::Stop && last.origin.json().get("status").text() == "incomplete" => {
                Finish::Length
            }
            Some(_) if finish == Finish::Stop => Finish::Calls,
            _ => finish,
        };
        let finish_given = self.held.iter().all(|held| self.slots[held.slot].is_done);
        let item = |held: &Withheld| if held.is_call { HeldItem::Call } else { HeldItem::Block(held.item.clone()) };
        let held = self.held.iter().map(item).collect();
        let closing = Closing { finishing: response, trailing: extras, held, ..Closing::default() };
        let ran_hosted_tool = self.slots.iter().any(|slot| slot.channel.is_none() && slot.held.is_none());
        Ok(Ending { calls, finish, finish_given, ran_hosted_tool, usage: self.usage, closing })
    }

    fn partial_calls(&self) -> Vec<Call> {
        self.calls().collect()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    fn opening(&self) -> &str {
        &self.opening
    }

    fn position(&self) -> Position {
        Position { next: self.next_number, ..Position::default() }
    }
}
