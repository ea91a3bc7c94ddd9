//! Chunks and whole completions to events.

use super::calls::Calls;
use super::details::{Details, are_signed};
use crate::basics::{Api, Channel, Usage};
use crate::json::{Object, Raw, array, quote};
use crate::quirks::REASONING_MEMBERS;
use crate::record::{End, Log};
use crate::turn::{Call, Closing, Ending, Event, Finish};
use crate::wire::decoder::read_frame;
use crate::wire::sse::Frame;
use crate::wire::{
    CONTENT_PARTS, Decoded, Decoder, FINISH_REASON, Fault, Pattern, Position, Unescaper, finish,
    usage,
};

/// The members of a delta or message that become text and calls.
pub const READ_MEMBERS: [&str; 5] = [
    "role",
    "content",
    "reasoning_content",
    "reasoning",
    "tool_calls",
];
/// The members of a chunk's choice that are read, that repeat the unrepaired text, or that are
/// padding.
const CHOICE_MEMBERS: [&str; 6] = [
    "index",
    "delta",
    "finish_reason",
    "logprobs",
    "text",
    "obfuscation",
];
/// Citations are collected for a bridge up to this size: some thousands of them.
const MOST_CITATION_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct ChatDecoder {
    bridged: bool,
    /// The first chunk that has a choice. Azure's filter results come before it, with an empty
    /// envelope.
    first: String,
    reasoning_key: Option<&'static str>,
    /// Where the text of the last frame went.
    channel: Channel,
    unescaper: Unescaper,
    calls: Calls,
    /// A client of this API gets reasoning details as they come, so only a bridge keeps the
    /// unsigned fragments too.
    details: Details,
    /// The `annotations` so far with commas between them, if the client speaks another API.
    annotations: String,
    /// The unknown members of the last choice that had any. Azure repeats the same ones in every
    /// chunk.
    choice_extras: String,
    /// The turn has a `function_call`, the older form of a call, which passes as it came.
    has_legacy_call: bool,
    ran_hosted_tool: bool,
    finish: Option<Finish>,
    /// Some relays put a finish reason on every chunk, so that a reason does not mean that the end
    /// is near.
    text_follows_finish: bool,
    /// No text has come since the last finish reason.
    is_finish_last: bool,
    /// The last chunk had usage and no choice, which a provider sends only after the whole turn.
    is_usage_last: bool,
    /// The chunk with the finish reason, or the whole reply.
    finishing: String,
    /// The last chunk with usage, unless a finish reason came later.
    trailing: String,
    usage: Option<Usage>,
    /// A chunk has named the role.
    role_read: bool,
    /// `[DONE]` has come.
    done: bool,
}

impl ChatDecoder {
    pub fn new(bridged: bool) -> Self {
        Self {
            bridged,
            ..Self::default()
        }
    }

    /// Reads a chunk or a whole completion. `part` names the member of a choice that holds the
    /// turn.
    fn read<'a>(
        &mut self,
        value: Raw<'a>,
        part: &str,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'a>>, Fault> {
        let keys = ["usage", "error", "object", "obfuscation", "x_groq"];
        let choice_keys = ["index", part, "finish_reason", "logprobs", "error"];
        let ([usage, error, object, padding, groq], choice) =
            value.fields_and_parts(keys, "choices", choice_keys, |mut choices| {
                Iterator::find(&mut choices, |(_, [index, ..])| {
                    index.as_u64().unwrap_or(0) == 0
                })
            });
        let counts = usage::read(usage).or_else(|| usage::read(groq.get("usage")));
        self.usage = counts.or(self.usage);
        let is_wrapped_error = value
            .items()
            .next()
            .is_some_and(|first| !first.get("error").is_unset());
        if !error.is_unset() || object.text() == "error" || is_wrapped_error {
            return Err(Fault::from_provider(Api::Chat, None, value.source()));
        }

        self.is_usage_last = choice.is_none() && counts.is_some() && !self.first.is_empty();
        let Some((choice, [_, delta, reason, logprobs, error])) = choice else {
            // SDKs read usage from the last chunk alone, so after a repair that one goes last.
            match counts {
                Some(_) => value.source().clone_into(&mut self.trailing),
                None => out.events.push(Event::foreign(value.source())),
            }
            return Ok(None);
        };
        let reason = reason.text();
        let finish = read_finish(&reason, error).map_err(|fault| fault.with_usage(usage))?;
        if self.first.is_empty() && delta.is_object() {
            value.source().clone_into(&mut self.first);
        }
        let (known, has_unknown) = delta.fields_and_more(READ_MEMBERS);
        let text = self.read_delta(known, part == "message", out)?;
        let is_foreign = has_unknown || !logprobs.is_blank();
        if is_foreign {
            self.pass_unknown(delta, logprobs, out);
        }
        if let Some(finish) = finish {
            self.note_finish(finish, &reason, value, out.log);
            return Ok(None);
        }
        if part == "delta" && !self.bridged {
            self.pass_choice_extras(choice, out);
        }
        if counts.is_some() {
            value.source().clone_into(&mut self.trailing);
        }
        Ok(text
            .filter(|_| !is_foreign && counts.is_none())
            .map(|text| Pattern {
                padding,
                ..Pattern::of(text)
            }))
    }

    /// Takes in the `chunk` whose finish reason is `reason`, which stands for `finish`.
    fn note_finish(&mut self, finish: Finish, reason: &str, chunk: Raw<'_>, log: &mut Log) {
        finish::record(reason, log);
        let is_legacy = finish == Finish::Calls && self.has_legacy_call && self.calls.is_empty();
        let finish = if is_legacy {
            Finish::Other(reason.to_owned())
        } else {
            finish
        };
        // Nothing that follows can show that a cut turn was whole.
        match &self.finish {
            None | Some(Finish::Stop | Finish::Calls) => self.finish = Some(finish),
            Some(cut) if *cut != finish => log.repair_once(FINISH_REASON),
            Some(_) => {}
        }
        self.is_finish_last = true;
        chunk.source().clone_into(&mut self.finishing);
        self.trailing.clear();
    }

    /// If the delta holds one piece of text and no more, returns that string.
    fn read_delta<'a>(
        &mut self,
        delta: [Raw<'a>; 5],
        whole: bool,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Raw<'a>>, Fault> {
        let [role, content, reasoning_content, reasoning, calls] = delta;
        self.role_read |= !role.is_blank();
        let (mut count, mut only) = (0, None);
        // Some providers send the same reasoning under both names.
        let names = REASONING_MEMBERS
            .into_iter()
            .zip([reasoning_content, reasoning]);
        let mut thoughts =
            names.filter(|(_, text)| text.escaped().is_some_and(|text| !text.is_empty()));
        if let Some((key, text)) = thoughts.next() {
            self.reasoning_key.get_or_insert(key);
            self.text(Channel::Reasoning, text, out);
            (count, only) = (1 + thoughts.count(), Some(text));
        }
        match content.escaped() {
            _ if content.is_blank() => {}
            Some(_) => {
                self.text(Channel::Content, content, out);
                (count, only) = (count + 1, Some(content));
            }
            None => {
                self.read_structured(content, out);
                count += 2;
            }
        }
        for (position, piece) in calls.items().enumerate() {
            self.channel = Channel::Arguments;
            self.text_follows_finish |= std::mem::take(&mut self.is_finish_last);
            only = self
                .calls
                .read(piece, whole.then_some(position), &mut self.unescaper, out)?;
            count += 1;
        }
        Ok(only.filter(|_| count == 1))
    }

    /// Reads content that is no string. Cloudflare sends text that happens to be JSON as that
    /// value: `{"a": 1}`, `42`.
    fn read_structured(&mut self, content: Raw<'_>, out: &mut Decoded<'_>) {
        if content.is_array()
            && content
                .items()
                .all(|part| part.get("type").escaped().is_some())
        {
            return self.read_parts(content, out);
        }
        out.log.repair_once(CONTENT_PARTS);
        self.text(Channel::Content, Raw::new(&quote(content.source())), out);
    }

    /// Reads Mistral's list of `text` and `thinking` parts. A list with any other part passes as it
    /// came.
    fn read_parts(&mut self, parts: Raw<'_>, out: &mut Decoded<'_>) {
        if !parts
            .items()
            .all(|part| matches!(&*part.get("type").text(), "text" | "thinking"))
            && !self.bridged
        {
            out.events.push(Event::TextPinned);
            return foreign_choice(
                Object::new().with("content", parts),
                Raw::NULL,
                Raw::NULL,
                out,
            );
        }
        out.log.repair_once(CONTENT_PARTS);
        for part in parts.items() {
            let [text, thinking] = part.fields(["text", "thinking"]);
            let thoughts =
                std::iter::once(thinking).chain(thinking.items().map(|part| part.get("text")));
            thoughts.for_each(|thought| self.text(Channel::Reasoning, thought, out));
            self.text(Channel::Content, text, out);
        }
    }

    fn text(&mut self, channel: Channel, string: Raw<'_>, out: &mut Decoded<'_>) {
        self.channel = channel;
        self.more(string.escaped().unwrap_or_default(), None, out);
    }

    /// Passes on what else the delta holds.
    fn pass_unknown(&mut self, delta: Raw<'_>, logprobs: Raw<'_>, out: &mut Decoded<'_>) {
        let mut unknown = Object::new();
        for (key, value) in delta
            .members()
            .filter(|(key, value)| !READ_MEMBERS.contains(&&**key) && !value.is_blank())
        {
            match &*key {
                _ if value.is_unset() => {}
                "refusal" if self.bridged => self.text(Channel::Content, value, out),
                "refusal" | "audio" | "images" => out.events.push(Event::TextPinned),
                "function_call" => {
                    self.has_legacy_call = true;
                    out.events.push(Event::TextPinned);
                }
                "annotations" => {
                    self.keep_annotations(value);
                    out.events.push(Event::TextPinned);
                }
                "executed_tools" => self.ran_hosted_tool = true,
                "reasoning_details" if are_signed(value) => {
                    self.details.extend(value);
                    out.events.push(Event::Signed);
                }
                "reasoning_details" if self.bridged => self.details.extend(value),
                _ => {}
            }
            unknown = unknown.with(&key, value);
        }
        foreign_choice(unknown, logprobs, Raw::NULL, out);
    }

    /// Passes on what else a chunk's `choice` holds, unless the chunk before said the same.
    fn pass_choice_extras(&mut self, choice: Raw<'_>, out: &mut Decoded<'_>) {
        let extras = choice
            .members()
            .filter(|(key, value)| !CHOICE_MEMBERS.contains(&&**key) && !value.is_blank());
        let extras = Object::from_iter(extras);
        if let Some(extras) = (!extras.is_empty())
            .then(|| extras.finish())
            .filter(|new| *new != self.choice_extras)
        {
            foreign_choice(Object::new(), Raw::NULL, Raw::new(&extras), out);
            self.choice_extras = extras;
        }
    }

    fn keep_annotations(&mut self, annotations: Raw<'_>) {
        for annotation in annotations.items() {
            if self.bridged && self.annotations.len() < MOST_CITATION_BYTES {
                self.annotations.extend([
                    if self.annotations.is_empty() { "" } else { "," },
                    annotation.source(),
                ]);
            }
        }
    }
}

/// Passes a choice on as a foreign event: a chunk with no id or model, which the encoder adds.
fn foreign_choice(delta: Object, logprobs: Raw<'_>, extras: Raw<'_>, out: &mut Decoded<'_>) {
    let choice = Object::new()
        .with("index", 0)
        .with("delta", delta)
        .with("logprobs", logprobs)
        .with("finish_reason", Raw::NULL);
    let choice = choice.with_members(extras, &[]);
    out.events.push(Event::foreign(
        &Object::new().with("choices", array([choice])).to_string(),
    ));
}

/// The finish of a choice, if it has a `reason`. Fails if that reason or the choice's `error` says
/// that the provider gave up: OpenRouter reports a failure of the host behind it with an error and
/// no reason.
fn read_finish(reason: &str, error: Raw<'_>) -> Result<Option<Finish>, Fault> {
    let finish = (!reason.is_empty())
        .then(|| finish::read(reason))
        .transpose();
    if error.is_unset() || matches!(finish, Ok(Some(Finish::Length | Finish::Filtered))) {
        return finish;
    }
    let fault = Fault::from_provider(Api::Chat, None, error.source());
    Err(Fault {
        end: if fault.status >= 500 {
            End::Dead
        } else {
            End::Rejected
        },
        ..fault
    })
}

impl Decoder for ChatDecoder {
    fn frame<'f>(
        &mut self,
        frame: &'f Frame<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'f>>, Fault> {
        self.done |= frame.is_done();
        read_frame(Api::Chat, frame)?.map_or(Ok(None), |chunk| self.read(chunk, "delta", out))
    }

    fn more(&mut self, escaped: &str, _: Option<u64>, out: &mut Decoded<'_>) {
        let text = self.unescaper.text(escaped, out.log);
        self.is_usage_last = false;
        self.text_follows_finish |= !text.is_empty() && std::mem::take(&mut self.is_finish_last);
        match self.channel {
            Channel::Arguments => self.calls.extend(text, out.events),
            channel => out.events.text(channel, text),
        }
    }

    fn whole(&mut self, body: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault> {
        self.read(body, "message", out)?;
        self.done = true;
        self.trailing.clear();
        if self.finish.is_none() {
            body.source().clone_into(&mut self.finishing);
        }
        if self.first.is_empty() {
            // Some providers report a failure as a success, in a shape of their own.
            if self.finish.is_none() {
                return Err(Fault::from_provider(Api::Chat, None, body.source()));
            }
            // A choice that a filter stopped may have no message at all.
            body.source().clone_into(&mut self.first);
        }
        Ok(())
    }

    fn is_holding(&self) -> bool {
        let is_ending = self.done || (self.finish.is_some() && !self.text_follows_finish);
        is_ending || !self.calls.is_empty() || self.unescaper.is_holding()
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn end(&mut self, log: &mut Log) -> Result<Ending, Fault> {
        // Usage does not say why the turn ended, which is too little to run a call on.
        let is_whole_text = self.is_usage_last && self.calls.is_empty() && !self.has_legacy_call;
        if !self.done && !self.is_finish_last && !is_whole_text {
            return Err(Fault::unfinished());
        }
        let calls = self.calls.finish(log);
        // Where every chunk has a finish reason, only `[DONE]` shows that the last one was meant.
        let finish_given = self.finish.is_some() && (self.done || !self.text_follows_finish);
        let finish = finish::settle(self.finish.clone(), finish_given, &calls, log)?;
        let closing = Closing {
            finishing: std::mem::take(&mut self.finishing),
            trailing: std::mem::take(&mut self.trailing),
            reasoning_member: self.reasoning_key,
            reasoning_details: self.details.signed(),
            citations: if self.annotations.is_empty() {
                String::new()
            } else {
                format!("[{}]", self.annotations)
            },
            ..Closing::default()
        };
        Ok(Ending {
            calls,
            finish,
            finish_given,
            ran_hosted_tool: self.ran_hosted_tool,
            usage: self.usage,
            closing,
        })
    }

    fn partial_calls(&self) -> Vec<Call> {
        self.calls.partial()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn opening(&self) -> &str {
        &self.first
    }

    fn position(&self) -> Position {
        Position {
            is_started: self.role_read,
            has_id: !self.first.is_empty(),
            reasoning_member: self.reasoning_key,
            ..Position::default()
        }
    }
}
