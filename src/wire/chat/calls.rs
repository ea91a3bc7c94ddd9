//! Assembles calls from their pieces, whatever a provider does with indexes, ids and names.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use crate::json::{Object, Raw};
use crate::record::{End, Log};
use crate::turn::{Call, Event, Events, Origin};
use crate::wire::blocks::check_held;
use crate::wire::{ARGUMENTS_OBJECT, CALL_HEAD, CALL_INDEX, CUMULATIVE_ARGUMENTS, Fault, Pieces, Sink};

/// Pieces do not each begin with the one before by chance for this many bytes.
const SURELY_CUMULATIVE: usize = 1024;
const LONGEST_TOKEN: usize = 32;
const READ_MEMBERS: [&str; 5] = ["index", "id", "type", "function", "custom"];

#[derive(Debug, Default)]
pub struct Calls {
    slots: Vec<Slot>,
    /// The latest call that claimed each index.
    by_index: HashMap<u64, usize>,
    /// The call that the last piece belonged to.
    current: usize,
    /// A call opened while the one before was unfinished, so a piece with no index or id could belong to either.
    overlapping: bool,
}

#[derive(Debug, Default)]
struct Slot {
    call: Call,
    index: Option<u64>,
    /// Where the last piece starts in the arguments, as long as each piece has begun with the whole of the one before.
    cumulative_from: Option<usize>,
    /// Its name came again after its arguments. That was the head of another call, if more arguments follow.
    is_named_again: bool,
    value: OnceCell<Value>,
}

struct Piece<'a> {
    source: Raw<'a>,
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: Raw<'a>,
    freeform: bool,
    has_extras: bool,
}

impl Calls {
    /// Reads one item of `tool_calls`; `position` is its place in an unstreamed reply. If the piece only added to
    /// a call's arguments, returns the string that it added.
    pub fn read<'a>(
        &mut self,
        source: Raw<'a>,
        position: Option<usize>,
        pieces: &mut Pieces,
        sink: &mut Sink<'_>,
    ) -> Result<Option<Raw<'a>>, Fault> {
        let ([index, id, kind, function, custom], has_more) = source.fields_and_more(READ_MEMBERS);
        // Snowflake writes both members, and leaves the unused one blank.
        let freeform = custom.is_object() && (kind.text() == "custom" || (function.is_unset() && !custom.is_unset()));
        let ([name, arguments], has_more_inside) =
            if freeform { custom } else { function }.fields_and_more(["name", member_names(freeform).1]);
        let has_extras = has_more || has_more_inside;
        let (id, name) = (id.text(), name.text());
        let index = position.map(|position| position as u64).or(index.as_u64());
        let piece = Piece { source, index, id: &id, name: &name, arguments, freeform, has_extras };

        let continued = self.continued_by(&piece)?;
        self.current = match continued {
            Some(current) => current,
            None if id.is_empty() && name.is_empty() && piece.is_blank() && !has_more => {
                // A client would make a call with no name of it.
                sink.log.repair_once(CALL_HEAD);
                return Ok(None);
            }
            None if name.is_empty() && self.follows_second_head(&piece) => {
                let Call { id, name, .. } = &self.slots[self.current].call;
                let (id, name) = (id.clone(), name.clone());
                self.open(&Piece { id: &id, name: &name, ..piece })?
            }
            None => self.open(&piece)?,
        };
        if index != Some(self.current as u64) {
            sink.log.repair_once(CALL_INDEX);
        }
        let slot = &mut self.slots[self.current];
        match continued {
            Some(_) => slot.absorb_head(&piece, sink.log),
            None => sink.events.push(Event::CallStart { position: self.current, name: &slot.call.name }),
        }
        match arguments.escaped() {
            Some(escaped) => self.extend(pieces.text(escaped, sink.log), sink.events),
            None if arguments.is_null() => {}
            None => {
                sink.log.repair_once(ARGUMENTS_OBJECT);
                self.extend(arguments.source(), sink.events);
            }
        }
        let is_plain = continued.is_some() && id.is_empty() && name.is_empty() && !has_extras;
        Ok((is_plain && !self.slots[self.current].is_named_again).then_some(arguments))
    }

    /// Adds to the arguments of the call that the last piece belonged to.
    pub fn extend(&mut self, text: &str, events: &mut Events) {
        let Some(slot) = self.slots.get_mut(self.current).filter(|_| !text.is_empty()) else { return };
        let arguments = &mut slot.call.arguments;
        slot.cumulative_from = slot.cumulative_from.filter(|&from| text.starts_with(&arguments[from..]));
        let known = match slot.cumulative_from {
            // Only what is new counts, or a long call would pass the size limit and look like a loop.
            Some(from) if from > SURELY_CUMULATIVE && text.len() > arguments.len() - from => arguments.len() - from,
            Some(_) => {
                slot.cumulative_from = Some(arguments.len());
                0
            }
            None => 0,
        };
        arguments.push_str(&text[known..]);
        events.push(Event::CallPiece { position: self.current, text: &text[known..] });
    }

    /// Whether `piece` starts the arguments of a call whose head looked like a repeat of the one before.
    fn follows_second_head(&self, piece: &Piece<'_>) -> bool {
        let is_ready = |slot: &Slot| slot.is_named_again && slot.index == piece.index && slot.gives_way_to(piece);
        self.slots.get(self.current).is_some_and(is_ready)
    }

    /// The call that `piece` belongs to, unless it opens one.
    fn continued_by(&self, piece: &Piece<'_>) -> Result<Option<usize>, Fault> {
        let latest = match piece.index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.slots.len().checked_sub(1),
        };
        let Some(latest) = latest else { return Ok(None) };
        let is_its_call =
            |slot: &Slot| slot.call.id == piece.id && (piece.index.is_none() || slot.index == piece.index);
        let by_id = (!piece.id.is_empty()).then(|| self.slots.iter().rposition(is_its_call)).flatten();
        let position = by_id.unwrap_or(latest);
        let slot @ Slot { call, .. } = &self.slots[position];
        let has_new_id = by_id.is_none() && !piece.id.is_empty() && !call.id.is_empty();
        if piece.name.is_empty() || call.name.is_empty() {
            if piece.index.is_none() && piece.id.is_empty() && self.overlapping {
                return Err(Fault::new(
                    End::Dead,
                    "the provider sent a piece that could belong to either of two calls",
                ));
            }
            let is_another = has_new_id && piece.index.is_none() && slot.is_closed();
            return Ok((!is_another && !self.follows_second_head(piece)).then_some(position));
        }
        let opens = if call.name != piece.name {
            has_new_id || !call.arguments.is_empty()
        } else if has_new_id {
            // Where the id changes with each piece, the first arguments follow a head that had none.
            piece.is_blank() || (piece.starts_object() && (piece.index.is_none() || !call.arguments.is_empty()))
        } else {
            slot.gives_way_to(piece)
        };
        Ok((!opens).then_some(position))
    }

    fn open(&mut self, piece: &Piece<'_>) -> Result<usize, Fault> {
        check_held(self.slots.len())?;
        self.overlapping |= piece.index.is_none() && self.slots.last().is_some_and(|last| !last.is_closed());
        self.by_index.extend(piece.index.map(|index| (index, self.slots.len())));
        let call = Call {
            id: piece.id.to_owned(),
            name: piece.name.to_owned(),
            arguments: String::new(),
            freeform: piece.freeform,
            origin: Origin::Provider(piece.extras_after(Raw::NULL)),
        };
        self.slots.push(Slot { call, index: piece.index, cumulative_from: Some(0), ..Slot::default() });
        Ok(self.slots.len() - 1)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn partial(&self) -> Vec<Call> {
        self.slots.iter().map(|slot| slot.call.clone()).collect()
    }

    pub fn finish(&mut self, log: &mut Log) -> Vec<Call> {
        for Slot { call, cumulative_from, .. } in &mut self.slots {
            if let Some(from) = cumulative_from.filter(|&from| !call.freeform && is_cumulative(&call.arguments, from)) {
                log.repair_once(CUMULATIVE_ARGUMENTS);
                call.arguments.drain(..from);
            }
        }
        let mut kept: Vec<Slot> = Vec::new();
        for slot in self.slots.drain(..) {
            if !kept.iter().any(|earlier| slot.resends(earlier)) {
                kept.push(slot);
            }
        }
        kept.into_iter().map(|slot| slot.call).collect()
    }
}

/// Whether pieces that each began with the one before, and of which the last starts at `from`, were meant to. That can
/// be chance, so plain concatenation has the first word, and one token that comes again and again shows nothing.
fn is_cumulative(arguments: &str, from: usize) -> bool {
    let last = &arguments[from..];
    let is_stutter = || last.len() <= LONGEST_TOKEN && arguments.starts_with(last) && Raw::parse_object(last).is_none();
    from > 0 && Raw::parse_object(arguments).is_none() && !is_stutter()
}

impl Piece<'_> {
    fn is_blank(&self) -> bool {
        self.arguments.is_null() || self.arguments.as_str().is_some_and(|text| text.trim_ascii().is_empty())
    }

    /// The members that corrigo does not know, such as Gemini's signature, added to those of `earlier` pieces.
    fn extras_after(&self, earlier: Raw<'_>) -> String {
        let unknown = |object: Raw<'_>, known: &[&str]| {
            // Some servers repeat each member on every piece, with nothing in it.
            let says_nothing = if earlier.is_null() { Raw::is_null } else { Raw::is_blank };
            let members = object.members().filter(|(key, value)| !known.contains(&&**key) && !says_nothing(*value));
            members.fold(Object::new(), |all, (key, value)| all.with(&key, value))
        };
        let (kind, payload) = member_names(self.freeform);
        let inside = Object::merged(earlier.get(kind), unknown(self.source.get(kind), &["name", payload]));
        let inside = Some(inside).filter(|inside| !inside.is_empty());
        Object::merged(earlier, unknown(self.source, &READ_MEMBERS).with_some(kind, inside)).finish()
    }

    fn starts_object(&self) -> bool {
        self.arguments.is_object() || self.arguments.text().trim_ascii_start().starts_with('{')
    }
}

impl Slot {
    /// Whether its arguments have come to their end.
    fn is_closed(&self) -> bool {
        let arguments = &self.call.arguments;
        is_closed(arguments) || self.cumulative_from.is_some_and(|from| is_closed(&arguments[from..]))
    }

    /// Whether the arguments in `piece`, which has no id of its own, are those of a further call.
    fn gives_way_to(&self, piece: &Piece<'_>) -> bool {
        let is_placeholder = self.call.arguments == "{}" && !self.call.id.is_empty();
        piece.starts_object() && !is_placeholder && is_closed(&self.call.arguments)
    }

    /// Whether this is the `earlier` call once more, with nothing to tell them apart.
    fn resends(&self, earlier: &Self) -> bool {
        let (again, first) = (&self.call, &earlier.call);
        let has_its_id = !first.id.is_empty() && (again.id.is_empty() || again.id == first.id);
        has_its_id && self.index == earlier.index && again.name == first.name && self.value() == earlier.value()
    }

    /// Its arguments, however they are spaced.
    fn value(&self) -> &Value {
        let arguments = &self.call.arguments;
        self.value.get_or_init(|| serde_json::from_str(arguments).unwrap_or_else(|_| arguments.as_str().into()))
    }

    /// Takes in what a later piece adds to the head.
    fn absorb_head(&mut self, piece: &Piece<'_>, log: &mut Log) {
        let call = &mut self.call;
        let repeats_name = !call.arguments.is_empty() && !piece.name.is_empty() && call.name == piece.name;
        self.is_named_again = (self.is_named_again || repeats_name) && piece.is_blank();
        if !piece.id.is_empty() || !piece.name.is_empty() {
            log.repair_once(CALL_HEAD);
        }
        if call.id.is_empty() {
            call.id.push_str(piece.id);
        }
        if call.name != piece.name && call.name.len() < 1024 {
            call.name.push_str(piece.name);
        }
        if piece.has_extras {
            call.origin = Origin::Provider(piece.extras_after(call.origin.json()));
        }
    }
}

/// The member of a call that holds its name, and the member beside the name that holds its arguments.
pub fn member_names(freeform: bool) -> (&'static str, &'static str) {
    if freeform { ("custom", "input") } else { ("function", "arguments") }
}

/// Whether the brace that opens `arguments` closes at their end. What lies between may still need a repair.
fn is_closed(arguments: &str) -> bool {
    let arguments = arguments.trim_ascii();
    let first_value = || Raw::new(&format!("[{arguments}")).items().next().map(|value| value.source().len());
    arguments.ends_with('}') && first_value() == Some(arguments.len())
}
