//! The tokens that a model wrote, from the log probabilities that corrigo asked for.
//!
//! They show two things that a local server's parser hides. Ollama's hold a call that it deleted.
//! llama-server's show where its grammar bent a value: JSON has no escape `\d`, so a model that
//! means `buffer_\d+` is made to write `buffer_\n`.

use crate::json::Raw;
use crate::turn::Call;

/// Each bend is sought in the turn's calls, so only this many are kept.
const MOST_BENDS: usize = 32;

/// What one attempt's tokens have shown so far.
#[derive(Debug, Default)]
pub struct Tokens {
    text: String,
    /// The escape that `text` ends in.
    escape: Escape,
    /// The offsets in `text` at which the likeliest token was passed over, and would have made an
    /// escape that JSON lacks.
    bends: Vec<usize>,
}

/// How far a JSON escape has come.
#[derive(Clone, Copy, Debug, Default)]
enum Escape {
    #[default]
    Outside,
    AfterBackslash,
    /// After `\u`, with this many digits still to come.
    Digits(u8),
}

impl Escape {
    /// The state after `token`, or `None` if JSON forbids it, as it does `\d` and `\users`.
    fn after(self, token: &str) -> Option<Self> {
        token
            .bytes()
            .try_fold(self, |state, byte| match (state, byte) {
                (Self::Outside, b'\\') => Some(Self::AfterBackslash),
                (Self::Outside, _) => Some(Self::Outside),
                (Self::AfterBackslash, b'u') => Some(Self::Digits(4)),
                (Self::AfterBackslash, _) => {
                    br#""\/bfnrt"#.contains(&byte).then_some(Self::Outside)
                }
                (Self::Digits(1), _) => byte.is_ascii_hexdigit().then_some(Self::Outside),
                (Self::Digits(left), _) => {
                    byte.is_ascii_hexdigit().then_some(Self::Digits(left - 1))
                }
            })
    }
}

impl Tokens {
    /// Reads the log probabilities in a chunk, if it has any.
    pub fn read(&mut self, chunk: Raw<'_>) {
        let choice = chunk.get("choices").items().next().unwrap_or(chunk);
        let list = choice.get("logprobs");
        let list = if list.is_array() {
            list
        } else {
            list.get("content")
        };
        for (_, [chosen, likeliest]) in list.items_with_fields(["token", "top_logprobs"]) {
            let chosen = chosen.text();
            let likeliest = likeliest.items().next().map(|top| top.get("token").text());
            let is_bent = likeliest
                .is_some_and(|meant| meant != chosen && self.escape.after(&meant).is_none());
            if is_bent && self.bends.len() < MOST_BENDS {
                self.bends.push(self.text.len());
            }
            self.escape = self.escape.after(&chosen).unwrap_or_default();
            self.text.push_str(&chosen);
        }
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

    /// The first bent string of `calls`, from its opening quote up to its bend. A bend elsewhere is
    /// only sampling: no grammar keeps a model from `\(x\)` in its reasoning.
    pub fn before_bend(&self, calls: &[Call]) -> Option<&str> {
        let string_before = |&bend: &usize| {
            let before = &self.text[..bend];
            let mut quotes = before.rmatch_indices('"').map(|(at, _)| at);
            Some(&before[quotes.find(|&at| !before[..at].ends_with('\\'))?..])
        };
        let is_in_call = |start: &&str| calls.iter().any(|call| call.arguments.contains(start));
        self.bends.iter().filter_map(string_before).find(is_in_call)
    }
}
