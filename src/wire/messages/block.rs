//! Content blocks: putting one together from its deltas, and writing them one after another,
//! streamed or whole.

use crate::json::{Object, Raw, array, quote_into, typed, write_number};
use crate::wire::sse;

/// A member of a block that arrives in pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Field {
    #[default]
    Text,
    Thinking,
    Signature,
    Input,
}

impl Field {
    /// The field that a delta of the type `kind` adds to.
    pub fn of_delta(kind: &str) -> Option<Self> {
        [Self::Text, Self::Thinking, Self::Signature, Self::Input]
            .into_iter()
            .find(|field| field.names().0 == kind)
    }

    /// The field's key in a delta.
    pub fn key(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Text => ("text_delta", "text"),
            Self::Thinking => ("thinking_delta", "thinking"),
            Self::Signature => ("signature_delta", "signature"),
            Self::Input => ("input_json_delta", "partial_json"),
        }
    }
}

/// A block and what its deltas have added so far.
#[derive(Debug, Default)]
pub struct Block {
    /// The block as `content_block_start` gave it.
    pub head: String,
    /// The pieces of `input`.
    pub input: String,
    /// Each other member that deltas have added to, with its text.
    strings: Vec<(String, String)>,
    citations: Vec<String>,
}

impl Block {
    pub fn new(head: String) -> Self {
        Self {
            head,
            ..Self::default()
        }
    }

    /// Adds `text` to the member that a delta calls `key`.
    pub fn extend(&mut self, key: &str, text: &str) {
        if key == Field::Input.key() {
            return self.input.push_str(text);
        }
        match self.strings.iter_mut().find(|(name, _)| name == key) {
            Some((_, earlier)) => earlier.push_str(text),
            None => self.strings.push((
                key.to_owned(),
                Raw::new(&self.head).get(key).text().into_owned() + text,
            )),
        }
    }

    /// Adds a delta of any type.
    pub fn apply(&mut self, delta: Raw<'_>) {
        for (key, value) in delta.members().filter(|(key, _)| key != "type") {
            match value.as_str() {
                Some(text) => self.extend(&key, &text),
                None => self
                    .citations
                    .extend((key == "citation").then(|| value.to_string())),
            }
        }
    }

    /// The block as an unstreamed message holds it.
    pub fn whole(&self) -> String {
        let (input, is_cited) = (Raw::parse_object(&self.input), !self.citations.is_empty());
        let replaced = self.strings.iter().map(|(key, _)| key.as_str());
        let replaced: Vec<_> = replaced
            .chain(input.map(|_| "input"))
            .chain(is_cited.then_some("citations"))
            .collect();
        let block = Object::from_members(Raw::new(&self.head), &replaced);
        let block = self
            .strings
            .iter()
            .fold(block, |block, (key, text)| block.with_text(key, text));
        block
            .with_some("input", input)
            .with_some("citations", is_cited.then(|| array(&self.citations)))
            .finish()
    }
}

/// The head with which a stream opens `block`, and the members that then come as deltas.
pub fn take_apart(block: Raw<'_>) -> (String, Vec<(Field, std::borrow::Cow<'_, str>)>) {
    let [kind, text, thinking, signature, input] =
        block.fields(["type", "text", "thinking", "signature", "input"]);
    let (emptied, pieces) = match &*kind.text() {
        "text" => (r#"{"text":""}"#, vec![(Field::Text, text.text())]),
        "thinking" => (
            r#"{"thinking":"","signature":""}"#,
            vec![
                (Field::Thinking, thinking.text()),
                (Field::Signature, signature.text()),
            ],
        ),
        _ if input.is_object() && !input.is_blank() => (
            r#"{"input":{}}"#,
            vec![(Field::Input, input.source().into())],
        ),
        _ => ("{}", Vec::new()),
    };
    (Object::merged(block, emptied).finish(), pieces)
}

/// Writes blocks one after another, as events or into the list of an unstreamed message.
#[derive(Debug)]
pub struct BlockWriter {
    /// The blocks that have been opened.
    pub count: u64,
    /// The blocks of an unstreamed message, or `None` in a stream.
    pub whole: Option<Vec<Block>>,
}

impl BlockWriter {
    /// Opens a block.
    pub fn start(&mut self, head: String, out: &mut Vec<u8>) {
        self.count += 1;
        match &mut self.whole {
            Some(blocks) => blocks.push(Block::new(head)),
            None => self.write(
                "content_block_start",
                |event| event.with("content_block", head),
                out,
            ),
        }
    }

    /// Adds `text` to a `field` of the open block.
    pub fn extend(&mut self, field: Field, text: &str, out: &mut Vec<u8>) {
        let (kind, key) = field.names();
        if let Some(blocks) = &mut self.whole {
            return blocks
                .last_mut()
                .into_iter()
                .for_each(|block| block.extend(key, text));
        }
        out.extend_from_slice(
            b"event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":",
        );
        write_number(self.count.saturating_sub(1), out);
        for piece in [r#","delta":{"type":""#, kind, "\",\"", key, "\":"] {
            out.extend_from_slice(piece.as_bytes());
        }
        quote_into(text, out);
        out.extend_from_slice(b"}}\n\n");
    }

    /// Passes on the provider's own `content_block_delta`.
    pub fn pass(&mut self, source: Raw<'_>, out: &mut Vec<u8>) {
        match &mut self.whole {
            Some(blocks) => blocks
                .last_mut()
                .into_iter()
                .for_each(|block| block.apply(source.get("delta"))),
            None => self.write(
                "content_block_delta",
                |event| event.with_members(source, &["type", "index"]),
                out,
            ),
        }
    }

    /// Closes the open block.
    pub fn stop(&mut self, out: &mut Vec<u8>) {
        if self.whole.is_none() {
            self.write("content_block_stop", |event| event, out);
        }
    }

    /// Opens `block`, and writes all that it holds.
    pub fn start_with(&mut self, block: Raw<'_>, out: &mut Vec<u8>) {
        if self.whole.is_some() {
            return self.start(block.to_string(), out);
        }
        let (head, pieces) = take_apart(block);
        self.start(head, out);
        pieces
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .for_each(|(field, text)| self.extend(*field, text, out));
    }

    fn write(&self, kind: &str, members: impl FnOnce(Object) -> Object, out: &mut Vec<u8>) {
        sse::write(
            Some(kind),
            members(typed(kind).with("index", self.count.saturating_sub(1))),
            out,
        );
    }
}
