//! The tokens that a model wrote, from the log probabilities that corrigo asked for.
//!
//! They show two things that a local server's parser hides. Ollama's hold a call that it deleted.
//! llama-server's show where its grammar bent a value: JSON has no escape `\d`, so a model that
//! means `buffer_\d+` is made to write `buffer_\n`.

use crate::json::Raw;

/// What one attempt's tokens have shown so far.
#[derive(Debug, Default)]
pub struct Tokens {
    text: String,
    /// The offset in `text` of the first token that the grammar forced on the model in an escape.
    bend: Option<usize>,
}

impl Tokens {
    /// Reads the log probabilities in a chunk, if it has any.
    pub fn read(&mut self, chunk: Raw<'_>) {
        let choice = chunk.get("choices").items().next().unwrap_or(chunk);
        let list = choice.get("logprobs");
        for (_, [chosen, likeliest]) in if list.is_array() {
            list
        } else {
            list.get("content")
        }
        .items_with_fields(["token", "top_logprobs"])
        {
            let (chosen, likeliest) = (
                chosen.text(),
                likeliest.items().next().map(|top| top.get("token").text()),
            );
            if self.bend.is_none()
                && likeliest.is_some_and(|meant| meant != chosen && self.would_break_escape(&meant))
            {
                self.bend = Some(self.text.len());
            }
            self.text.push_str(&chosen);
        }
    }

    /// Whether `token`, after the text so far, has a backslash before something that JSON does not
    /// escape.
    fn would_break_escape(&self, token: &str) -> bool {
        let mut is_in_escape = self
            .text
            .bytes()
            .rev()
            .take_while(|&byte| byte == b'\\')
            .count()
            % 2
            == 1;
        token.bytes().any(|byte| {
            let is_illegal = is_in_escape && !br#""\/bfnrtu"#.contains(&byte);
            is_in_escape = !is_in_escape && byte == b'\\';
            is_illegal
        })
    }

    /// What the model wrote after its reasoning. If it `has_reasoned` and the end of that is not to
    /// be seen, there is nothing: a call in its thoughts may be only a draft.
    pub fn answer(&self, has_reasoned: bool) -> Option<&str> {
        if has_reasoned {
            self.text.rsplit_once("</think>").map(|(_, answer)| answer)
        } else {
            Some(&self.text)
        }
    }

    /// The bent string up to its bend, with its opening quote, if there is a bend.
    pub fn before_bend(&self) -> Option<&str> {
        let before = &self.text[..self.bend?];
        let is_opening = |&at: &usize| !before[..at].ends_with('\\');
        Some(
            &before[before
                .rmatch_indices('"')
                .map(|(at, _)| at)
                .find(is_opening)?..],
        )
    }
}
