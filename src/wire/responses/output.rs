//! Writes the items of a response. All copies of a text come from the one that is kept here.

use std::collections::HashSet;

use super::call::payload;
use super::part::{LISTS, PartKind, channel_of, parts_of};
use crate::basics::Channel;
use crate::json::{Object, Raw, array, quote, quote_into, typed, write_number};
use crate::wire::mark::MARK;
use crate::wire::sse;

/// The items that the client has been told of. An item's *place* is its `output_index` there.
#[derive(Debug)]
pub struct Output {
    pub events: EventWriter,
    pub items: Vec<Item>,
    ids: HashSet<String>,
    /// What made-up ids derive from.
    seed: String,
}

/// Numbers and writes events.
#[derive(Debug, Default)]
pub struct EventWriter {
    pub is_streaming: bool,
    pub next: u64,
}

/// A message, reasoning, a call, or an item that corrigo does not read.
#[derive(Debug)]
pub struct Item {
    /// The item as it is known so far. Once it is closed, as it went out.
    pub json: String,
    pub channel: Option<Channel>,
    pub is_open: bool,
    /// The provider has yet to finish the item.
    pub is_awaited: bool,
    /// The item is a call whose arguments went out in pieces.
    has_deltas: bool,
    id: String,
    /// The parts of the item's `content`, and of its `summary`.
    lists: [Vec<Part>; 2],
}

#[derive(Debug)]
struct Part {
    kind: PartKind,
    head: String,
    text: String,
    /// A delta's frame up to its text.
    delta_start: String,
    /// The events of the part's annotations. They wait for the part's end, which shows how much of
    /// its text has moved.
    annotations: Vec<String>,
}

impl EventWriter {
    /// Writes the event `kind` with `members`.
    pub fn write(&mut self, kind: &str, members: impl FnOnce(Object) -> Object, out: &mut Vec<u8>) {
        if self.is_streaming {
            sse::write(
                Some(kind),
                members(typed(kind).with("sequence_number", self.next)),
                out,
            );
            self.next = self.next.saturating_add(1);
        }
    }
}

impl Part {
    fn whole(&self) -> String {
        if self.kind == PartKind::Other {
            return self.head.clone();
        }
        let (head, by) = (Raw::new(&self.head), self.moved());
        let annotations = head.get("annotations");
        let annotations = (by > 0 && annotations.is_array())
            .then(|| array(annotations.items().map(|one| shifted(one, by))));
        Object::merged(
            head,
            Object::new()
                .with_some("annotations", annotations)
                .with_text(self.kind.key(), &self.text),
        )
        .finish()
    }

    /// How many characters a repair took from the start of the provider's text.
    fn moved(&self) -> u64 {
        let theirs = Raw::new(&self.head).get(self.kind.key()).text();
        theirs
            .strip_suffix(&self.text)
            .map_or(0, |start| start.chars().count() as u64)
    }
}

/// `annotation` for a text that has lost its first `count` characters.
fn shifted(annotation: Raw<'_>, count: u64) -> Object {
    annotation
        .members()
        .fold(Object::new(), |shifted, (key, value)| {
            match (&*key, value.as_u64()) {
                ("index" | "start_index" | "end_index", Some(offset)) => {
                    shifted.with(&key, offset.saturating_sub(count))
                }
                _ => shifted.with(&key, value),
            }
        })
}

impl Item {
    /// Adds the members that place an event in this item, and in the last part of a `list`.
    fn locate(&self, event: Object, place: usize, list: Option<usize>) -> Object {
        let event = event
            .with_text("item_id", &self.id)
            .with("output_index", place);
        list.into_iter().fold(event, |event, list| {
            event.with(LISTS[list].index, self.lists[list].len().saturating_sub(1))
        })
    }

    /// The item with the text that went out. If that is the provider's, so is all the rest.
    fn finished(&self, status: &str) -> String {
        let source = Raw::new(&self.json);
        let mut changes = Object::new().with_text("id", &self.id);
        let theirs = parts_of(source).map(|part| part.get(PartKind::of_part(part).key()).text());
        if !theirs.eq(self.lists.iter().flatten().map(|part| part.text.as_str())) {
            for (names, parts) in LISTS
                .iter()
                .zip(&self.lists)
                .filter(|(names, parts)| !parts.is_empty() || !source.get(names.member).is_blank())
            {
                changes = changes.with(names.member, array(parts.iter().map(Part::whole)));
            }
        }
        let has_status = !source.get("status").is_null();
        Object::merged(
            source,
            changes.with_some("status", has_status.then(|| quote(status))),
        )
        .finish()
    }
}

impl Output {
    pub fn new(seed: String) -> Self {
        Self {
            events: EventWriter::default(),
            items: Vec::new(),
            ids: HashSet::new(),
            seed,
        }
    }

    /// Adds `item` with no text yet, and returns its place. The item keeps its id unless another
    /// attempt used that.
    pub fn open(&mut self, item: Raw<'_>, out: &mut Vec<u8>) -> usize {
        let (place, channel) = (self.items.len(), channel_of(item));
        let [kind, id, status, content] = item.fields(["type", "id", "status", "content"]);
        let mut id = id.text().into_owned();
        if id.is_empty() || self.ids.contains(&id) {
            let prefix = match &*kind.text() {
                "message" => "msg",
                "reasoning" => "rs",
                "custom_tool_call" => "ctc",
                "tool_search_call" => "tsc",
                _ => "fc",
            };
            // Signed reasoning must not look like corrigo's own.
            let mark = if super::part::is_signed(item) {
                ""
            } else {
                MARK
            };
            id = format!("{prefix}_{mark}{}{place}", self.seed);
        }
        self.ids.insert(id.clone());
        let is_reasoning = channel == Some(Channel::Reasoning);
        let key = payload(&kind.text()).map(|(key, _)| key);
        let emptied = Object::new()
            .with_text("id", &id)
            .with_some(
                "content",
                (channel.is_some() && (!is_reasoning || content.is_array())).then_some("[]"),
            )
            .with_some("summary", is_reasoning.then_some("[]"))
            .with_some(
                "status",
                (!status.is_null() && channel.is_some() || key.is_some())
                    .then_some("\"in_progress\""),
            );
        let head = Object::merged(
            item,
            key.into_iter()
                .fold(emptied, |emptied, key| emptied.with_text(key, "")),
        );
        self.events.write(
            "response.output_item.added",
            |event| event.with("output_index", place).with("item", head),
            out,
        );
        let json = item.to_string();
        self.items.push(Item {
            json,
            channel,
            is_open: true,
            is_awaited: false,
            has_deltas: false,
            id,
            lists: Default::default(),
        });
        place
    }

    /// Adds a part to the item at `place`, after the one that is open in its list.
    pub fn open_part(&mut self, place: usize, head: Raw<'_>, out: &mut Vec<u8>) {
        let kind = PartKind::of_part(head);
        let list = kind.list();
        self.close_part(place, list, out);
        let item = &mut self.items[place];
        let (text, delta_start, annotations) = Default::default();
        let mut part = Part {
            kind,
            head: head.to_string(),
            text,
            delta_start,
            annotations,
        };
        let empty = match head.get("annotations").is_blank() {
            true => part.whole(),
            false => Object::merged(Raw::new(&part.whole()), r#"{"annotations":[]}"#).finish(),
        };
        let name = format!("{}.delta", kind.events());
        let start = typed(&name)
            .with_text("item_id", &item.id)
            .with("output_index", place);
        let start = start.with(LISTS[list].index, item.lists[list].len());
        let start = start
            .with_some("logprobs", (kind == PartKind::Answer).then_some("[]"))
            .finish();
        part.delta_start = format!(
            "event: {name}\ndata: {},\"delta\":",
            &start[..start.len() - 1]
        );
        item.lists[list].push(part);
        let members = |event| item.locate(event, place, Some(list)).with("part", empty);
        self.events
            .write(&format!("{}.added", LISTS[list].events), members, out);
    }

    /// Whether the item at `place` has an open part of `kind`.
    fn has_part(&self, place: usize, kind: PartKind) -> bool {
        self.items[place].lists[kind.list()]
            .last()
            .is_some_and(|part| part.kind == kind)
    }

    /// Takes over what the provider knew of the open part only at its end, such as annotations.
    pub fn update_part(&mut self, place: usize, head: Raw<'_>) {
        let kind = PartKind::of_part(head);
        if let Some(part) = self.items[place].lists[kind.list()]
            .last_mut()
            .filter(|part| part.kind == kind)
        {
            head.source().clone_into(&mut part.head);
        }
    }

    /// Adds `text` to the open part of `kind`, or to a new one.
    pub fn extend(&mut self, place: usize, kind: PartKind, text: &str, out: &mut Vec<u8>) {
        if !self.has_part(place, kind) {
            self.open_part(place, Raw::new(&kind.head().finish()), out);
        }
        let Some(part) = self.items[place].lists[kind.list()]
            .last_mut()
            .filter(|_| !text.is_empty())
        else {
            return;
        };
        part.text.push_str(text);
        if self.events.is_streaming {
            out.extend_from_slice(part.delta_start.as_bytes());
            quote_into(text, out);
            out.extend_from_slice(b",\"sequence_number\":");
            write_number(self.events.next, out);
            out.extend_from_slice(b"}\n\n");
            self.events.next = self.events.next.saturating_add(1);
        }
    }

    /// Adds `text` to the arguments of the last item, which is an open call.
    pub fn extend_call(&mut self, text: &str, out: &mut Vec<u8>) {
        let Some((place, item)) = self.items.iter_mut().enumerate().next_back() else {
            return;
        };
        item.has_deltas = true;
        let members = |event| item.locate(event, place, None).with_text("delta", text);
        self.events
            .write("response.function_call_arguments.delta", members, out);
    }

    /// Passes on the provider's `source`, an event about the item at `place`.
    pub fn pass(&mut self, place: usize, source: Raw<'_>, out: &mut Vec<u8>) {
        let item = &self.items[place];
        let list = LISTS
            .iter()
            .position(|names| item.channel.is_some() && !source.get(names.index).is_null());
        let placed = [
            "type",
            "sequence_number",
            "item_id",
            "output_index",
            list.map_or("", |list| LISTS[list].index),
        ];
        let members = |event| {
            item.locate(event, place, list)
                .with_members(source, &placed)
        };
        self.events.write(&source.get("type").text(), members, out);
    }

    /// Keeps the provider's `event`, which annotates the open part of the item at `place`.
    pub fn annotate(&mut self, place: usize, event: Raw<'_>) {
        if let Some(part) = self.items[place].lists[PartKind::Answer.list()]
            .last_mut()
            .filter(|_| self.events.is_streaming)
        {
            part.annotations.push(event.to_string());
        }
    }

    /// Gives the list of `annotations` to the text of the last message that is open.
    pub fn cite(&mut self, annotations: Raw<'_>) {
        let has_text =
            |place: &usize| self.items[*place].is_open && self.has_part(*place, PartKind::Answer);
        let Some(place) = (0..self.items.len()).rfind(has_text) else {
            return;
        };
        let head = Object::merged(
            Raw::new(&PartKind::Answer.head().finish()),
            Object::new().with("annotations", annotations),
        );
        self.update_part(place, Raw::new(&head.finish()));
        for (index, annotation) in annotations.items().enumerate() {
            let event = typed("response.output_text.annotation.added").with("content_index", 0);
            self.annotate(
                place,
                Raw::new(
                    &event
                        .with("annotation_index", index)
                        .with("annotation", annotation)
                        .finish(),
                ),
            );
        }
    }

    fn close_part(&mut self, place: usize, list: usize, out: &mut Vec<u8>) {
        let Some(part) = self.items[place].lists[list].last_mut() else {
            return;
        };
        let by = part.moved();
        for event in std::mem::take(&mut part.annotations) {
            let event = Raw::new(&event);
            let annotation = Some(event.get("annotation")).filter(|given| given.is_object());
            let changes =
                Object::new().with_some("annotation", annotation.map(|given| shifted(given, by)));
            self.pass(
                place,
                Raw::new(&Object::merged(event, changes).finish()),
                out,
            );
        }
        let item = &self.items[place];
        let Some(part) = item.lists[list].last() else {
            return;
        };
        let locate = |event| item.locate(event, place, Some(list));
        if part.kind != PartKind::Other {
            let logprobs =
                Some(Raw::new(&part.head).get("logprobs")).filter(|given| given.is_array());
            let logprobs =
                (part.kind == PartKind::Answer).then(|| logprobs.map_or("[]", Raw::source));
            let members = |event| {
                locate(event)
                    .with_text(part.kind.key(), &part.text)
                    .with_some("logprobs", logprobs)
            };
            self.events
                .write(&format!("{}.done", part.kind.events()), members, out);
        }
        self.events.write(
            &format!("{}.done", LISTS[list].events),
            |event| locate(event).with("part", part.whole()),
            out,
        );
    }

    /// Finishes the item at `place`, if it is open. `status` is for one that corrigo reads.
    pub fn close(&mut self, place: usize, status: &str, out: &mut Vec<u8>) {
        if !std::mem::take(&mut self.items[place].is_open) {
            return;
        }
        (0..LISTS.len()).for_each(|list| self.close_part(place, list, out));
        let item = &mut self.items[place];
        let source = Raw::new(&item.json);
        let own_id = Object::new().with_text("id", &item.id);
        item.json = match payload(&source.get("type").text()) {
            Some((key, events)) => {
                let (text, locate) = (source.get(key), |event| item.locate(event, place, None));
                if !text.is_blank() && !item.has_deltas {
                    self.events.write(
                        &format!("{events}.delta"),
                        |event| locate(event).with("delta", text),
                        out,
                    );
                }
                let members = |event| {
                    locate(event)
                        .with("name", source.get("name"))
                        .with(key, text)
                };
                self.events.write(&format!("{events}.done"), members, out);
                Object::merged(source, own_id.with_text("status", status)).finish()
            }
            None if item.channel.is_some_and(|channel| {
                channel == Channel::Content || !super::part::is_signed(source)
            }) =>
            {
                item.finished(status)
            }
            None if source.get("id").text() == item.id => item.json.clone(),
            None => Object::merged(source, own_id).finish(),
        };
        self.events.write(
            "response.output_item.done",
            |event| event.with("output_index", place).with("item", &item.json),
            out,
        );
    }

    /// Writes all of `item`.
    pub fn whole(&mut self, item: Raw<'_>, status: &str, out: &mut Vec<u8>) {
        let place = self.open(item, out);
        for part in parts_of(item).filter(|_| channel_of(item).is_some()) {
            let kind = PartKind::of_part(part);
            self.open_part(place, part, out);
            if kind != PartKind::Other {
                self.extend(place, kind, &part.get(kind.key()).text(), out);
            }
        }
        self.close(place, status, out);
    }
}
