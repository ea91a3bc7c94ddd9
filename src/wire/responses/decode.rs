//! The events of Responses, and whole responses, to corrigo's events.
//!
//! What is neither text nor a call goes on as a foreign event, with the position of the item that
//! it is about.

use std::collections::HashMap;

use super::call;
use super::part::{PartKind, channel_of, is_annotated, is_signed, parts_of};
use crate::basics::{Api, Channel, Usage};
use crate::json::{Object, Raw, typed};
use crate::record::{End, Log};
use crate::turn::{Call, Closing, Ending, Event, Finish, ForeignEvent, ForeignKind, HeldItem};
use crate::wire::decoder::{check_error, check_held, read_frame};
use crate::wire::sse::Frame;
use crate::wire::{Decoded, Decoder, Fault, Pattern, Position, Unescaper, usage};

#[derive(Debug, Default)]
pub struct ResponsesDecoder {
    /// The response as it opened.
    opening: String,
    items: Vec<SeenItem>,
    /// The position in `items` for each `output_index` and item id, as JSON.
    places: HashMap<String, usize>,
    /// The first call and all items after it but messages.
    held: Vec<WaitingItem>,
    /// Where the text of the last delta went.
    destination: Destination,
    unescaper: Unescaper,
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
    /// Why the response ended, the last response, and the other members of its event.
    closing: Option<(Finish, String, String)>,
    usage: Option<Usage>,
}

/// What has been read of one of the provider's items.
#[derive(Debug, Default)]
struct SeenItem {
    channel: Option<Channel>,
    /// The item's position among those that wait for the end of the turn.
    held: Option<usize>,
    is_done: bool,
    /// The kind of the item's first text. Reasoning that comes both in full and as a summary is
    /// read once.
    staged: Option<PartKind>,
    /// The kind and index of the last part with text, in each list.
    parts: [Option<(PartKind, Option<u64>)>; 2],
    /// The part that was announced last.
    announced: String,
}

/// An item that waits for the end of the turn.
#[derive(Debug)]
struct WaitingItem {
    /// The item's position among all items.
    position: usize,
    is_call: bool,
    /// The item began as one type of call and finished as something else.
    has_changed_type: bool,
    item: String,
    /// What the item's deltas add up to.
    streamed: String,
}

/// Where a delta's text goes: to the stages, or to a waiting item.
#[derive(Clone, Copy, Debug)]
enum Destination {
    Stages(Channel),
    Held(usize),
}

impl Default for Destination {
    fn default() -> Self {
        Self::Stages(Channel::Content)
    }
}

/// Passes on an event that no closing event repeats, such as a partial image.
fn pass(item: Option<usize>, event: Raw<'_>, out: &mut Decoded<'_>) {
    out.events.push(Event::Foreign(ForeignEvent {
        json: event.source(),
        item,
        kind: ForeignKind::Passing,
    }));
}

impl ResponsesDecoder {
    /// Passes on an event about `item` that later ones build on.
    fn emit(&mut self, item: Option<usize>, event: Object, out: &mut Decoded<'_>) {
        self.emit_as(ForeignKind::Lasting, item, &event.finish(), out);
    }

    fn emit_as(
        &mut self,
        kind: ForeignKind,
        item: Option<usize>,
        json: &str,
        out: &mut Decoded<'_>,
    ) {
        self.kept_bytes += json.len();
        out.events
            .push(Event::Foreign(ForeignEvent { json, item, kind }));
    }

    fn open(&mut self, response: Raw<'_>, out: &mut Decoded<'_>) {
        let fresh =
            r#"{"status":"in_progress","output":[],"usage":null,"incomplete_details":null}"#;
        self.opening = Object::from_members(
            response,
            &[
                "status",
                "output",
                "output_text",
                "usage",
                "incomplete_details",
            ],
        )
        .with_members(Raw::new(fresh), &[])
        .finish();
        self.emit(
            None,
            typed("response.created").with("response", &self.opening),
            out,
        );
    }

    fn add_item(
        &mut self,
        index: Raw<'_>,
        item: Raw<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<usize, Fault> {
        let (at, channel, is_call) = (self.items.len(), channel_of(item), call::is_call(item));
        check_held(at)?;
        self.places.extend(
            [index, item.get("id")]
                .into_iter()
                .filter(|key| !key.is_null())
                .map(|key| (key.to_string(), at)),
        );
        let is_held = is_call || (!self.held.is_empty() && channel != Some(Channel::Content));
        self.items.push(SeenItem {
            channel,
            held: is_held.then_some(self.held.len()),
            ..SeenItem::default()
        });
        if is_call {
            out.events.push(Event::CallStart {
                position: self.held.len(),
                name: &super::read::named_by(item),
            });
        }
        if is_held {
            self.kept_bytes += item.source().len();
            self.held.push(WaitingItem {
                has_changed_type: false,
                position: at,
                is_call,
                item: item.to_string(),
                streamed: String::new(),
            });
            return Ok(at);
        }
        self.is_between = channel.is_some();
        // Text that a stage still holds must not slip into a message of another phase, or past what
        // may be signed.
        let phase = (channel == Some(Channel::Content)).then(|| item.get("phase").to_string());
        if channel.is_none() || (self.has_answered && phase != self.phase) {
            out.events.push(Event::OtherBlock);
        }
        self.phase = phase;
        self.emit(
            Some(at),
            typed("response.output_item.added").with("item", item),
            out,
        );
        Ok(at)
    }

    fn finish_item(&mut self, at: usize, item: Raw<'_>, out: &mut Decoded<'_>) {
        let seen = &mut self.items[at];
        seen.is_done = true;
        let (held, is_unread) = (seen.held, seen.channel.is_some() && seen.parts == [None; 2]);
        if let Some(held) = held {
            if self.held[held].streamed.is_empty() {
                out.events.push(Event::CallPiece {
                    position: held,
                    text: &call::read(item, "", true).arguments,
                });
            }
            let held = &mut self.held[held];
            held.has_changed_type |=
                held.is_call && Raw::new(&held.item).get("type").text() != item.get("type").text();
            item.source().clone_into(&mut held.item);
            self.kept_bytes += item.source().len();
        } else if is_unread {
            parts_of(item)
                .enumerate()
                .for_each(|(index, part)| self.whole_part(at, index as u64, part, out));
        } else if parts_of(item).any(is_annotated) {
            out.events.push(Event::TextPinned);
        }
        if is_signed(item) {
            out.events.push(Event::Signed);
        }
        if held.is_none() {
            self.is_between = false;
            self.emit(
                Some(at),
                typed("response.output_item.done").with("item", item),
                out,
            );
        }
    }

    /// Reads a `part` whose text no delta has brought.
    fn whole_part(&mut self, at: usize, index: u64, part: Raw<'_>, out: &mut Decoded<'_>) {
        let kind = PartKind::of_part(part);
        part.source().clone_into(&mut self.items[at].announced);
        self.delta(at, kind, Some(index), part.get(kind.key()), out);
    }

    /// Reads more text of a part. Returns whether it went to the stages.
    fn delta(
        &mut self,
        at: usize,
        kind: PartKind,
        index: Option<u64>,
        text: Raw<'_>,
        out: &mut Decoded<'_>,
    ) -> bool {
        let seen = &mut self.items[at];
        let announced = Some(Raw::new(&seen.announced))
            .filter(|part| PartKind::of_part(*part) == kind && part.is_object());
        let is_plain = !matches!(kind, PartKind::Refusal | PartKind::Other)
            && !announced.is_some_and(is_annotated);
        let is_staged = is_plain && *seen.staged.get_or_insert(kind) == kind;
        if seen.parts[kind.list()].replace((kind, index)) != Some((kind, index)) {
            let head = announced.map_or_else(|| kind.head().finish(), |part| part.to_string());
            if !is_plain && seen.channel == Some(Channel::Content) {
                out.events.push(Event::TextPinned);
            }
            let kind = if is_staged {
                ForeignKind::OpensText
            } else {
                ForeignKind::Lasting
            };
            self.emit_as(
                kind,
                Some(at),
                &typed("response.content_part.added")
                    .with("part", head)
                    .finish(),
                out,
            );
        }
        if is_staged {
            self.destination = Destination::Stages(kind.channel());
            self.more(text.escaped().unwrap_or_default(), None, out);
        } else if kind != PartKind::Other {
            self.is_between = false;
            self.emit(
                Some(at),
                typed(&format!("{}.delta", kind.events())).with("delta", text),
                out,
            );
        }
        is_staged
    }

    /// Reads an event about the item `at`. Returns whether it was only more text.
    fn item_event(&mut self, at: usize, kind: &str, event: Raw<'_>, out: &mut Decoded<'_>) -> bool {
        let [delta, part, content_index, summary_index] =
            event.fields(["delta", "part", "content_index", "summary_index"]);
        let index = content_index.as_u64().or(summary_index.as_u64());
        let (stem, step) = kind.rsplit_once('.').unwrap_or_default();
        let seen = &mut self.items[at];
        if let Some(held) = seen.held {
            let is_text = step == "delta" && delta.escaped().is_some();
            if is_text {
                self.destination = Destination::Held(held);
                self.more(delta.escaped().unwrap_or_default(), None, out);
            }
            return is_text;
        }
        match (PartKind::of_events(stem), step) {
            _ if seen.channel.is_none() => pass(Some(at), event, out),
            (Some(kind), "delta") => return self.delta(at, kind, index, delta, out),
            (Some(_), "done") => self.is_between = true,
            (None, "added") if part.is_object() => {
                part.source().clone_into(&mut seen.announced);
                self.is_between = true;
                if PartKind::of_part(part) == PartKind::Other {
                    self.delta(at, PartKind::Other, index, Raw::NULL, out);
                }
            }
            (None, "done") if part.is_object() => {
                let kind = PartKind::of_part(part);
                if seen.parts[kind.list()]
                    .is_none_or(|last| last.0 != kind || (last.1 != index && last.1.is_some()))
                {
                    self.whole_part(at, index.unwrap_or(0), part, out);
                } else if is_annotated(part) {
                    out.events.push(Event::TextPinned);
                }
                self.is_between = true;
                self.emit(
                    Some(at),
                    typed("response.content_part.done").with("part", part),
                    out,
                );
            }
            _ => {
                if seen.channel == Some(Channel::Content) {
                    out.events.push(Event::TextPinned);
                }
                self.emit_as(ForeignKind::Lasting, Some(at), event.source(), out);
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
        out: &mut Decoded<'_>,
    ) -> Result<(), Fault> {
        let [own_status, output, usage, error] =
            response.fields(["status", "output", "usage", "error"]);
        // Some servers end a cut response in `response.completed`, and others forget to update its
        // status.
        let own_status = own_status.as_str().filter(|own| {
            status.is_none_or(|status| status == "completed" && own != "in_progress")
        });
        let status = own_status.unwrap_or(status.unwrap_or("completed").into());
        self.usage = usage::read(usage);
        if status == "failed" {
            let body = Object::new().with("error", error).finish();
            return Err(Fault::from_provider(Api::Responses, None, &body).with_usage(usage));
        }
        for (position, item) in output.items().enumerate() {
            let known = self
                .places
                .get(item.get("id").source())
                .copied()
                .or((position < self.items.len()).then_some(position));
            let at = known.map_or_else(|| self.add_item(Raw::NULL, item, out), Ok)?;
            if !self.items[at].is_done && self.items[at].channel == channel_of(item) {
                self.finish_item(at, item, out);
            }
        }
        let finish = super::read_finish(&status, response, out.log);
        self.closing = Some((
            finish,
            Object::from_members(response, &["output"]).finish(),
            extras,
        ));
        Ok(())
    }

    fn read<'a>(
        &mut self,
        name: Option<&str>,
        event: Raw<'a>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'a>>, Fault> {
        let keys = [
            "type",
            "sequence_number",
            "output_index",
            "item_id",
            "item",
            "response",
            "delta",
            "obfuscation",
        ];
        let [kind, number, index, id, item, response, text, padding] = event.fields(keys);
        check_error(Api::Responses, kind, event)?;
        self.next_number = number
            .as_u64()
            .unwrap_or(self.next_number)
            .saturating_add(1);
        let place = |key: Raw<'_>| self.places.get(key.source()).copied();
        let at = if index.is_null() {
            place(id).or(place(item.get("id")))
        } else {
            place(index)
        };
        let kind = kind.as_str().unwrap_or(name.unwrap_or_default().into());
        match kind.strip_prefix("response.").unwrap_or_default() {
            "created" | "queued" | "in_progress" if self.opening.is_empty() => {
                self.open(response, out)
            }
            "created" | "queued" | "in_progress" => {}
            status @ ("completed" | "incomplete" | "failed") => {
                let extras =
                    Object::from_members(event, &["type", "sequence_number", "response"]).finish();
                self.close(Some(status), response, extras, out)?;
            }
            "output_item.added" => drop(self.add_item(index, item, out)?),
            "output_item.done" => {
                // With no index and no id, the event can only mean the item that is open.
                let is_its = |seen: &SeenItem| {
                    index.is_null() && !seen.is_done && seen.channel == channel_of(item)
                };
                let at = at.or_else(|| self.items.iter().position(is_its));
                let at = at.map_or_else(|| self.add_item(index, item, out), Ok)?;
                self.finish_item(at, item, out);
            }
            _ => match at.map_or_else(
                || self.implied_item(&kind, index, id, out),
                |at| Ok(Some(at)),
            )? {
                Some(at) => {
                    return Ok(self.item_event(at, &kind, event, out).then_some(Pattern {
                        text,
                        padding,
                        number,
                    }));
                }
                None => pass(None, event, out),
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
        out: &mut Decoded<'_>,
    ) -> Result<Option<usize>, Fault> {
        let Some(stem) = kind.strip_suffix(".delta") else {
            return Ok(None);
        };
        let channel = PartKind::of_events(stem).map(PartKind::channel);
        if self
            .items
            .last()
            .is_some_and(|last| !last.is_done && last.channel == channel)
        {
            return Ok(Some(self.items.len() - 1));
        }
        let Some(channel) = channel else {
            // A piece of a call must not reach the client ahead of the turn's end.
            self.is_between = true;
            return Ok(None);
        };
        let item = super::encode::made_item(channel)
            .with_given("id", id)
            .finish();
        self.add_item(index, Raw::new(&item), out).map(Some)
    }

    fn calls(&self) -> impl Iterator<Item = Call> {
        let calls = self.held.iter().filter(|held| held.is_call);
        calls.map(|held| {
            call::read(
                Raw::new(&held.item),
                &held.streamed,
                self.items[held.position].is_done,
            )
        })
    }
}

impl Decoder for ResponsesDecoder {
    fn frame<'f>(
        &mut self,
        frame: &'f Frame<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'f>>, Fault> {
        read_frame(Api::Responses, frame)?
            .map_or(Ok(None), |event| self.read(frame.event, event, out))
    }

    fn more(&mut self, escaped: &str, number: Option<u64>, out: &mut Decoded<'_>) {
        self.next_number = number.map_or(self.next_number, |number| number.saturating_add(1));
        let text = self.unescaper.text(escaped, out.log);
        match self.destination {
            Destination::Stages(channel) => {
                if self.is_between && !text.trim_start().is_empty() {
                    (self.is_between, self.has_answered) =
                        (false, self.has_answered || channel == Channel::Content);
                }
                out.events.text(channel, text);
            }
            Destination::Held(held) => {
                self.held[held].streamed.push_str(text);
                out.events.push(Event::CallPiece {
                    position: held,
                    text,
                });
            }
        }
    }

    fn whole(&mut self, body: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault> {
        if !body.get("output").is_array() {
            return Err(Fault::from_provider(Api::Responses, None, body.source()));
        }
        self.open(body, out);
        self.close(None, body, String::new(), out)
    }

    fn is_holding(&self) -> bool {
        self.is_between || !self.held.is_empty() || self.is_done() || self.unescaper.is_holding()
    }

    fn is_done(&self) -> bool {
        self.closing.is_some()
    }

    fn end(&mut self, _: &mut Log) -> Result<Ending, Fault> {
        let (finish, response, extras) = self.closing.clone().ok_or_else(Fault::unfinished)?;
        if self.held.iter().any(|held| held.has_changed_type) {
            return Err(Fault::new(
                End::Dead,
                "the provider finished a call as an item of another type",
            ));
        }
        let calls: Vec<_> = self.calls().collect();
        let finish = match calls.last() {
            Some(last)
                if finish == Finish::Stop
                    && last.origin.json().get("status").text() == "incomplete" =>
            {
                Finish::Length
            }
            Some(_) if finish == Finish::Stop => Finish::Calls,
            _ => finish,
        };
        let finish_given = self
            .held
            .iter()
            .all(|held| self.items[held.position].is_done);
        let item = |held: &WaitingItem| {
            if held.is_call {
                HeldItem::Call
            } else {
                HeldItem::Block(held.item.clone())
            }
        };
        let held = self.held.iter().map(item).collect();
        let closing = Closing {
            finishing: response,
            trailing: extras,
            held,
            ..Closing::default()
        };
        let ran_hosted_tool = self
            .items
            .iter()
            .any(|seen| seen.channel.is_none() && seen.held.is_none());
        Ok(Ending {
            calls,
            finish,
            finish_given,
            ran_hosted_tool,
            usage: self.usage,
            closing,
        })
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
        Position {
            next: self.next_number,
            ..Position::default()
        }
    }
}
