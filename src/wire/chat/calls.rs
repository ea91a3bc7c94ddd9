//! Assembles calls from their pieces, whatever a provider does with indexes, ids and names.
//!
//! **The problem.** OpenAI sends a head, `{index: 0, id: "a", name: "ls"}`, and then pieces that
//! have only that index and more arguments. Others give every call the index 0 or none, change the
//! id with each piece, repeat the head, or repeat all the arguments so far. Two calls that are
//! joined make broken JSON, and one that is split or doubled would run twice.
//!
//! **The decision.** A piece continues the call that its id names, or else its index, or else the
//! last call, unless it shows that it is another: by a new name, or by a `{` after arguments that
//! are closed. The examples below write a piece as `index id name arguments`, with `-` for a
//! missing member.
//!
//! **The cost.** A provider that gives the same call twice on purpose, with one index and one id,
//! gets it once. A piece that could belong to either of two open calls ends the attempt.

use std::cell::OnceCell;
use std::collections::HashMap;

use serde_json::Value;

use crate::json::{Object, Raw};
use crate::record::{End, Log};
use crate::turn::{Call, Event, Events, Origin};
use crate::wire::decoder::check_held;
use crate::wire::{
    ARGUMENTS_OBJECT, CALL_HEAD, CALL_INDEX, CUMULATIVE_ARGUMENTS, Decoded, Fault, Unescaper,
};

/// Once pieces that each begin with the one before add up to this many bytes, that is no chance.
const SURELY_CUMULATIVE: usize = 1024;
/// A piece up to this size may be one token, which a looping model writes again and again.
const LONGEST_TOKEN: usize = 32;
const READ_MEMBERS: [&str; 5] = ["index", "id", "type", "function", "custom"];

/// The calls of one answer.
#[derive(Debug, Default)]
pub struct Calls {
    calls: Vec<OpenCall>,
    /// The latest call that claimed each index.
    by_index: HashMap<u64, usize>,
    /// The call that the last piece belonged to.
    current: usize,
    /// A call opened while the one before was unfinished, so a piece with no index or id could
    /// belong to either.
    overlapping: bool,
}

/// A call that more pieces may follow.
#[derive(Debug, Default)]
struct OpenCall {
    call: Call,
    index: Option<u64>,
    /// Where the last piece starts in the arguments, as long as each piece has begun with the whole
    /// of the one before.
    cumulative_from: Option<usize>,
    /// The call's name came again after its arguments. That was the head of another call, if more
    /// arguments follow.
    is_named_again: bool,
    /// The parsed arguments, once two calls have been compared.
    value: OnceCell<Value>,
}

/// One item of a delta's `tool_calls`.
struct Piece<'a> {
    source: Raw<'a>,
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: Raw<'a>,
    freeform: bool,
    /// The piece has members that corrigo does not know.
    has_extras: bool,
}

impl Calls {
    /// Reads one item of `tool_calls`; `position` is its place in an unstreamed reply. If the piece
    /// only added to a call's arguments, returns the string that it added.
    pub fn read<'a>(
        &mut self,
        source: Raw<'a>,
        position: Option<usize>,
        unescaper: &mut Unescaper,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Raw<'a>>, Fault> {
        let ([index, id, kind, function, custom], has_more) = source.fields_and_more(READ_MEMBERS);
        // Snowflake writes both members, and leaves the unused one blank.
        let freeform = custom.is_object()
            && (kind.text() == "custom" || (function.is_unset() && !custom.is_unset()));
        let ([name, arguments], has_more_inside) = if freeform { custom } else { function }
            .fields_and_more(["name", member_names(freeform).1]);
        let has_extras = has_more || has_more_inside;
        let (id, name) = (id.text(), name.text());
        let index = position.map(|position| position as u64).or(index.as_u64());
        let piece = Piece {
            source,
            index,
            id: &id,
            name: &name,
            arguments,
            freeform,
            has_extras,
        };

        let continued = self.continued_by(&piece)?;
        self.current = match continued {
            Some(current) => current,
            None if id.is_empty() && name.is_empty() && piece.is_blank() && !has_more => {
                // `1 - - ""` says nothing, and a client would make a call with no name of it.
                out.log.repair_once(CALL_HEAD);
                return Ok(None);
            }
            None if name.is_empty() && self.follows_second_head(&piece) => {
                // `0 a ls {}`, `0 a ls ""`, `0 - - {"dir"`: the second head began another call.
                let Call { id, name, .. } = &self.calls[self.current].call;
                let (id, name) = (id.clone(), name.clone());
                self.start(&Piece {
                    id: &id,
                    name: &name,
                    ..piece
                })?
            }
            None => self.start(&piece)?,
        };
        if index != Some(self.current as u64) {
            out.log.repair_once(CALL_INDEX);
        }
        let open = &mut self.calls[self.current];
        match continued {
            Some(_) => open.absorb_head(&piece, out.log),
            None => out.events.push(Event::CallStart {
                position: self.current,
                name: &open.call.name,
            }),
        }
        match arguments.escaped() {
            Some(escaped) => self.extend(unescaper.text(escaped, out.log), out.events),
            None if arguments.is_null() => {}
            // `"arguments": {"dir": "a"}`, with no quotes around the object.
            None => {
                out.log.repair_once(ARGUMENTS_OBJECT);
                self.extend(arguments.source(), out.events);
            }
        }
        let is_plain = continued.is_some() && id.is_empty() && name.is_empty() && !has_extras;
        Ok((is_plain && !self.calls[self.current].is_named_again).then_some(arguments))
    }

    /// Adds to the arguments of the call that the last piece belonged to.
    pub fn extend(&mut self, text: &str, events: &mut Events) {
        let Some(open) = self
            .calls
            .get_mut(self.current)
            .filter(|_| !text.is_empty())
        else {
            return;
        };
        let arguments = &mut open.call.arguments;
        open.cumulative_from = open
            .cumulative_from
            .filter(|&from| text.starts_with(&arguments[from..]));
        let known = match open.cumulative_from {
            // `{"a`, `{"a": 1`, `{"a": 12` and so on. Only what is new counts, or a long call would
            // pass the size limit and look like a loop.
            Some(from) if from > SURELY_CUMULATIVE && text.len() > arguments.len() - from => {
                arguments.len() - from
            }
            Some(_) => {
                open.cumulative_from = Some(arguments.len());
                0
            }
            None => 0,
        };
        arguments.push_str(&text[known..]);
        events.push(Event::CallPiece {
            position: self.current,
            text: &text[known..],
        });
    }

    /// Whether `piece` starts the arguments of a call whose head looked like a repeat of the one
    /// before.
    fn follows_second_head(&self, piece: &Piece<'_>) -> bool {
        let is_ready = |open: &OpenCall| {
            open.is_named_again && open.index == piece.index && open.gives_way_to(piece)
        };
        self.calls.get(self.current).is_some_and(is_ready)
    }

    /// The call that `piece` belongs to, unless it opens one.
    fn continued_by(&self, piece: &Piece<'_>) -> Result<Option<usize>, Fault> {
        let latest = match piece.index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.calls.len().checked_sub(1),
        };
        let Some(latest) = latest else {
            return Ok(None);
        };
        let is_its_call = |open: &OpenCall| {
            open.call.id == piece.id && (piece.index.is_none() || open.index == piece.index)
        };
        let by_id = (!piece.id.is_empty())
            .then(|| self.calls.iter().rposition(is_its_call))
            .flatten();
        let position = by_id.unwrap_or(latest);
        let open @ OpenCall { call, .. } = &self.calls[position];
        let has_new_id = by_id.is_none() && !piece.id.is_empty() && !call.id.is_empty();
        if piece.name.is_empty() || call.name.is_empty() {
            // `- a ls {"x"`, `- b cat {"y"`, `- - - : 1}`: either call could go on so.
            if piece.index.is_none() && piece.id.is_empty() && self.overlapping {
                return Err(Fault::new(
                    End::Dead,
                    "the provider sent a piece that could belong to either of two calls",
                ));
            }
            // `- a ls {}`, `- b - ""`: a new id after closed arguments, whose name comes later.
            let is_another = has_new_id && piece.index.is_none() && open.is_closed();
            return Ok((!is_another && !self.follows_second_head(piece)).then_some(position));
        }
        let opens = if call.name != piece.name {
            // `0 a ls {}`, `0 - cat ""` are two calls. `0 a read_ ""`, `0 - file ""` is one name.
            has_new_id || !call.arguments.is_empty()
        } else if has_new_id {
            // `0 a ls {}`, `0 b ls {}` are two calls. In `0 a ls ""`, `0 b ls {"dir"`,
            // `0 c ls : 1}` the id changes with each piece, and the first arguments follow a head
            // that had none.
            piece.is_blank()
                || (piece.starts_object() && (piece.index.is_none() || !call.arguments.is_empty()))
        } else {
            // `0 - ls {"dir": 1}`, `0 - ls {"dir": 2}` are two calls. `0 a ls {"dir"`,
            // `0 a ls : 1}` is one, with its head repeated.
            open.gives_way_to(piece)
        };
        Ok((!opens).then_some(position))
    }

    fn start(&mut self, piece: &Piece<'_>) -> Result<usize, Fault> {
        check_held(self.calls.len())?;
        self.overlapping |=
            piece.index.is_none() && self.calls.last().is_some_and(|last| !last.is_closed());
        self.by_index
            .extend(piece.index.map(|index| (index, self.calls.len())));
        let call = Call {
            id: piece.id.to_owned(),
            name: piece.name.to_owned(),
            arguments: String::new(),
            freeform: piece.freeform,
            origin: Origin::Provider(piece.extras_after(Raw::NULL)),
        };
        self.calls.push(OpenCall {
            call,
            index: piece.index,
            cumulative_from: Some(0),
            ..OpenCall::default()
        });
        Ok(self.calls.len() - 1)
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The calls as far as they have come.
    pub fn partial(&self) -> Vec<Call> {
        self.calls.iter().map(|open| open.call.clone()).collect()
    }

    /// The whole calls, each once.
    pub fn finish(&mut self, log: &mut Log) -> Vec<Call> {
        for OpenCall {
            call,
            cumulative_from,
            ..
        } in &mut self.calls
        {
            if let Some(from) = cumulative_from
                .filter(|&from| !call.freeform && is_cumulative(&call.arguments, from))
            {
                log.repair_once(CUMULATIVE_ARGUMENTS);
                call.arguments.drain(..from);
            }
        }
        let mut kept: Vec<OpenCall> = Vec::new();
        for open in self.calls.drain(..) {
            if !kept.iter().any(|earlier| open.resends(earlier)) {
                kept.push(open);
            }
        }
        kept.into_iter().map(|open| open.call).collect()
    }
}

/// Whether pieces that each began with the one before, and of which the last starts at `from`, were
/// meant to. So it is with `{"a"`, `{"a": 1}`. But `{`, `{`, `{` is a model that stutters, and
/// pieces that parse when they are joined were meant to be joined.
fn is_cumulative(arguments: &str, from: usize) -> bool {
    let last = &arguments[from..];
    let is_stutter = || {
        last.len() <= LONGEST_TOKEN
            && arguments.starts_with(last)
            && Raw::parse_object(last).is_none()
    };
    from > 0 && Raw::parse_object(arguments).is_none() && !is_stutter()
}

impl Piece<'_> {
    fn is_blank(&self) -> bool {
        self.arguments.is_null()
            || self
                .arguments
                .as_str()
                .is_some_and(|text| text.trim_ascii().is_empty())
    }

    /// The members that corrigo does not know, such as Gemini's signature, added to those of
    /// `earlier` pieces.
    fn extras_after(&self, earlier: Raw<'_>) -> String {
        let unknown = |object: Raw<'_>, known: &[&str]| {
            // Some servers repeat each member on every piece, with nothing in it.
            let says_nothing = if earlier.is_null() {
                Raw::is_null
            } else {
                Raw::is_blank
            };
            Object::from_iter(
                object
                    .members()
                    .filter(|(key, value)| !known.contains(&&**key) && !says_nothing(*value)),
            )
        };
        let (kind, payload) = member_names(self.freeform);
        let inside = Object::merged(
            earlier.get(kind),
            unknown(self.source.get(kind), &["name", payload]),
        );
        let inside = Some(inside).filter(|inside| !inside.is_empty());
        Object::merged(
            earlier,
            unknown(self.source, &READ_MEMBERS).with_some(kind, inside),
        )
        .finish()
    }

    fn starts_object(&self) -> bool {
        self.arguments.is_object() || self.arguments.text().trim_ascii_start().starts_with('{')
    }
}

impl OpenCall {
    /// Whether the call's arguments have come to their end.
    fn is_closed(&self) -> bool {
        let arguments = &self.call.arguments;
        is_closed(arguments)
            || self
                .cumulative_from
                .is_some_and(|from| is_closed(&arguments[from..]))
    }

    /// Whether the arguments in `piece`, which has no id of its own, are those of a further call.
    fn gives_way_to(&self, piece: &Piece<'_>) -> bool {
        // In `0 a ls {}`, `0 - - {"dir": 1}`, the head's `{}` only stands in for what follows.
        let is_placeholder = self.call.arguments == "{}" && !self.call.id.is_empty();
        piece.starts_object() && !is_placeholder && is_closed(&self.call.arguments)
    }

    /// Whether this is the `earlier` call once more, with nothing to tell them apart:
    /// `0 a ls {"x":1}` in pieces, and then `0 a ls {"x": 1}` whole in the last chunk.
    fn resends(&self, earlier: &Self) -> bool {
        let (again, first) = (&self.call, &earlier.call);
        let has_its_id = !first.id.is_empty() && (again.id.is_empty() || again.id == first.id);
        has_its_id
            && self.index == earlier.index
            && again.name == first.name
            && self.value() == earlier.value()
    }

    /// The call's arguments, however they are spaced.
    fn value(&self) -> &Value {
        let arguments = &self.call.arguments;
        self.value.get_or_init(|| {
            serde_json::from_str(arguments).unwrap_or_else(|_| arguments.as_str().into())
        })
    }

    /// Takes in what a later piece adds to the head: a late id, more of the name, or unknown
    /// members.
    fn absorb_head(&mut self, piece: &Piece<'_>, log: &mut Log) {
        let call = &mut self.call;
        let repeats_name =
            !call.arguments.is_empty() && !piece.name.is_empty() && call.name == piece.name;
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

/// The member of a call that holds its name, and the member beside the name that holds its
/// arguments.
pub fn member_names(freeform: bool) -> (&'static str, &'static str) {
    if freeform {
        ("custom", "input")
    } else {
        ("function", "arguments")
    }
}

/// Whether the brace that opens `arguments` closes at their end. What lies between may still need a
/// repair.
fn is_closed(arguments: &str) -> bool {
    let arguments = arguments.trim_ascii();
    let first_value = || {
        Raw::new(&format!("[{arguments}"))
            .items()
            .next()
            .map(|value| value.source().len())
    };
    arguments.ends_with('}') && first_value() == Some(arguments.len())
}
