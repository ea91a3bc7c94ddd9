//! The rules that turn one scalar into another.

use super::{Candidates, Coercer, Failing, NoReading, Slot};
use crate::json::{Raw, quote};
use crate::schema::node::Node;
use crate::schema::number;
use crate::schema::rules::{BOOLEAN, ENUM, NULL_WORD, NUMBER, STRING};
use crate::schema::types::Types;
use crate::schema::words::{folds_like, is_null_word};

/// In a shorter word, case tends to carry meaning: `m` and `M`.
const MIN_FOLDED: usize = 3;
const MAX_UNIT: usize = 4;

impl Coercer<'_> {
    pub(super) fn scalars(&self, candidates: &mut Candidates<'_>) -> Result<(), NoReading> {
        let Failing {
            value,
            location,
            node,
        } = candidates.failing;
        let text = value.as_str().unwrap_or(value.source().into());
        let text = text.trim();
        let mut offer = |rule, text: String| self.offer(rule, text, candidates);

        // A `number` may well be `"3e8"`, and an `integer` is read exactly however long it is.
        let is_doubtful = if node.admits(Types::FRACTION) {
            number::outgrows_a_double
        } else {
            number::may_be_hexadecimal
        };
        let may_be_id = value.is(Types::STRING) && is_doubtful(text);
        if node.wants(Types::NUMBER)
            && number::is_number(text)
            && !number::may_have_thousands_dot(text)
            && !may_be_id
        {
            // Where both forms fit they are one number, and the first keeps the model's spelling.
            if value.is(Types::STRING) {
                offer(NUMBER, text.into())?;
            }
            if let Some(integer) = number::as_integer(text).filter(|integer| integer != text) {
                offer(NUMBER, integer)?;
            }
        }
        if let Some(truth) = node.wants(Types::BOOLEAN).then(|| truth(text)).flatten() {
            offer(BOOLEAN, truth.to_string())?;
        }
        // As a parameter, `false` more likely means "none" than the word.
        let is_listed = matches!(location.slot, Slot::Item | Slot::MapValue);
        if node.wants(Types::STRING)
            && (value.is(Types::NUMBER) || (value.is(Types::BOOLEAN) && is_listed))
        {
            offer(STRING, quote(text))?;
        }
        if value.is(Types::STRING) {
            for member in members_like(text, node) {
                offer(ENUM, member.into())?;
            }
            if is_null_word(text) && node.wants(Types::NULL) && !node.admits_string() {
                offer(NULL_WORD, "null".into())?;
            }
        }
        Ok(())
    }
}

fn truth(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_among(["true", "yes", "1"])
        .then_some(true)
        .or_else(|| is_among(["false", "no", "0"]).then_some(false))
}

/// The source of the member that equals `text`, or else of each that folds like it.
pub(super) fn members_like<'a>(text: &str, node: &Node<'a>) -> Vec<&'a str> {
    let matching = |is_like: &dyn Fn(&str) -> bool| -> Vec<_> {
        node.members()
            .filter(|member| {
                Raw::new(member)
                    .as_str()
                    .is_some_and(|member| is_like(&member))
            })
            .collect()
    };
    let equal = matching(&|member| member == text);
    if !equal.is_empty() || text.chars().nth(MIN_FOLDED - 1).is_none() {
        return equal;
    }
    matching(&|member| folds_like(member, text) && !(may_be_unit(member) && may_be_unit(text)))
}

/// Whether `word` is short and mixes cases, as units do. `mWh` is not `MWh`, and `MBps` is not
/// `Mbps`.
fn may_be_unit(word: &str) -> bool {
    word.len() <= MAX_UNIT && word.contains(char::is_uppercase) && word.contains(char::is_lowercase)
}
