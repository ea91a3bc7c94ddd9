//! Events to chunks, or to one whole completion.

use std::fmt::Display;
use std::io::Write;

use super::calls::member_names;
use super::decode::READ_MEMBERS;
use crate::basics::Channel;
use crate::json::{Object, Raw, array, quote_into, with_room};
use crate::policy::Cleared;
use crate::quirks::{self, Quirk};
use crate::turn::{Call, Event, Origin, Request, Transcript};
use crate::wire::{Encoder, Envelope, Fault, Forwarded, Start, sse};

/// What every chunk repeats: the members of the provider's `first` one, or else of `fallback`.
fn envelope(first: Raw<'_>, fallback: &Envelope, stream: bool) -> Object {
    let envelope = if first.is_object() {
        Object::from_members(first, &["object", "choices", "usage", "obfuscation"])
    } else {
        // SDKs keep the first id that they see, so until the answer has one, a keep-alive has none.
        let id = if fallback.id.is_empty() {
            String::new()
        } else {
            format!("chatcmpl-{}", fallback.id)
        };
        Object::new()
            .with_text("id", &id)
            .with("created", fallback.created)
            .with_text("model", &fallback.model)
    };
    envelope.with_text(
        "object",
        if stream {
            "chat.completion.chunk"
        } else {
            "chat.completion"
        },
    )
}

/// Writes a chunk that says nothing, like the provider's `opening` one.
pub fn keep_alive(opening: &str, forwarded: &mut Forwarded, out: &mut Vec<u8>) {
    // Until some of this answer has gone out, another attempt with another id may yet replace it.
    let first = if forwarded.position.has_id {
        Raw::new(opening)
    } else {
        Raw::NULL
    };
    let choices = r#"[{"index":0,"delta":{},"finish_reason":null}]"#;
    sse::write(
        None,
        envelope(first, &Envelope::default(), true).with("choices", choices),
        out,
    );
}

#[derive(Debug)]
pub struct ChatEncoder {
    envelope: String,
    /// A chunk up to its delta's first member.
    chunk_start: String,
    reasoning_key: &'static str,
    role_sent: bool,
    /// The client asked for log probabilities. Any others are those that corrigo asked for.
    keeps_logprobs: bool,
    /// The provider will want a signature with each call that comes back to it.
    signs_calls: bool,
    /// This attempt's reasoning is being dropped, and with it the encrypted details that its calls
    /// need.
    owes_details: bool,
    /// The text so far, where the client wants one whole completion.
    whole: Option<Transcript>,
}

impl ChatEncoder {
    pub fn new(request: &Request, start: &Start<'_>) -> Self {
        let envelope = envelope(start.opening, &start.envelope, request.stream).finish();
        let open_envelope = envelope
            .strip_suffix('}')
            .unwrap_or_default()
            .replace(['\n', '\r'], " ");
        Self {
            chunk_start: format!(r#"data: {open_envelope},"choices":[{{"index":0,"delta":{{"#),
            envelope,
            reasoning_key: start.read.reasoning_member.unwrap_or("reasoning_content"),
            role_sent: start.forwarded.position.is_started,
            signs_calls: quirks::has(&request.model, Quirk::SignsCalls),
            keeps_logprobs: request.logprobs,
            owes_details: false,
            whole: (!request.stream).then(Transcript::default),
        }
    }

    /// Writes a chunk whose delta has the members that `members` appends.
    fn delta(&self, out: &mut Vec<u8>, members: impl FnOnce(&mut Vec<u8>)) {
        out.extend_from_slice(self.chunk_start.as_bytes());
        members(out);
        out.extend_from_slice(b"},\"finish_reason\":null}]}\n\n");
    }

    fn send_role(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.role_sent, true) {
            self.delta(out, |out| {
                out.extend_from_slice(br#""role":"assistant","content":"""#)
            });
        }
    }

    /// Writes a chunk with one `call`. A call may be megabytes long, so it is copied once and not
    /// into each object around it.
    fn send_call(&self, call: &str, details: &[Raw<'_>], out: &mut Vec<u8>) {
        out.reserve(with_room(call.len() + 4 * self.chunk_start.len()));
        self.delta(out, |out| {
            let start = out.len();
            // A write to memory cannot fail.
            if !details.is_empty() {
                let _ = write!(out, r#""reasoning_details":{},"#, array(details));
            }
            let _ = write!(out, r#""tool_calls":[{call}]"#);
            sse::onto_one_line(&mut out[start..]);
        });
    }

    /// The envelope that the client knows, `choices`, and whatever else the provider's `source`
    /// holds.
    fn chunk(&self, choices: impl Display, source: Raw<'_>) -> Object {
        let extras = Object::from_members(source, &["id", "object", "created", "model", "choices"]);
        Object::merged(Raw::new(&self.envelope), extras).with("choices", choices)
    }

    /// A call with the unknown members that it came with.
    fn call(&self, call: &Call, index: Option<usize>) -> Object {
        let ((kind, payload), source) = (member_names(call.freeform), call.origin.json());
        let head = Object::new()
            .with_some("index", index)
            .with_text("id", &call.id)
            .with_text("type", kind);
        let inside = |inside: Object| {
            let inside = inside
                .with_text("name", &call.name)
                .with_text(payload, &call.arguments);
            inside.with_members(source.get(kind), &["name", payload])
        };
        let stand_in =
            (self.signs_calls && call.origin == Origin::Text).then_some(quirks::GEMINI_STAND_IN);
        head.with_object(kind, inside)
            .with_members(source, &[kind])
            .with_some("extra_content", stand_in)
    }

    /// The message of a whole completion, with the unknown members of the provider's `source`.
    fn message(&self, text: &Transcript, calls: &[Call], source: Raw<'_>) -> Object {
        let is_silent = text.content.is_empty() && !calls.is_empty();
        let message = Object::from_members(source, &READ_MEMBERS).with_text("role", "assistant");
        let message = if is_silent {
            message.with("content", Raw::NULL)
        } else {
            message.with_text("content", &text.content)
        };
        message
            .with_text_if_any(self.reasoning_key, &text.reasoning)
            .with_some(
                "tool_calls",
                (!calls.is_empty()).then(|| array(calls.iter().map(|call| self.call(call, None)))),
            )
    }
}

impl Encoder for ChatEncoder {
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        match (event, &mut self.whole) {
            (_, Some(whole)) => whole.push(event),
            (Event::Text(channel, text), None) => {
                self.send_role(out);
                self.delta(out, |out| {
                    quote_into(
                        if channel == Channel::Reasoning {
                            self.reasoning_key
                        } else {
                            "content"
                        },
                        out,
                    );
                    out.push(b':');
                    quote_into(text, out);
                });
            }
            (Event::Foreign(foreign), None) => {
                self.send_role(out);
                let chunk = Raw::new(foreign.json);
                sse::write(
                    None,
                    self.chunk(array(chunk.get("choices").items()), chunk),
                    out,
                );
            }
            (Event::Signed, None) => self.owes_details = false,
            _ => {}
        }
    }

    fn restart(&mut self, _: &mut Vec<u8>) {
        self.owes_details = true;
    }

    fn open_call(&mut self, head: &Call, out: &mut Vec<u8>) {
        self.send_role(out);
        self.send_call(&self.call(head, Some(0)).finish(), &[], out);
    }

    fn extend_call(&mut self, text: &str, out: &mut Vec<u8>) {
        self.delta(out, |out| {
            out.extend_from_slice(br#""tool_calls":[{"index":0,"function":{"arguments":"#);
            quote_into(text, out);
            out.extend_from_slice(b"}}]");
        });
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.delta(out, |_| {});
    }

    fn end(&mut self, ending: &Cleared, out: &mut Vec<u8>) {
        let closing = &ending.closing;
        let [finishing, trailing, details] = [
            &closing.finishing,
            &closing.trailing,
            &closing.reasoning_details,
        ]
        .map(|json| Raw::new(json));
        let source = finishing.get("choices").items().next().unwrap_or(Raw::NULL);

        // In a stream, the log probabilities of the last chunk have gone out as a foreign event.
        let dropped = [
            "index",
            "delta",
            "message",
            "finish_reason",
            if self.whole.is_some() && self.keeps_logprobs {
                ""
            } else {
                "logprobs"
            },
        ];
        let choice = Object::from_members(source, &dropped)
            .with("index", 0)
            .with_text("finish_reason", ending.finish.word());
        if let Some(text) = &self.whole {
            let choices = array([choice.with(
                "message",
                self.message(text, &ending.calls, source.get("message")),
            )]);
            let completion = self.chunk(
                choices,
                if trailing.is_object() {
                    trailing
                } else {
                    finishing
                },
            );
            out.extend_from_slice(completion.finish().as_bytes());
            return;
        }
        self.send_role(out);
        let owed: Vec<_> = details
            .items()
            .filter(|detail| self.owes_details && !detail.get("data").is_blank())
            .collect();
        for (index, call) in ending
            .calls
            .iter()
            .enumerate()
            .skip(closing.has_sent_first_call.into())
        {
            self.send_call(
                &self.call(call, Some(index)).finish(),
                if index == 0 { &owed } else { &[] },
                out,
            );
        }
        sse::write(
            None,
            self.chunk(array([choice.with("delta", Object::new())]), finishing),
            out,
        );
        if trailing.is_object() {
            sse::write(None, self.chunk("[]", trailing), out);
        }
        sse::write(None, "[DONE]", out);
    }

    fn fail(&mut self, fault: &Fault, out: &mut Vec<u8>) {
        sse::write(None, super::PROTOCOL.error_body(fault), out);
    }
}
