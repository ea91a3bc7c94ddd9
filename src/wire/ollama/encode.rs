//! corrigo's events to the lines of Ollama's answer, or to one whole reply.

use super::decode::READ_MEMBERS;
use super::write::with_call;
use crate::basics::Channel;
use crate::json::{Object, Raw, quote, quote_into};
use crate::policy::Cleared;
use crate::turn::{Call, Event, Finish, Request, Transcript};
use crate::wire::sse::onto_one_line;
use crate::wire::{Encoder, Envelope, Fault, Start};

#[derive(Debug)]
pub struct OllamaEncoder {
    /// What every line repeats: the model and the time.
    envelope: String,
    /// A line up to the value of its `content`.
    line_start: String,
    /// The text so far, where the client wants one whole reply.
    whole: Option<Transcript>,
    /// The client asked for log probabilities, and no line but the last brings them.
    ends_with_logprobs: bool,
}

/// Writes a line that says nothing, with the envelope of the provider's `opening`.
pub fn keep_alive(opening: &str, out: &mut Vec<u8>) {
    OllamaEncoder::with_envelope(Raw::new(opening), &Envelope::default()).keep_alive(out);
}

/// The time `seconds` after 1970 as RFC 3339 writes it. Clients in Go reject any other
/// `created_at`.
pub fn timestamp(seconds: u64) -> String {
    const LAST_SECOND_OF_9999: u64 = 253_402_300_799;
    // A provider that counts milliseconds would be far past that.
    let seconds = if seconds > LAST_SECOND_OF_9999 {
        0
    } else {
        seconds
    };
    let (mut year, mut month, mut day) = (1970_u64, 1, seconds / 86_400);
    loop {
        let is_leap =
            year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let days = [
            31,
            28 + u64::from(is_leap),
            31,
            30,
            31,
            30,
            31,
            31,
            30,
            31,
            30,
            31,
        ][month - 1];
        if day < days {
            break;
        }
        (year, month, day) = (year + u64::from(month == 12), month % 12 + 1, day - days);
    }
    let [hour, minute, second] = [seconds / 3600 % 24, seconds / 60 % 60, seconds % 60];
    format!(
        "{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z",
        day + 1
    )
}

impl OllamaEncoder {
    pub fn new(request: &Request, start: &Start<'_>) -> Self {
        let whole = (!request.stream).then(Transcript::default);
        Self {
            whole,
            ends_with_logprobs: request.logprobs && !request.stream,
            ..Self::with_envelope(start.opening, &start.envelope)
        }
    }

    /// An encoder of lines that are named like the provider's `opening`, or else by `fallback`.
    fn with_envelope(opening: Raw<'_>, fallback: &Envelope) -> Self {
        let made = Object::new()
            .with_text("model", &fallback.model)
            .with_text("created_at", &timestamp(fallback.created));
        let envelope = Object::merged(Raw::new(&made.finish()), opening)
            .finish()
            .replace(['\n', '\r'], " ");
        let open_envelope = envelope.strip_suffix('}').unwrap_or_default();
        let line_start = format!(r#"{open_envelope},"message":{{"role":"assistant","content":"#);
        Self {
            envelope,
            line_start,
            whole: None,
            ends_with_logprobs: false,
        }
    }

    /// Writes a line whose message has `text`, `calls`, and the unknown members of the message in
    /// `rest`. The other members of `rest` follow the message.
    fn write_line(&self, text: &Transcript, calls: &[Call], rest: Object, out: &mut Vec<u8>) {
        let rest = rest.finish();
        let rest = Raw::new(&rest);
        let line =
            Object::from_members(Raw::new(&self.envelope), &[]).with_object("message", |message| {
                let mut message = message
                    .with_text("role", "assistant")
                    .with_text("content", &text.content)
                    .with_text_if_any("thinking", &text.reasoning);
                if !calls.is_empty() {
                    message = message.with_list(
                        "tool_calls",
                        calls.iter().enumerate(),
                        |list, (index, call)| {
                            list.push_object(|object| with_indexed_call(object, index, call));
                        },
                    );
                }
                message.with_members(rest.get("message"), &READ_MEMBERS)
            });
        let line = line.with_members(
            rest,
            &[
                "model",
                "created_at",
                "remote_model",
                "remote_host",
                "message",
            ],
        );
        let start = out.len();
        out.extend_from_slice(line.finish().as_bytes());
        // Ollama's Go client reads even an unstreamed reply line by line.
        onto_one_line(&mut out[start..]);
        if self.whole.is_none() {
            out.push(b'\n');
        }
    }
}

fn with_indexed_call(object: Object, index: usize, call: &Call) -> Object {
    let arguments = match Raw::parse_object(&call.arguments) {
        _ if call.arguments.trim().is_empty() => "{}".to_owned(),
        Some(object) => object.to_string(),
        // Only a server that poses as Ollama sends broken arguments, and they go out as they came.
        None => quote(&call.arguments),
    };
    let source = call.origin.json();
    let function = Object::from_members(source.get("function"), &[]).with("index", index);
    let source = Object::merged(source, Object::new().with("function", function)).finish();
    with_call(object, &call.id, &call.name, &arguments, Raw::new(&source))
}

impl Encoder for OllamaEncoder {
    fn event(&mut self, event: Event<'_>, out: &mut Vec<u8>) {
        match (event, &mut self.whole) {
            (_, Some(whole)) => whole.push(event),
            (Event::Text(channel, text), None) => {
                out.extend_from_slice(self.line_start.as_bytes());
                if channel == Channel::Reasoning {
                    out.extend_from_slice(br#""","thinking":"#);
                }
                quote_into(text, out);
                out.extend_from_slice(b"},\"done\":false}\n");
            }
            (Event::Foreign(foreign), None) => {
                let rest = Object::from_members(Raw::new(foreign.json), &[]).with("done", false);
                self.write_line(&Transcript::default(), &[], rest, out);
            }
            _ => {}
        }
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.event(Event::Text(Channel::Content, ""), out);
    }

    fn end(&mut self, ending: &Cleared, out: &mut Vec<u8>) {
        let reason = match &ending.finish {
            Finish::Calls => "stop",
            finish => finish.word(),
        };
        let changes = Object::new()
            .with("done", true)
            .with_text("done_reason", reason)
            .with_some("prompt_eval_count", ending.usage.map(|usage| usage.input))
            .with_some(
                "prompt_eval_cached_count",
                ending
                    .usage
                    .map(|usage| usage.cached)
                    .filter(|cached| *cached > 0),
            )
            .with_some("eval_count", ending.usage.map(|usage| usage.output));
        let dropped = [if self.ends_with_logprobs {
            ""
        } else {
            "logprobs"
        }];
        let last_line =
            Object::from_members(Raw::new(&ending.closing.finishing), &dropped).finish();
        let rest = Object::merged(Raw::new(&last_line), changes);
        if let Some(text) = &self.whole {
            return self.write_line(text, &ending.calls, rest, out);
        }
        // Some clients read nothing but the counts from the last line.
        if !ending.calls.is_empty() {
            self.write_line(
                &Transcript::default(),
                &ending.calls,
                Object::new().with("done", false),
                out,
            );
        }
        self.write_line(&Transcript::default(), &[], rest, out);
    }

    fn fail(&mut self, fault: &Fault, out: &mut Vec<u8>) {
        out.extend_from_slice(super::error_body(fault).as_bytes());
        out.push(b'\n');
    }
}
