//! The lines of Ollama's answer, and whole replies, to corrigo's events.

use crate::basics::{Api, Channel, Usage};
use crate::json::{Object, Raw};
use crate::record::Log;
use crate::turn::{Call, Closing, Ending, Event, Finish, Origin};
use crate::wire::decoder::{check_held, read_frame};
use crate::wire::sse::Frame;
use crate::wire::{
    ARGUMENTS_OBJECT, Decoded, Decoder, Fault, Pattern, Position, Unescaper, finish,
};

/// The members of a message that become text and calls.
pub const READ_MEMBERS: [&str; 4] = ["role", "thinking", "content", "tool_calls"];

#[derive(Debug, Default)]
pub struct OllamaDecoder {
    /// The members of the first line that name the answer.
    opening: String,
    /// Where the text of the last line went.
    channel: Channel,
    unescaper: Unescaper,
    calls: Vec<Call>,
    /// What `done_reason` stands for. Old versions of Ollama send none.
    finish: Option<Finish>,
    /// The line with `"done": true`, once it has come.
    last_line: String,
    usage: Option<Usage>,
}

impl OllamaDecoder {
    fn read<'a>(
        &mut self,
        line: Raw<'a>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'a>>, Fault> {
        let [message, done, time, logprobs, error] =
            line.fields(["message", "done", "created_at", "logprobs", "error"]);
        if !error.is_blank() || !(message.is_object() || done.is_true()) {
            return Err(Fault::from_provider(Api::Ollama, None, line.source()));
        }
        if self.opening.is_empty() {
            let names_answer =
                |key: &str| matches!(key, "model" | "created_at") || key.starts_with("remote_");
            self.opening =
                Object::from_iter(line.members().filter(|(key, _)| names_answer(key))).finish();
        }
        let ([_, thinking, content, calls], has_unknown) = message.fields_and_more(READ_MEMBERS);
        for (channel, text) in [(Channel::Reasoning, thinking), (Channel::Content, content)] {
            if let Some(escaped) = text.escaped().filter(|text| !text.is_empty()) {
                self.channel = channel;
                self.more(escaped, None, out);
            }
        }
        calls
            .items()
            .try_for_each(|call| self.read_call(call, out))?;
        let is_foreign = has_unknown || !logprobs.is_blank();
        if is_foreign {
            // The encoder finds the unknown members of the last line's message in the ending.
            let unknown = (!done.is_true()).then(|| Object::from_members(message, &READ_MEMBERS));
            let rest = Object::new()
                .with_some("message", unknown)
                .with_given("logprobs", logprobs);
            out.events.push(Event::foreign(&rest.finish()));
        }
        if done.is_true() {
            return self.read_last(line, out.log).map(|()| None);
        }
        let text = match (thinking.is_blank(), content.is_blank(), calls.is_blank()) {
            _ if is_foreign => return Ok(None),
            (false, true, true) => thinking,
            (true, false, true) => content,
            _ => return Ok(None),
        };
        Ok(Some(Pattern {
            padding: time,
            ..Pattern::of(text)
        }))
    }

    fn read_call(&mut self, source: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault> {
        let position = self.calls.len();
        check_held(position)?;
        let [id, function] = source.fields(["id", "function"]);
        let [name, arguments] = function.fields(["name", "arguments"]);
        // A server that poses as Ollama may leave the arguments in the string that it got them
        // in.
        if arguments
            .as_str()
            .is_some_and(|text| Raw::parse_object(&text).is_some())
        {
            out.log.repair_once(ARGUMENTS_OBJECT);
        }
        let arguments = arguments.arguments_or("{}").into_owned();
        let head = Object::new().with(
            "function",
            Object::from_members(function, &["arguments", "index"]),
        );
        let origin = Origin::Provider(head.with_members(source, &["function"]).finish());
        out.events.push(Event::CallStart {
            position,
            name: &name.text(),
        });
        out.events.push(Event::CallPiece {
            position,
            text: &arguments,
        });
        self.calls.push(Call {
            id: id.text().into_owned(),
            name: name.text().into_owned(),
            arguments,
            freeform: false,
            origin,
        });
        Ok(())
    }

    fn read_last(&mut self, line: Raw<'_>, log: &mut Log) -> Result<(), Fault> {
        let [reason, counts @ ..] = line.fields([
            "done_reason",
            "prompt_eval_count",
            "prompt_eval_cached_count",
            "eval_count",
        ]);
        // Ollama leaves out a count of 0.
        let [input, cached, output] = counts.map(|count| count.as_u64());
        self.usage = input.or(output).map(|_| Usage {
            input: input.unwrap_or(0),
            cached: cached.min(input).unwrap_or(0),
            output: output.unwrap_or(0),
            ..Usage::default()
        });
        finish::take_in(reason, &mut self.finish, log)?;
        line.source().clone_into(&mut self.last_line);
        Ok(())
    }
}

impl Decoder for OllamaDecoder {
    fn frame<'f>(
        &mut self,
        frame: &'f Frame<'_>,
        out: &mut Decoded<'_>,
    ) -> Result<Option<Pattern<'f>>, Fault> {
        read_frame(Api::Ollama, frame)?.map_or(Ok(None), |line| self.read(line, out))
    }

    fn more(&mut self, escaped: &str, _: Option<u64>, out: &mut Decoded<'_>) {
        out.events
            .text(self.channel, self.unescaper.text(escaped, out.log));
    }

    fn whole(&mut self, body: Raw<'_>, out: &mut Decoded<'_>) -> Result<(), Fault> {
        self.read(body, out).map(drop)
    }

    fn is_holding(&self) -> bool {
        self.is_done() || !self.calls.is_empty() || self.unescaper.is_holding()
    }

    fn is_done(&self) -> bool {
        !self.last_line.is_empty()
    }

    fn end(&mut self, _: &mut Log) -> Result<Ending, Fault> {
        if !self.is_done() {
            return Err(Fault::unfinished());
        }
        let finish = match self.finish.clone().unwrap_or(Finish::Stop) {
            Finish::Stop if !self.calls.is_empty() => Finish::Calls,
            finish => finish,
        };
        let closing = Closing {
            finishing: self.last_line.clone(),
            ..Closing::default()
        };
        let calls = std::mem::take(&mut self.calls);
        Ok(Ending {
            calls,
            usage: self.usage,
            closing,
            ..Ending::new(finish, self.finish.is_some())
        })
    }

    fn partial_calls(&self) -> Vec<Call> {
        self.calls.clone()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn opening(&self) -> &str {
        &self.opening
    }

    fn position(&self) -> Position {
        Position::default()
    }
}
