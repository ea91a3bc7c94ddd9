//! A case's turn as the bytes that a Chat Completions provider would send.

use super::{Case, Only, Upstream};
use crate::basics::Channel;
use crate::json::{Object, Quoted, Raw, array, quote};
use crate::turn::Call;
use crate::wire::sse;

/// How long a loop is written out.
const LOOP_BYTES: usize = 64 << 10;
/// Beyond this, a chunk for each character makes a test slow and shows nothing more.
const SHORT_TURN_BYTES: usize = 2000;
const CHUNK: &str = "chat.completion.chunk";
const USAGE: &str = r#"{"prompt_tokens":9,"completion_tokens":9,"total_tokens":18}"#;

/// One way in which a case's turn can arrive.
#[derive(Clone, Debug)]
pub struct Form {
    /// What to call it in a failure.
    pub name: &'static str,
    /// Whether the client asks for a stream.
    pub stream: bool,
    /// The provider's body.
    pub answer: Vec<u8>,
    /// The bytes in one read.
    pub read_size: usize,
}

impl Case {
    /// Whole, and streamed in pieces of several sizes, as far as the case holds in those forms.
    pub fn forms(&self) -> impl Iterator<Item = Form> {
        let form = |name, stream, answer, read_size| Form {
            name,
            stream,
            answer,
            read_size,
        };
        if let Some(answer) = self.upstream.exact_bytes() {
            let stream = self.only != Some(Only::Whole);
            let reads = [
                ("one read", usize::MAX),
                ("5-byte reads", 5),
                ("1-byte reads", 1),
            ];
            return Vec::from(reads.map(|(name, size)| form(name, stream, answer.clone(), size)))
                .into_iter();
        }
        let turn = self.upstream.unrolled();
        let mut forms = Vec::new();
        if self.only != Some(Only::Stream) {
            forms.push(form("whole", false, turn.whole().into_bytes(), usize::MAX));
        }
        if self.only != Some(Only::Whole) {
            let mut random =
                fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64(self.id.as_bytes()));
            forms.push(form(
                "tokens",
                true,
                turn.stream(|| random.usize(1..=9)),
                4096,
            ));
            if turn.cycle.is_none() {
                forms.push(form(
                    "one piece",
                    true,
                    turn.stream(|| usize::MAX),
                    usize::MAX,
                ));
            }
            if turn.whole().len() < SHORT_TURN_BYTES {
                forms.push(form("characters", true, turn.stream(|| 1), 61));
            }
        }
        forms.into_iter()
    }
}

impl Upstream {
    /// The bytes that its `frames` spell, if it has those.
    fn exact_bytes(&self) -> Option<Vec<u8>> {
        let mut answer = Vec::new();
        for frame in self
            .frames
            .as_ref()?
            .iter()
            .map(|frame| Raw::new(frame.get()))
        {
            match frame.as_str() {
                Some(bytes) => answer.extend_from_slice(bytes.as_bytes()),
                None => sse::write(None, frame, &mut answer),
            }
        }
        Some(answer)
    }

    /// The turn as the answer to a later attempt.
    pub(super) fn body(&self, is_stream: bool) -> Vec<u8> {
        self.exact_bytes().unwrap_or_else(|| match self.unrolled() {
            turn if is_stream => turn.stream(|| 7),
            turn => turn.whole().into(),
        })
    }

    /// This turn with its loop written out, up to the token limit.
    pub fn unrolled(&self) -> Self {
        let mut turn = self.clone();
        let Some(cycle) = &self.cycle else {
            return turn;
        };
        turn.finish_reason = Some("length".to_owned());
        let text = match cycle.channel {
            Channel::Reasoning => Some(turn.reasoning.get_or_insert_default()),
            Channel::Content => Some(turn.content.get_or_insert_default()),
            Channel::Arguments => turn.tool_calls.last_mut().map(|call| &mut call.arguments),
        };
        if let (Some(text), Some(unit)) =
            (text, cycle.repeat.as_ref().filter(|unit| !unit.is_empty()))
        {
            for count in 1.. {
                if text.len() >= LOOP_BYTES {
                    break;
                }
                text.push_str(&unit.replace("{n}", &format!("{count}")));
            }
        }
        turn
    }

    /// The finish reason, given or implied.
    pub fn finish(&self) -> &str {
        self.finish_reason
            .as_deref()
            .unwrap_or(if self.tool_calls.is_empty() {
                "stop"
            } else {
                "tool_calls"
            })
    }

    /// The turn as an unstreamed completion.
    pub fn whole(&self) -> String {
        let calls = self
            .tool_calls
            .iter()
            .enumerate()
            .map(|(index, call)| call_head(index, call, &call.arguments));
        let message = Object::new()
            .with_text("role", "assistant")
            .with(
                "content",
                self.content.as_deref().map_or("null".to_owned(), quote),
            )
            .with_some("reasoning_content", self.reasoning.as_deref().map(Quoted))
            .with_some(
                "tool_calls",
                (!self.tool_calls.is_empty()).then(|| array(calls)),
            );
        let choice = Object::new()
            .with("index", 0)
            .with("message", message)
            .with_text("finish_reason", self.finish());
        envelope("chat.completion")
            .with("choices", array([choice]))
            .with("usage", USAGE)
            .to_string()
    }

    /// The turn as a stream, with as many characters in each chunk as `piece_size` says.
    pub fn stream(&self, piece_size: impl FnMut() -> usize) -> Vec<u8> {
        let mut out = self.unfinished_stream(piece_size);
        let choice = Object::new()
            .with("index", 0)
            .with("delta", "{}")
            .with_text("finish_reason", self.finish());
        sse::write(
            None,
            envelope(CHUNK).with("choices", array([choice])),
            &mut out,
        );
        sse::write(
            None,
            envelope(CHUNK).with("choices", "[]").with("usage", USAGE),
            &mut out,
        );
        sse::write(None, "[DONE]", &mut out);
        out
    }

    /// That stream without its finish reason and all that follows.
    pub(super) fn unfinished_stream(&self, mut piece_size: impl FnMut() -> usize) -> Vec<u8> {
        let envelope = envelope(CHUNK).to_string();
        let envelope = envelope.trim_end_matches('}');
        let mut out = Vec::new();
        let mut chunk = |delta: std::fmt::Arguments<'_>| {
            let choice = format_args!(r#"{{"index":0,"delta":{{{delta}}},"finish_reason":null}}"#);
            sse::write(
                None,
                format_args!(r#"{envelope},"choices":[{choice}]}}"#),
                &mut out,
            );
        };
        chunk(format_args!(r#""role":"assistant","content":"""#));
        for (key, text) in [
            ("reasoning_content", &self.reasoning),
            ("content", &self.content),
        ] {
            for piece in pieces(text.as_deref().unwrap_or_default(), &mut piece_size) {
                chunk(format_args!(r#""{key}":{}"#, Quoted(piece)));
            }
        }
        for (index, call) in self.tool_calls.iter().enumerate() {
            chunk(format_args!(
                r#""tool_calls":[{}]"#,
                call_head(index, call, "").with("index", index)
            ));
            for piece in pieces(&call.arguments, &mut piece_size).map(Quoted) {
                chunk(format_args!(
                    r#""tool_calls":[{{"index":{index},"function":{{"arguments":{piece}}}}}]"#
                ));
            }
        }
        out
    }
}

/// `text` in pieces of as many characters as `size` says.
pub fn pieces(mut text: &str, mut size: impl FnMut() -> usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let count = (!text.is_empty()).then(&mut size)?.max(1);
        let piece;
        (piece, text) = text.split_at(
            text.char_indices()
                .nth(count)
                .map_or(text.len(), |(at, _)| at),
        );
        Some(piece)
    })
}

fn envelope(object: &str) -> Object {
    Object::new()
        .with_text("id", "chatcmpl-1")
        .with_text("object", object)
        .with("created", 1)
        .with_text("model", "m")
}

fn call_head(index: usize, call: &Call, arguments: &str) -> Object {
    let function = Object::new()
        .with_text("name", &call.name)
        .with_text("arguments", arguments);
    Object::new()
        .with_text("id", &format!("call_{index}"))
        .with_text("type", "function")
        .with("function", function)
}
