//! corrigo's events to those of Messages, or to one whole message.
//!
//! A block opens with its first text, and closes only when another opens, so text that a stage held
//! back still lands in the block that it came from.

use super::block::{Block, BlockWriter, Field, take_apart};
use super::keep_alive;
use crate::basics::{Channel, Usage};
use crate::json::{Object, Raw, array, typed};
use crate::policy::Cleared;
use crate::record::End;
use crate::turn::{Call, Ending, Event, Finish, Request};
use crate::wire::encoder::{HeldPart, in_order};
use crate::wire::mark::MARK;
use crate::wire::{Encoder, Fault, OpenBlock, Position, Start, finish, sse};

#[derive(Debug)]
pub struct MessagesEncoder {
    /// The message, less its content.
    message: String,
    is_started: bool,
    blocks: BlockWriter,
    open: Option<OpenBlock>,
    /// The open reasoning is corrigo's own work.
    needs_mark: bool,
    /// The kind of the provider's latest block, until the provider stops that block.
    upstream_block: Option<OpenBlock>,
    /// The heads of the provider's blocks that have no text yet.
    next_text: Option<String>,
    next_thinking: Option<String>,
    /// White space that cannot make a block by itself, and its channel.
    blank: (Channel, String),
    /// The keep-alives since the last that was more than a `ping`.
    pings: u64,
}

impl MessagesEncoder {
    pub fn new(request: &Request, start: &Start<'_>) -> Self {
        let (message, at, fallback) = (start.opening, start.forwarded.position, &start.envelope);
        let made = || {
            let message = Object::new()
                .with_text("id", &format!("msg_{}", fallback.id))
                .with_text("type", "message");
            message
                .with_text("role", "assistant")
                .with_text("model", &fallback.model)
                .finish()
        };
        Self {
            message: if message.is_object() {
                message.to_string()
            } else {
                made()
            },
            is_started: at.is_started,
            blocks: BlockWriter {
                count: at.next,
                whole: (!request.stream).then(Vec::new),
            },
            open: at.open,
            needs_mark: false,
            upstream_block: at.open.filter(|open| *open != OpenBlock::Call),
            next_text: None,
            next_thinking: None,
            blank: (Channel::Content, String::new()),
            pings: 0,
        }
    }

    fn start_message(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.is_started, true) && self.blocks.whole.is_none() {
            let source = Raw::new(&self.message);
            let usage = Some(source.get("usage")).filter(|usage| usage.is_object());
            let message = Object::from_members(source, &["stop_reason", "stop_sequence", "usage"])
                .with_members(
                    Raw::new(r#"{"content":[],"stop_reason":null,"stop_sequence":null}"#),
                    &[],
                )
                .with(
                    "usage",
                    usage.map_or(r#"{"input_tokens":0,"output_tokens":0}"#, Raw::source),
                );
            sse::write(
                Some("message_start"),
                typed("message_start").with("message", message),
                out,
            );
        }
    }

    fn text(&mut self, channel: Channel, text: &str, out: &mut Vec<u8>) {
        let field = if channel == Channel::Reasoning {
            Field::Thinking
        } else {
            Field::Text
        };
        if !self.continues(channel) {
            if self.blank.0 != channel {
                self.blank = (channel, String::new());
            }
            self.blank.1.push_str(text);
            if !text.trim_start().is_empty() {
                self.open_for(channel, out);
            }
            return;
        }
        self.blocks.extend(field, text, out);
    }

    /// Whether more text of `channel` belongs to the open block.
    fn continues(&self, channel: Channel) -> bool {
        match channel {
            Channel::Reasoning => {
                self.open == Some(OpenBlock::Thinking { is_signed: false })
                    && self.next_thinking.is_none()
            }
            _ => self.open == Some(OpenBlock::Text) && self.next_text.is_none(),
        }
    }

    /// Opens a block for `channel`, with the text that waited for it.
    fn open_for(&mut self, channel: Channel, out: &mut Vec<u8>) {
        self.close(out);
        let (open, field, head, made) = if channel == Channel::Reasoning {
            let made = r#"{"type":"thinking","thinking":"","signature":""}"#;
            (
                OpenBlock::Thinking { is_signed: false },
                Field::Thinking,
                self.next_thinking.take(),
                made,
            )
        } else {
            (
                OpenBlock::Text,
                Field::Text,
                self.next_text.take(),
                r#"{"type":"text","text":""}"#,
            )
        };
        (self.open, self.needs_mark) = (Some(open), head.is_none());
        self.blocks
            .start(head.unwrap_or_else(|| made.to_owned()), out);
        let waiting = std::mem::take(&mut self.blank.1);
        if self.blank.0 == channel && !waiting.is_empty() {
            self.blocks.extend(field, &waiting, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        let Some(open) = self.open.take() else { return };
        if open == (OpenBlock::Thinking { is_signed: false }) && self.needs_mark {
            self.blocks.extend(Field::Signature, MARK, out);
        }
        self.blocks.stop(out);
    }

    /// Writes one of the provider's own events, under the index that its block has for the client.
    fn foreign(&mut self, event: Raw<'_>, out: &mut Vec<u8>) {
        let [kind, block, delta] = event.fields(["type", "content_block", "delta"]);
        match &*kind.text() {
            "content_block_start" => {
                let [kind, citations] = block.fields(["type", "citations"]);
                self.upstream_block = Some(match &*kind.text() {
                    "text" if citations.is_blank() => {
                        self.next_text = Some(take_apart(block).0);
                        OpenBlock::Text
                    }
                    "thinking" => {
                        self.next_thinking = Some(take_apart(block).0);
                        OpenBlock::Thinking { is_signed: false }
                    }
                    _ => {
                        self.close(out);
                        self.blocks.start_with(block, out);
                        *self.open.insert(OpenBlock::Other)
                    }
                });
            }
            "content_block_delta" => {
                let is_signature = delta.get("type").text() == "signature_delta";
                let is_in_place = match self.upstream_block {
                    // The reasoning that this delta signs came in a text block too, and has been
                    // given its own.
                    Some(OpenBlock::Text) if is_signature && self.continues(Channel::Reasoning) => {
                        true
                    }
                    None | Some(OpenBlock::Text) if is_signature => return,
                    // The start of a later attempt's first text block is dropped along with its
                    // reasoning.
                    None | Some(OpenBlock::Text) => self.continues(Channel::Content),
                    Some(OpenBlock::Thinking { .. }) => {
                        matches!(self.open, Some(OpenBlock::Thinking { .. }))
                            && self.next_thinking.is_none()
                    }
                    Some(OpenBlock::Other | OpenBlock::Call) => true,
                };
                if !is_in_place {
                    let is_text = self
                        .upstream_block
                        .is_none_or(|open| open == OpenBlock::Text);
                    self.open_for(
                        if is_text {
                            Channel::Content
                        } else {
                            Channel::Reasoning
                        },
                        out,
                    );
                }
                if let Some(OpenBlock::Thinking { is_signed }) = &mut self.open {
                    *is_signed |= is_signature;
                }
                self.blocks.pass(event, out);
            }
            "content_block_stop" => {
                self.upstream_block = None;
                if matches!(
                    self.open,
                    Some(OpenBlock::Other | OpenBlock::Thinking { is_signed: true })
                ) {
                    self.close(out);
                }
            }
            "message_start" => {}
            other if self.blocks.whole.is_none() => sse::write(Some(other), event, out),
            _ => {}
        }
    }

    fn call(&mut self, call: &Call, out: &mut Vec<u8>) {
        let head = typed("tool_use")
            .with_text("id", &call.id)
            .with_text("name", &call.name);
        // An unstreamed message with `{}` in place of broken arguments would hold a call that
        // nobody made.
        let head = match Raw::parse(&call.arguments) {
            _ if self.blocks.whole.is_none() || call.arguments.trim().is_empty() => {
                head.with("input", "{}")
            }
            Ok(value) => head.with("input", value),
            Err(_) => head.with_text("input", &call.arguments),
        };
        self.blocks.start(
            head.with_members(call.origin.json(), &["type", "id", "name"])
                .finish(),
            out,
        );
        if self.blocks.whole.is_none() && !call.arguments.trim().is_empty() {
            self.blocks.extend(Field::Input, &call.arguments, out);
        }
    }
}

/// The stop reason and its companions, which are the provider's `delta` as long as that is still
/// true.
fn stop_members(ending: &Ending, delta: Raw<'_>) -> Object {
    if delta
        .get("stop_reason")
        .as_str()
        .is_some_and(|reason| finish::read(&reason).as_ref() == Ok(&ending.finish))
    {
        return Object::from_members(delta, &[]);
    }
    let reason = match ending.finish {
        Finish::Length => "max_tokens",
        Finish::Filtered => "refusal",
        _ if ending.calls.is_empty() => "end_turn",
        _ => "tool_use",
    };
    let members = Object::new()
        .with_text("stop_reason", reason)
        .with("stop_sequence", Raw::NULL);
    members.with_members(delta, &["stop_reason", "stop_sequence"])
}

fn usage_object(usage: Usage) -> String {
    Object::new()
        .with(
            "input_tokens",
            usage
                .input
                .saturating_sub(usage.cached)
                .saturating_sub(usage.cache_written),
        )
        .with("cache_creation_input_tokens", usage.cache_written)
        .with("cache_read_input_tokens", usage.cached)
        .with("output_tokens", usage.output)
        .finish()
}

impl Encoder for MessagesEncoder {
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        match event {
            Event::Text(channel, text) => {
                self.start_message(out);
                self.text(channel, text, out);
            }
            Event::Foreign(foreign) => {
                let event = Raw::new(foreign.json);
                if !self.is_started && event.get("type").text() == "message_start" {
                    self.message = event.get("message").to_string();
                }
                self.start_message(out);
                self.foreign(event, out);
            }
            _ => {}
        }
    }

    fn restart(&mut self, out: &mut Vec<u8>) {
        self.needs_mark |= matches!(self.upstream_block.take(), Some(OpenBlock::Thinking { .. }));
        if self.open != Some(OpenBlock::Text) {
            self.close(out);
        }
        (self.next_text, self.next_thinking) = (None, None);
        self.blank.1.clear();
    }

    fn open_call(&mut self, head: &Call, out: &mut Vec<u8>) {
        self.start_message(out);
        self.close(out);
        self.call(head, out);
        self.open = Some(OpenBlock::Call);
    }

    fn extend_call(&mut self, text: &str, out: &mut Vec<u8>) {
        self.blocks.extend(Field::Input, text, out);
    }

    fn close_call(&mut self, _: &Call, _: bool, out: &mut Vec<u8>) {
        self.close(out);
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        if keep_alive::is_event_due(self.pings) {
            self.start_message(out);
        }
        let at = Position {
            is_started: self.is_started,
            next: self.blocks.count,
            open: self.open,
            ..Position::default()
        };
        keep_alive::write(at, &mut self.pings, out);
    }

    fn end(&mut self, ending: &Cleared, out: &mut Vec<u8>) {
        let closing = &ending.closing;
        let [finishing, usage, stop] =
            [&closing.finishing, &closing.usage, &closing.trailing].map(|json| Raw::new(json));
        self.start_message(out);
        self.close(out);
        for held in in_order(ending) {
            match held {
                HeldPart::Call(call) => self.call(call, out),
                HeldPart::Block(block) => self.blocks.start_with(block, out),
            }
            self.blocks.stop(out);
        }
        let usage = match usage.get("output_tokens").is_null() {
            true => usage_object(ending.usage.unwrap_or_default()),
            false => usage.to_string(),
        };
        let delta = stop_members(ending, finishing.get("delta")).finish();
        let extras = |object: Object| {
            object
                .with("usage", &usage)
                .with_members(finishing, &["type", "delta", "usage"])
        };
        let Some(blocks) = &self.blocks.whole else {
            sse::write(
                Some("message_delta"),
                extras(typed("message_delta").with("delta", delta)),
                out,
            );
            sse::write(
                Some("message_stop"),
                typed("message_stop").with_members(stop, &["type"]),
                out,
            );
            return;
        };
        let content = Object::new().with("content", array(blocks.iter().map(Block::whole)));
        let message = Object::merged(
            Raw::new(&self.message),
            extras(content.with_members(Raw::new(&delta), &[])),
        );
        out.extend_from_slice(message.finish().as_bytes());
    }

    fn fail(&mut self, fault: &Fault, out: &mut Vec<u8>) {
        // Claude Code asks again after any error, unless a block has ended. A call must never end.
        if fault.end == End::Cancelled && self.open != Some(OpenBlock::Call) {
            self.start_message(out);
            if self.open.is_none() {
                self.open_for(Channel::Content, out);
            }
            self.close(out);
        }
        sse::write(Some("error"), super::error(fault, true), out);
    }
}
