//! How much of a JSON object that is still being written no repair is likely to change.
//!
//! A repair can change any earlier byte, and a stream cannot take bytes back. So a *safe prefix* is
//! strict JSON, and ends inside a string or a number. It never parses, and it never ends in a quote
//! or a backslash whose reading is still open: in `{"code": "print("` the last quote may close the
//! string or belong to it.

use super::Raw;

/// Keys and short values are what coercion changes, as it does `"Read"` to `"read"`.
const SHORT_STRING: usize = 32;

/// One step from an object or a list to a value in it.
#[derive(Debug)]
pub enum PathStep {
    /// The value under this key.
    Key(String),
    /// The item at this index.
    Index(usize),
}

/// Finds the safe prefix of a text that grows.
#[derive(Debug, Default)]
pub struct SafePrefix {
    /// The text is a call's arguments, so only a long string is safe from coercion.
    may_be_coerced: bool,
    /// The bytes that have been read, and how many of them are safe.
    read: usize,
    safe: usize,
    expects: Expects,
    /// The way to the value that is being read.
    path: Vec<PathStep>,
    /// Where the current key, string or other scalar starts.
    token: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expects {
    #[default]
    Root,
    /// `is_first` says that the container may close here instead.
    Key {
        is_first: bool,
    },
    Value {
        is_first: bool,
    },
    Colon,
    /// More of a key or a string. `escape` is where its unfinished escape starts.
    Text {
        is_key: bool,
        escape: Option<usize>,
    },
    /// More of a number, `true`, `false` or `null`.
    Scalar,
    CommaOrClose,
    /// The text has ended or is not strict, so the safe prefix grows no more.
    Nothing,
}

impl SafePrefix {
    /// The finder for a call's arguments. The default is the one for content.
    pub fn of_arguments() -> Self {
        Self {
            may_be_coerced: true,
            ..Self::default()
        }
    }

    /// The length of the safe prefix of `text`, which starts with the `text` that was given before.
    ///
    /// `fits` is asked of each value, with its path: of a string, a list or an object with its
    /// first character, and of each finished scalar with all of it. The prefix ends before the
    /// first that does not fit.
    pub fn of(&mut self, text: &str, fits: impl Fn(&[PathStep], &str) -> bool) -> usize {
        let start = std::mem::replace(&mut self.read, text.len());
        for (at, character) in text[start..].char_indices() {
            if self.expects == Expects::Nothing {
                break;
            }
            self.expects = self
                .step(text, start + at, character, &fits)
                .unwrap_or(Expects::Nothing);
        }
        self.safe
    }

    fn step(
        &mut self,
        text: &str,
        at: usize,
        next: char,
        fits: &impl Fn(&[PathStep], &str) -> bool,
    ) -> Option<Expects> {
        let end = at + next.len_utf8();
        let is_in_list = matches!(self.path.last(), Some(PathStep::Index(_)));
        Some(match (self.expects, next) {
            (
                Expects::Text {
                    is_key,
                    escape: Some(start),
                },
                _,
            ) => {
                let is_unfinished = is_unfinished_escape(&text[..start], &text[start..end])?;
                Expects::Text {
                    is_key,
                    escape: is_unfinished.then_some(start),
                }
            }
            (Expects::Text { is_key, .. }, '\\') => Expects::Text {
                is_key,
                escape: Some(at),
            },
            (Expects::Text { is_key: true, .. }, '"') => {
                *self.path.last_mut()? =
                    PathStep::Key(Raw::new(&text[self.token..end]).text().into_owned());
                Expects::Colon
            }
            (Expects::Text { .. }, '"') => {
                fits(&self.path, &text[self.token..end]).then_some(Expects::CommaOrClose)?
            }
            (Expects::Text { .. }, ..' ') => return None,
            (Expects::Text { is_key, .. }, _) => {
                if !self.may_be_coerced || (!is_key && end - self.token > SHORT_STRING) {
                    self.safe = end;
                }
                self.expects
            }
            (Expects::Scalar, 'a'..='z' | '0'..='9' | 'E' | '.' | '+' | '-') => Expects::Scalar,
            (Expects::Scalar, _) => {
                let scalar = &text[self.token..at];
                self.expects = (Raw::is_valid(scalar) && fits(&self.path, scalar))
                    .then_some(Expects::CommaOrClose)?;
                return self.step(text, at, next, fits);
            }
            (_, ' ' | '\t' | '\n' | '\r') => self.expects,
            (Expects::Colon, ':') => Expects::Value { is_first: false },
            (Expects::Key { .. }, '"') => {
                self.token = at;
                Expects::Text {
                    is_key: true,
                    escape: None,
                }
            }
            (Expects::CommaOrClose, ',') => match self.path.last_mut()? {
                PathStep::Key(_) => Expects::Key { is_first: false },
                PathStep::Index(index) => {
                    *index += 1;
                    Expects::Value { is_first: false }
                }
            },
            (
                Expects::Key { is_first: true }
                | Expects::Value { is_first: true }
                | Expects::CommaOrClose,
                '}' | ']',
            ) => {
                self.path.pop();
                (is_in_list == (next == ']')).then_some(Expects::CommaOrClose)?
            }
            (Expects::Root, '{') | (Expects::Value { .. }, '{' | '[' | '"') => {
                (self.path.len() < super::MAX_DEPTH && fits(&self.path, &text[at..end]))
                    .then_some(())?;
                self.open(at, next)
            }
            (Expects::Value { .. }, 't' | 'f' | 'n' | '0'..='9' | '-') => {
                self.token = at;
                // A list of numbers has no string in which the prefix could end.
                if !self.may_be_coerced && next.is_ascii_digit() {
                    self.safe = end;
                }
                Expects::Scalar
            }
            _ => return None,
        })
    }

    fn open(&mut self, at: usize, opener: char) -> Expects {
        self.token = at;
        let (step, expects) = match opener {
            '{' => (
                PathStep::Key(String::new()),
                Expects::Key { is_first: true },
            ),
            '[' => (PathStep::Index(0), Expects::Value { is_first: true }),
            _ => {
                return Expects::Text {
                    is_key: false,
                    escape: None,
                };
            }
        };
        self.path.push(step);
        expects
    }
}

/// Whether `escape`, which follows `before`, needs more characters. `None` if it is no escape, or
/// is more likely a backslash that the model did not double: `\frac`, `\begin`, `C:\new`.
fn is_unfinished_escape(before: &str, escape: &str) -> Option<bool> {
    let follows_drive = matches!(before.as_bytes(), [.., b' ' | b'"', b'A'..=b'Z', b':']);
    match escape.as_bytes() {
        b"\\\\" => Some(false),
        _ if follows_drive => None,
        [_, b'"' | b'/' | b'n' | b'r' | b't'] => Some(false),
        [_, b'u', digits @ ..] => digits
            .iter()
            .all(u8::is_ascii_hexdigit)
            .then_some(digits.len() < 4),
        _ => None,
    }
}
