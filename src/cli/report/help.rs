//! Did it help: the turns that would have failed without corrigo, and what it added.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::IntoEnumIterator;

use crate::journal::{Error, History, Measure};
use crate::record::{Help, Outcome};

#[derive(Debug, Serialize)]
pub struct Helpfulness {
    /// Turns that ended well, and would have failed without corrigo.
    pub rescued: u64,
    /// Those by what they would have failed on, and the turns that only had a denial or were
    /// tidied.
    pub kinds: BTreeMap<Help, u64>,
    /// Turns that ended with a defect or an error all the same.
    pub unhelped: u64,
    /// Repaired turns that a journal of format 1 counted, which did not tell the kinds apart.
    pub unsorted: u64,
    /// The time and the tokens of all attempts after each turn's first.
    pub added_milliseconds: u64,
    pub added_tokens: u64,
    /// The share of those in all tokens, counted or estimated.
    pub added_share: f64,
}

impl Helpfulness {
    pub fn read(
        read: impl Fn(Measure) -> Result<Vec<History>, Error>,
        all_tokens: u64,
    ) -> Result<Self, Error> {
        let (turns, helped) = (read(Measure::Turns)?, read(Measure::Helped)?);
        let named = |histories: &[History], name: &str| -> u64 {
            let of_name = histories
                .iter()
                .filter(|history| history.series.name == name);
            of_name.map(History::total).sum()
        };
        let kinds: BTreeMap<_, _> = Help::iter()
            .map(|help| (help, named(&helped, help.into())))
            .collect();
        let helped_with = |outcome: Outcome| -> u64 {
            let of_outcome = helped
                .iter()
                .filter(|history| history.series.stage.parse() == Ok(outcome));
            of_outcome.map(History::total).sum()
        };
        let not_helped =
            |outcome: Outcome| named(&turns, outcome.into()).saturating_sub(helped_with(outcome));
        let failures = [Outcome::Refused, Outcome::Cut, Outcome::Error];
        let added_tokens = named(&read(Measure::AddedTokens)?, "");
        Ok(Self {
            rescued: kinds
                .iter()
                .filter(|(help, _)| help.is_rescue())
                .map(|(_, turns)| turns)
                .sum(),
            kinds,
            unhelped: failures.into_iter().map(not_helped).sum(),
            unsorted: not_helped(Outcome::Repaired),
            added_milliseconds: named(&read(Measure::AddedTime)?, ""),
            added_tokens,
            added_share: added_tokens as f64 / all_tokens.max(1) as f64,
        })
    }
}
