//! The events of Messages, and whole messages, to corrigo's events.
//!
//! Whatever is neither text nor a call goes on as a foreign event, in the provider's own JSON.

use super::block::{Block, Field};
use crate::basics::{Api, Channel, Usage};
use crate::json::{Object, Raw, typed};
use crate::record::Log;
use crate::turn::{Call, Closing, Ending, Event, Finish, HeldItem, Origin};
use crate::wire::decoder::{check_error, check_held, read_frame};
use crate::wire::mark::is_mark;
use crate::wire::sse::Frame;
use crate::wire::{
    CONTENT_PARTS, Decoded, Decoder, Fault, OpenBlock, Pattern, Position, Unescaper, finish,
};

#[derive(Debug, Default)]
pub struct MessagesDecoder {
    /// The message of `message_start`, or the whole reply less its content.
    message: String,
    read: Position,
    /// The open block has shown nothing but white space.
    is_blank: bool,
    /// The open block has citations.
    is_cited: bool,
    /// The last event stopped a block of text. The stop waits for the next event: if that starts a
    /// call, keep-alives need an open block.
    is_stop_last: bool,
    ran_hosted_tool: bool,
    /// Some block has shown more of the answer than white space.
    has_answered: bool,
    /// The first call and all blocks after it but plain text.
    held: Vec<HeldBlock>,
    /// Where the text of the last delta went: to this held block or else to the stages, and to
    /// which field.
    destination: (Option<usize>, Field),
    unescaper: Unescaper,
    finish: Option<Finish>,
    /// The `message_delta` with the stop reason.
    finishing: String,
    /// All token counts so far.
    usage: String,
    /// The `message_stop`.
    stop: Option<String>,
}

/// A block that waits for the end of the turn.
#[derive(Debug)]
struct HeldBlock {
    index: u64,
    is_call: bool,
    block: Block,
}

impl MessagesDecoder {
    fn start_message(&mut self, message: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault> {
        self.message = Object::from_members(message, &["content"]).finish();
        self.read.is_started = true;
        self.add_usage(message.get("usage"));
        out.events.push(Event::foreign(
            &typed("message_start")
                .with("message", &self.message)
                .finish(),
        ));
        let [content, reason] = message.fields(["content", "stop_reason"]);
        for block in content.items() {
            self.start_block(self.read.next, block, out)?;
            self.stop_block(self.read.next - 1, out);
        }
        // A call by the provider's code runner comes whole in `message_start`, and no
        // `message_delta` follows.
        if !content.is_blank() {
            finish::take_in(reason, &mut self.finish, out.log)?;
        }
        Ok(())
    }

    fn start_block(
        &mut self,
        index: u64,
        block: Raw<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<(), Fault> {
        let [kind, text, thinking, signature, citations] =
            block.fields(["type", "text", "thinking", "signature", "citations"]);
        let kind = kind.text();
        let is_text = kind == "text" && citations.is_blank();
        (self.read.next, self.is_stop_last) = (index.saturating_add(1), false);
        self.ran_hosted_tool |= kind.ends_with("_tool_use") || kind.ends_with("_tool_result");
        if kind == "tool_use" || !(is_text || self.held.is_empty()) {
            check_held(self.held.len())?;
            if kind == "tool_use" {
                out.events.push(Event::CallStart {
                    position: self.held.len(),
                    name: &block.get("name").text(),
                });
            }
            self.held.push(HeldBlock {
                index,
                is_call: kind == "tool_use",
                block: Block::new(block.to_string()),
            });
            if kind == "redacted_thinking" || is_signature(signature) {
                out.events.push(Event::Signed);
            }
            return Ok(());
        }
        let open = match &*kind {
            _ if is_text => OpenBlock::Text,
            "thinking" => OpenBlock::Thinking { is_signed: false },
            _ => OpenBlock::Other,
        };
        (self.read.open, self.is_blank, self.is_cited) =
            (Some(open), open != OpenBlock::Other, false);
        let is_redacted = kind == "redacted_thinking";
        // Text that a stage still holds must not slip into a cited block, or past one that may be
        // signed.
        if (open == OpenBlock::Other && !is_redacted)
            || (self.has_answered && (!is_text || citations.is_array()))
        {
            out.events.push(if kind == "text" {
                Event::TextPinned
            } else {
                Event::OtherBlock
            });
        }
        if is_redacted {
            out.events.push(Event::Signed);
        }
        out.events.push(Event::foreign(
            &typed("content_block_start")
                .with("content_block", block)
                .finish(),
        ));
        if open != OpenBlock::Other {
            self.destination = (
                None,
                if is_text {
                    Field::Text
                } else {
                    Field::Thinking
                },
            );
            self.more(
                if is_text { text } else { thinking }
                    .escaped()
                    .unwrap_or_default(),
                None,
                out,
            );
            if !signature.is_blank() {
                let delta = typed("signature_delta").with("signature", signature);
                self.sign(
                    signature,
                    &typed("content_block_delta").with("delta", delta).finish(),
                    out,
                );
            }
        }
        Ok(())
    }

    /// Reads a `delta` of the block `index`, from the event `source`. If the delta is only more
    /// text, returns its string.
    fn delta<'a>(
        &mut self,
        index: u64,
        delta: Raw<'a>,
        source: &str,
        out: &mut Decoded<'_>,
    ) -> Option<Raw<'a>> {
        let field = Field::of_delta(&delta.get("type").text());
        let string = field.map_or(Raw::NULL, |field| delta.get(field.key()));
        let held = self.held.iter().rposition(|held| held.index == index);
        match (field, held, self.read.open) {
            (Some(field @ (Field::Text | Field::Thinking | Field::Input)), Some(_), _)
            | (
                Some(field @ (Field::Text | Field::Thinking)),
                None,
                None | Some(OpenBlock::Text | OpenBlock::Thinking { .. }),
            ) => {
                // Some gateways send thinking into a text block, or the reverse. SDKs drop it
                // there.
                let is_in_last = held.is_none()
                    && index.saturating_add(1) == self.read.next
                    && !string.is_blank();
                if is_in_last
                    && self
                        .read
                        .open
                        .is_some_and(|open| (open == OpenBlock::Text) != (field == Field::Text))
                {
                    out.log.repair_once(CONTENT_PARTS);
                }
                self.destination = (held, field);
                self.more(string.escaped()?, None, out);
                return Some(string);
            }
            (_, Some(held), _) => {
                self.held[held].block.apply(delta);
                if field == Some(Field::Signature) && is_signature(string) {
                    out.events.push(Event::Signed);
                }
            }
            (Some(Field::Signature), None, _) if string.is_blank() => {}
            (Some(Field::Signature), None, _) => self.sign(string, source, out),
            (_, None, open) => {
                if open == Some(OpenBlock::Text) {
                    self.is_cited = true;
                    out.events.push(Event::TextPinned);
                }
                out.events.push(Event::foreign(source));
            }
        }
        None
    }

    /// Passes on the event `source`, which gives the open reasoning its `signature`.
    fn sign(&mut self, signature: Raw<'_>, source: &str, out: &mut Decoded<'_>) {
        (self.read.open, self.is_blank) = (Some(OpenBlock::Thinking { is_signed: true }), false);
        if is_signature(signature) {
            out.events.push(Event::Signed);
        }
        out.events.push(Event::foreign(source));
    }

    fn stop_block(&mut self, index: u64, out: &mut Decoded<'_>) {
        let is_held = self.held.iter().rev().any(|held| held.index == index);
        if let Some(open) = self.read.open.take_if(|_| !is_held) {
            self.is_stop_last = matches!(
                open,
                OpenBlock::Text | OpenBlock::Thinking { is_signed: false }
            );
            if self.is_cited {
                out.events.push(Event::TextPinned);
            }
            out.events
                .push(Event::foreign(r#"{"type":"content_block_stop"}"#));
        }
    }

    /// Takes in more token counts. A later count replaces an earlier one, unless it is `null`.
    fn add_usage(&mut self, usage: Raw<'_>) {
        let earlier = Raw::new(&self.usage);
        let kept = earlier
            .members()
            .filter(|(key, _)| usage.get(key).is_null());
        let given = usage
            .members()
            .filter(|(key, value)| !value.is_null() || earlier.members().all(|old| old.0 != *key));
        self.usage = Object::from_iter(kept.chain(given)).finish();
    }

    fn calls(&self) -> impl Iterator<Item = Call> {
        self.held
            .iter()
            .filter(|held| held.is_call)
            .map(|HeldBlock { block, .. }| {
                let head = Raw::new(&block.head);
                let [id, name, input] = head.fields(["id", "name", "input"]);
                let arguments = if block.input.is_empty() {
                    input.arguments_or("").into_owned()
                } else {
                    block.input.clone()
                };
                let origin = Origin::Provider(Object::from_members(head, &["input"]).finish());
                Call {
                    id: id.text().into_owned(),
                    name: name.text().into_owned(),
                    arguments,
                    freeform: false,
                    origin,
                }
            })
    }
}

fn is_signature(signature: Raw<'_>) -> bool {
    !signature.is_blank() && !is_mark(signature)
}

impl Decoder for MessagesDecoder {
    fn frame<'f>(
        &mut self,
        frame: &'f Frame<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'f>>, Fault> {
        let Some(event) = read_frame(Api::Messages, frame)? else {
            return Ok(None);
        };
        let [kind, index, delta, payload] =
            event.fields(["type", "index", "delta", "content_block"]);
        check_error(Api::Messages, kind, event)?;
        let latest = index.as_u64().unwrap_or(self.read.next.saturating_sub(1));
        match kind.as_str().as_deref().or(frame.event).unwrap_or_default() {
            "content_block_delta" => {
                return Ok(self
                    .delta(latest, delta, event.source(), out)
                    .map(Pattern::of));
            }
            "content_block_start" => {
                self.start_block(index.as_u64().unwrap_or(self.read.next), payload, out)?
            }
            "content_block_stop" => self.stop_block(latest, out),
            "message_start" if self.read.is_started => return Err(Fault::unfinished()),
            "message_start" => self.start_message(event.get("message"), out)?,
            "message_delta" => {
                self.add_usage(event.get("usage"));
                let reason = delta.get("stop_reason");
                finish::take_in(reason, &mut self.finish, out.log)?;
                if !reason.is_blank() || self.finish.is_none() {
                    event.source().clone_into(&mut self.finishing);
                }
            }
            "message_stop" => self.stop = Some(event.to_string()),
            "ping" => {}
            _ => out.events.push(Event::foreign(event.source())),
        }
        Ok(None)
    }

    fn more(&mut self, escaped: &str, _: Option<u64>, out: &mut Decoded<'_>) {
        let text = self.unescaper.text(escaped, out.log);
        self.is_stop_last = false;
        let channel = match self.destination {
            (Some(held), field) => {
                self.held[held].block.extend(field.key(), text);
                return out.events.push(Event::CallPiece {
                    position: held,
                    text,
                });
            }
            (None, Field::Thinking) => Channel::Reasoning,
            (None, _) => Channel::Content,
        };
        if self.is_blank && !text.trim_start().is_empty() {
            (self.is_blank, self.has_answered) =
                (false, self.has_answered || channel == Channel::Content);
        }
        out.events.text(channel, text);
    }

    fn whole(&mut self, body: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault> {
        let [content, reason] = body.fields(["content", "stop_reason"]);
        if !content.is_array() {
            return Err(Fault::from_provider(Api::Messages, None, body.source()));
        }
        self.start_message(body, out)?;
        finish::take_in(reason, &mut self.finish, out.log)?;
        let delta = Object::from_iter(body.members().filter(|(key, _)| key.starts_with("stop_")));
        (self.finishing, self.stop) = (
            Object::new().with("delta", delta).finish(),
            Some(String::new()),
        );
        Ok(())
    }

    fn is_holding(&self) -> bool {
        self.is_blank
            || self.is_stop_last
            || !self.held.is_empty()
            || !self.finishing.is_empty()
            || self.is_done()
            || self.unescaper.is_holding()
    }

    fn is_done(&self) -> bool {
        self.stop.is_some()
    }

    fn end(&mut self, log: &mut Log) -> Result<Ending, Fault> {
        let stop = self.stop.clone().ok_or_else(Fault::unfinished)?;
        let calls: Vec<_> = self.calls().collect();
        let finish_given = self.finish.is_some();
        let finish = finish::settle(self.finish.clone(), finish_given, &calls, log)?;
        let item = |held: &HeldBlock| {
            if held.is_call {
                HeldItem::Call
            } else {
                HeldItem::Block(held.block.whole())
            }
        };
        let closing = Closing {
            finishing: std::mem::take(&mut self.finishing),
            trailing: stop,
            usage: self.usage.clone(),
            held: self.held.iter().map(item).collect(),
            ..Closing::default()
        };
        Ok(Ending {
            calls,
            finish,
            finish_given,
            ran_hosted_tool: self.ran_hosted_tool,
            usage: self.usage(),
            closing,
        })
    }

    fn partial_calls(&self) -> Vec<Call> {
        self.calls().collect()
    }

    fn usage(&self) -> Option<Usage> {
        let keys = [
            "cost",
            "output_tokens",
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
        ];
        let [cost, counts @ ..] = Raw::new(&self.usage).fields(keys);
        let (cost, [output, input @ ..]) =
            (crate::wire::usage::read_cost(cost), counts.map(Raw::as_u64));
        let total = input
            .iter()
            .flatten()
            .fold(0, |total, count| count.saturating_add(total));
        let [_, cached, cache_written] = input.map(|count| count.unwrap_or(0));
        Some(Usage {
            input: total,
            output: output?,
            cached,
            cache_written,
            cost,
            ..Usage::default()
        })
    }

    fn opening(&self) -> &str {
        &self.message
    }

    fn position(&self) -> Position {
        self.read
    }
}
