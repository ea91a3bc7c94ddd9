//! The text of a stream's JSON strings, one piece after another. A provider may end one piece in
//! `\ud83d` and start the next with `\ude00`, which are one character.

use super::SPLIT_SURROGATE;
use crate::json::{has_escape, split_high_surrogate, unescape_into};
use crate::record::Log;

/// Unescapes pieces without allocating, and joins a surrogate pair that lies in two of them.
#[derive(Debug, Default)]
pub struct Unescaper {
    text: String,
    high_half: String,
}

impl Unescaper {
    /// The text of the piece whose JSON string holds `escaped`.
    pub fn text<'a>(&'a mut self, escaped: &'a str, log: &mut Log) -> &'a str {
        if self.high_half.is_empty() && !has_escape(escaped) {
            return escaped;
        }
        self.unescape(escaped, log)
    }

    fn unescape(&mut self, mut escaped: &str, log: &mut Log) -> &str {
        self.text.clear();
        if escaped.is_empty() {
            return "";
        }
        if !self.high_half.is_empty() {
            let (low_half, rest) = escaped.split_at_checked(6).unwrap_or_default();
            self.high_half.push_str(low_half);
            unescape_into(&self.high_half, &mut self.text);
            self.high_half.clear();
            if self.text.starts_with(char::REPLACEMENT_CHARACTER) {
                self.text.clear();
            } else {
                log.repair_once(SPLIT_SURROGATE);
                escaped = rest;
            }
        }
        let (whole, high_half) = split_high_surrogate(escaped).unwrap_or((escaped, ""));
        self.high_half.push_str(high_half);
        unescape_into(whole, &mut self.text);
        &self.text
    }

    /// Whether half a character is waiting for its other half.
    pub fn is_holding(&self) -> bool {
        !self.high_half.is_empty()
    }
}
