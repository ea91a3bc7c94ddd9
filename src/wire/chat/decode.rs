//! Chunks and whole completions to events.

use super::calls::Calls;
use super::details::{Details, are_signed};
use super::encode::{ChatEncoder, Head};
use crate::event::{Api, Call, Channel, Ending, Event, Finish, Usage};
use crate::json::{Object, Raw, array};
use crate::record::{End, Log};
use crate::request::Request;
use crate::wire::sse::{self, Frame};
use crate::wire::{CONTENT_PARTS, Decoder, Encoder, Envelope, FINISH_REASON, Fault, Pattern, Pieces, Sink};

/// The members of a delta or message that become text and calls.
pub const READ_MEMBERS: [&str; 5] = ["role", "content", "reasoning_content", "reasoning", "tool_calls"];

#[derive(Debug)]
pub struct ChatDecoder {
    bridged: bool,
    /// The first chunk that has a choice. Azure's filter results come before it, with an empty envelope.
    first: String,
    reasoning_key: Option<&'static str>,
    /// Where the text of the last frame went.
    channel: Channel,
    pieces: Pieces,
    calls: Calls,
    /// A client of this API gets them as they come, so only a bridge keeps the unsigned fragments too.
    details: Details,
    finish: Option<Finish>,
    /// Some relays put a finish reason on every chunk, and then it does not mean that the end is near.
    text_follows_finish: bool,
    /// No text has come since the last finish reason.
    is_finish_last: bool,
    /// The chunk with the finish reason, or the whole reply.
    finishing: String,
    /// The last chunk that came after it, or that had usage.
    trailing: String,
    usage: Option<Usage>,
    role_read: bool,
    role_forwarded: bool,
    done: bool,
}

impl ChatDecoder {
    pub fn new(bridged: bool) -> Self {
        Self {
            bridged,
            first: String::new(),
            reasoning_key: None,
            channel: Channel::Content,
            pieces: Pieces::default(),
            calls: Calls::default(),
            details: Details::default(),
            finish: None,
            text_follows_finish: false,
            is_finish_last: false,
            finishing: String::new(),
            trailing: String::new(),
            usage: None,
            role_read: false,
            role_forwarded: false,
            done: false,
        }
    }

    /// Reads a chunk or a whole completion. `part` names the member of a choice that holds the turn.
    fn read<'a>(&mut self, value: Raw<'a>, part: &str, sink: &mut Sink<'_>) -> Result<Option<Pattern<'a>>, Fault> {
        let keys = ["usage", "error", "object", "obfuscation", "x_groq"];
        let ([usage, error, object, padding, groq], choice) =
            value.fields_and_parts(keys, "choices", ["index", part, "finish_reason", "logprobs"], |choices| {
                choices.map(|(_, fields)| fields).find(|[index, ..]| index.as_u64().unwrap_or(0) == 0)
            });
        let is_wrapped_error = value.items().next().is_some_and(|first| !first.get("error").is_blank());
        if !error.is_blank() || object.text() == "error" || is_wrapped_error {
            return Err(Fault::from_provider(Api::Chat, None, value.source()));
        }
        let usage = read_usage(usage).or_else(|| read_usage(groq.get("usage")));
        self.usage = usage.or(self.usage);

        let Some([_, delta, finish, logprobs]) = choice else {
            if usage.is_some() || self.finish.is_some() {
                self.keep_trailing(value, usage);
            } else {
                sink.events.push(Event::Foreign(value.source()));
            }
            return Ok(None);
        };
        if self.first.is_empty() && delta.is_object() {
            value.source().clone_into(&mut self.first);
        }
        let (known, has_unknown) = delta.fields_and_more(READ_MEMBERS);
        let text = self.read_delta(known, part == "message", sink)?;
        let is_foreign = has_unknown || !logprobs.is_blank();
        if is_foreign {
            self.pass_unknown(delta, logprobs, sink);
        }
        match finish.as_str().filter(|reason| !reason.is_empty()) {
            Some(reason) => {
                // Nothing that follows can show that a cut turn was whole.
                let finish = read_finish(&reason)?;
                match &self.finish {
                    None | Some(Finish::Stop | Finish::Calls) => self.finish = Some(finish),
                    Some(cut) if *cut != finish => sink.log.repair_once(FINISH_REASON),
                    Some(_) => {}
                }
                self.is_finish_last = true;
                value.source().clone_into(&mut self.finishing);
                self.trailing.clear();
            }
            None if usage.is_some() => self.keep_trailing(value, usage),
            None if !is_foreign => return Ok(text.map(|text| Pattern { text, padding, number: Raw::NULL })),
            None => {}
        }
        Ok(None)
    }

    fn keep_trailing(&mut self, chunk: Raw<'_>, usage: Option<Usage>) {
        if usage.is_some() || self.usage.is_none() {
            chunk.source().clone_into(&mut self.trailing);
        }
    }

    /// If the delta holds one piece of text and no more, returns that string.
    fn read_delta<'a>(
        &mut self,
        delta: [Raw<'a>; 5],
        whole: bool,
        sink: &mut Sink<'_>,
    ) -> Result<Option<Raw<'a>>, Fault> {
        let [role, content, reasoning_content, reasoning, calls] = delta;
        self.role_read |= !role.is_blank();
        let (mut count, mut only) = (0, None);
        // Some providers send the same reasoning under both names.
        let names = [("reasoning_content", reasoning_content), ("reasoning", reasoning)];
        let mut thoughts = names.into_iter().filter(|(_, text)| text.escaped().is_some_and(|text| !text.is_empty()));
        if let Some((key, text)) = thoughts.next() {
            self.reasoning_key.get_or_insert(key);
            self.text(Channel::Reasoning, text, sink);
            (count, only) = (1 + thoughts.count(), Some(text));
        }
        if content.is_array() && !content.is_blank() {
            self.read_parts(content, sink);
            count += 2;
        } else if !content.is_blank() {
            self.text(Channel::Content, content, sink);
            (count, only) = (count + 1, Some(content));
        }
        for (position, piece) in calls.items().enumerate() {
            self.channel = Channel::Arguments;
            self.text_follows_finish |= std::mem::take(&mut self.is_finish_last);
            only = self.calls.read(piece, whole.then_some(position), &mut self.pieces, sink)?;
            count += 1;
        }
        Ok(only.filter(|_| count == 1))
    }

    /// Mistral's list of `text` and `thinking` parts. A list with any other part is none of corrigo's business.
    fn read_parts(&mut self, parts: Raw<'_>, sink: &mut Sink<'_>) {
        if !parts.items().all(|part| matches!(&*part.get("type").text(), "text" | "thinking")) && !self.bridged {
            sink.events.push(Event::Barrier);
            return foreign_choice(Object::new().with("content", parts), Raw::NULL, sink);
        }
        sink.log.repair_once(CONTENT_PARTS);
        for part in parts.items() {
            let [text, thinking] = part.fields(["text", "thinking"]);
            super::text_parts(thinking).for_each(|thought| self.text(Channel::Reasoning, thought, sink));
            self.text(Channel::Content, text, sink);
        }
    }

    fn text(&mut self, channel: Channel, string: Raw<'_>, sink: &mut Sink<'_>) {
        self.channel = channel;
        self.more(string.escaped().unwrap_or_default(), None, sink);
    }

    /// Passes on what else the delta holds.
    fn pass_unknown(&mut self, delta: Raw<'_>, logprobs: Raw<'_>, sink: &mut Sink<'_>) {
        let mut unknown = Object::new();
        for (key, value) in delta.members().filter(|(key, value)| !READ_MEMBERS.contains(&&**key) && !value.is_blank())
        {
            match &*key {
                "refusal" if self.bridged => self.text(Channel::Content, value, sink),
                "refusal" | "function_call" | "audio" | "images" | "annotations" => sink.events.push(Event::Barrier),
                "reasoning_details" if are_signed(value) => {
                    self.details.extend(value);
                    sink.events.push(Event::Signed);
                }
                "reasoning_details" if self.bridged => self.details.extend(value),
                _ => {}
            }
            unknown = unknown.with(&key, value);
        }
        foreign_choice(unknown, logprobs, sink);
    }

    fn head(&self) -> Head<'_> {
        Head { first: Raw::new(&self.first), reasoning_key: self.reasoning_key, role_sent: self.role_forwarded }
    }
}

/// A foreign event is a chunk, of which the encoder replaces the envelope; or a comment.
fn foreign_choice(delta: Object, logprobs: Raw<'_>, sink: &mut Sink<'_>) {
    let choice =
        Object::new().with("index", 0).with("delta", delta).with("logprobs", logprobs).with("finish_reason", Raw::NULL);
    sink.events.push(Event::Foreign(&Object::new().with("choices", array([choice])).to_string()));
}

fn read_finish(reason: &str) -> Result<Finish, Fault> {
    Ok(match reason {
        "stop" => Finish::Stop,
        "tool_calls" => Finish::Calls,
        "length" | "model_length" => Finish::Length,
        "content_filter" => Finish::Filtered,
        "error" | "insufficient_system_resource" => {
            return Err(Fault::new(
                End::Dead,
                format_args!("the provider ended the turn with the reason \"{reason}\""),
            ));
        }
        other => Finish::Other(other.to_owned()),
    })
}

fn read_usage(usage: Raw<'_>) -> Option<Usage> {
    read_usage_under(
        usage,
        ["prompt_tokens", "completion_tokens", "prompt_tokens_details", "completion_tokens_details"],
    )
}

/// Reads `usage`, whose input, output and the details of each have these `keys`.
pub fn read_usage_under(usage: Raw<'_>, keys: [&str; 4]) -> Option<Usage> {
    let [input, output, input_details, output_details] = usage.fields(keys);
    Some(Usage {
        output: output.as_u64()?,
        input: input.as_u64().unwrap_or(0),
        cached: input_details.get("cached_tokens").as_u64().unwrap_or(0),
        reasoning: output_details.get("reasoning_tokens").as_u64().unwrap_or(0),
    })
}

impl Decoder for ChatDecoder {
    fn frame<'f>(&mut self, frame: &'f Frame<'_>, sink: &mut Sink<'_>) -> Result<Option<Pattern<'f>>, Fault> {
        if let Some(error) = frame.error.or(frame.data.as_deref().filter(|_| frame.event == Some("error"))) {
            return Err(Fault::from_provider(Api::Chat, None, error));
        }
        match &frame.data {
            _ if frame.is_done() => self.done = true,
            Some(data) => return self.read(Fault::check_event(data)?, "delta", sink),
            None if frame.raw.starts_with(':') => sink.events.push(Event::Foreign(frame.raw)),
            None => {}
        }
        Ok(None)
    }

    #[inline]
    fn more(&mut self, escaped: &str, _: Option<u64>, sink: &mut Sink<'_>) {
        let text = self.pieces.text(escaped, sink.log);
        self.text_follows_finish |= !text.is_empty() && std::mem::take(&mut self.is_finish_last);
        match self.channel {
            Channel::Arguments => self.calls.extend(text, sink.events),
            channel => sink.events.text(channel, text),
        }
    }

    fn whole(&mut self, body: Raw<'_>, sink: &mut Sink<'_>) -> Result<(), Fault> {
        self.read(body, "message", sink)?;
        self.done = true;
        self.trailing.clear();
        if self.finish.is_none() {
            body.source().clone_into(&mut self.finishing);
        }
        // Some providers report a failure as a success, in a shape of their own.
        if self.first.is_empty() {
            return Err(Fault::from_provider(Api::Chat, None, body.source()));
        }
        Ok(())
    }

    #[inline]
    fn is_holding(&self) -> bool {
        let is_ending = self.done || (self.finish.is_some() && !self.text_follows_finish);
        is_ending || !self.calls.is_empty() || self.pieces.is_holding()
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn end(&mut self, log: &mut Log) -> Result<Ending, Fault> {
        if !self.done && !self.is_finish_last {
            return Err(Fault::unfinished());
        }
        let calls = self.calls.finish(log);
        // Where every chunk has a finish reason, only `[DONE]` shows that the last one was meant.
        let finish_given = self.finish.is_some() && (self.done || !self.text_follows_finish);
        if !finish_given && calls.iter().any(|call| !call.freeform && !Raw::is_valid(&call.arguments)) {
            return Err(Fault::unfinished());
        }
        if self.finish.is_none() {
            log.repair_once(FINISH_REASON);
        }
        let finish = self.finish.clone().unwrap_or(if calls.is_empty() { Finish::Stop } else { Finish::Calls });
        let source =
            vec![std::mem::take(&mut self.finishing), std::mem::take(&mut self.trailing), self.details.signed()];
        Ok(Ending { calls, finish, finish_given, usage: self.usage, source })
    }

    fn partial_calls(&self) -> Vec<Call> {
        self.calls.partial()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn envelope(&self) -> Envelope {
        let [model, created] = Raw::new(&self.first).fields(["model", "created"]);
        Envelope { id: String::new(), model: model.text().into_owned(), created: created.as_u64().unwrap_or(0) }
    }

    #[inline]
    fn mark_forwarded(&mut self) {
        self.role_forwarded = self.role_read;
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        let choice = r#"[{"index":0,"delta":{},"finish_reason":null}]"#;
        sse::write(None, self.head().envelope(&Envelope::default(), true).with("choices", choice), out);
    }

    fn opening(&self) -> &str {
        &self.first
    }

    fn encoder(&self, request: &Request, fallback: Envelope) -> Box<dyn Encoder> {
        Box::new(ChatEncoder::new(&self.head(), request, &fallback))
    }
}
