//! How long each kind of text may say nothing new.

use std::sync::OnceLock;

use super::asked::Asked;
use super::classes::Classes;
use super::{BLANKS, CODE, CODE_COUNTER, FIGURES, PROSE, PROSE_COUNTER, STALE, UNBROKEN};
use crate::basics::Channel;
use crate::record::Rule;
use crate::settings::Settings;
use crate::turn::Request;

const KB: usize = 1024;
/// The length of one copy, for a count in the prompt, where repetition has no period.
const LINE: usize = 64;

/// What would follow if an attempt were cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AfterCut {
    /// Another attempt.
    #[default]
    Retry,
    /// An error, since this attempt is the last. The rules that can be wrong let it run on.
    Error,
    /// Nothing would be saved, since the whole reply has come. Only its end is judged.
    NothingSaved,
}

/// Where in the turn some repetition stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// The reasoning channel, or a think block in the content.
    Reasoning,
    /// Content or arguments.
    Answer,
    /// The end of any channel, where the token limit stopped the model.
    TokenLimit,
}

/// The kinds of repetition. Each has an example of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `Let me check again. Let me check again. `
    Prose,
    /// `!!!!!!` or `0000000`
    Unbroken,
    /// `<li>Item</li><li>Item</li>`, or any words in arguments or a code fence.
    Code,
    /// `R U R' U' R U R' U' `, or the line `91*2+58` again and again, outside code.
    Symbols,
    /// `0,0,0,0,` or a drawing.
    Figures,
    /// `Step 41: check it. Step 42: check it. `
    ProseCounter,
    /// `{"id": 41}, {"id": 42}, `, or rows that are no sentences: `41,free,none`.
    CodeCounter,
    /// `Wait. No, that fails. Let me see. No, that fails. Wait. `
    StaleProse,
    /// The lines `81 + 17 - 40` and `81 - 17 + 33`, in any order.
    StaleLines,
    Blanks,
}

impl Kind {
    /// The kind of an exact cycle that has `classes`.
    pub fn of_cycle(classes: Classes) -> Self {
        let is_list_of_numbers = classes.has(Classes::DIGIT) && classes.has(Classes::STOP);
        let is_sum = classes.has(Classes::DIGIT) && classes.has(Classes::OPERATOR);
        if classes.is_prose() {
            Self::Prose
        } else if !classes.has(Classes::BLANK | Classes::CODE) && !is_list_of_numbers {
            Self::Unbroken
        } else if classes.has(Classes::WORD) {
            Self::Code
        } else if (classes.has(Classes::LETTER) || is_sum) && !classes.has(Classes::CODE) {
            Self::Symbols
        } else {
            Self::Figures
        }
    }

    /// The kind of a cycle whose numbers count up. Bare numbers, as in `1, 2, 3`, are data.
    pub fn of_counter(classes: Classes) -> Option<Self> {
        let kind = if classes.is_prose() && classes.has(Classes::SENTENCE) {
            Self::ProseCounter
        } else {
            Self::CodeCounter
        };
        (classes.has(Classes::DIGIT) && classes.has(Classes::WORD)).then_some(kind)
    }

    pub fn rule(self) -> Rule {
        match self {
            Self::Prose => PROSE,
            Self::Unbroken => UNBROKEN,
            Self::Code => CODE,
            Self::Symbols | Self::Figures => FIGURES,
            Self::ProseCounter => PROSE_COUNTER,
            Self::CodeCounter => CODE_COUNTER,
            Self::StaleProse | Self::StaleLines => STALE,
            Self::Blanks => BLANKS,
        }
    }

    /// The limit in reasoning, where a wrong cut costs only time.
    fn in_reasoning(self) -> usize {
        match self {
            Self::Prose | Self::StaleProse => KB,
            Self::Unbroken | Self::Blanks => 2 * KB,
            Self::Symbols => 4 * KB,
            Self::Code | Self::Figures => 8 * KB,
            Self::ProseCounter | Self::StaleLines => 16 * KB,
            Self::CodeCounter => 32 * KB,
        }
    }

    /// The limit in the answer. A cycle may have a number of copies, within bounds in bytes: a
    /// sheet of labels or a page of cards has a few dozen, however long each is.
    ///
    /// Numbered rows have none, since another attempt could write fewer. Either the model ends
    /// them, which shows that they were meant, or the token limit does.
    fn in_answer(self, period: usize, channel: Channel) -> Option<usize> {
        let copies = |count: usize, least: usize, most: usize| (count * period).clamp(least, most);
        Some(match (self, channel) {
            (Self::CodeCounter, _) => return None,
            (Self::Figures, Channel::Arguments) => 48 * KB,
            (Self::Prose, _) => copies(128, 4 * KB, 16 * KB),
            (Self::Symbols, _) => copies(64, 6 * KB, 48 * KB),
            (Self::Unbroken, _) => copies(64, 12 * KB, 48 * KB),
            (Self::Code, Channel::Arguments) | (Self::Figures, _) => copies(128, 16 * KB, 48 * KB),
            (Self::Code, _) => copies(64, 8 * KB, 48 * KB),
            (Self::Blanks | Self::StaleProse, _) => 12 * KB,
            (Self::ProseCounter, _) => 32 * KB,
            (Self::StaleLines, _) => 24 * KB,
        })
    }

    /// The limit where a cut ends the turn in an error. With none, the attempt runs on.
    fn in_last_attempt(self, period: usize, channel: Channel) -> Option<usize> {
        match (self, channel) {
            (Self::Figures, Channel::Arguments) => None,
            // A file may have hundreds of equal cards, but not thousands of one import line.
            (Self::Code, Channel::Arguments) => Some((1_024 * period).max(48 * KB)),
            _ => self.in_answer(period, channel),
        }
    }

    /// The limit for repetition that the token limit ended. A small `max_tokens` also ends sound
    /// text, such as numbered rows, so a little repetition still proves nothing.
    fn at_token_limit(self) -> usize {
        match self {
            Self::ProseCounter | Self::CodeCounter => 32 * KB,
            _ => 2 * KB,
        }
    }
}

/// A stretch of text that says nothing new.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repetition {
    pub kind: Kind,
    /// The bytes that count towards its limit.
    pub len: usize,
    /// The bytes of one copy, if it is a cycle.
    pub period: Option<usize>,
}

/// The limits as they hold for one channel of one attempt.
pub(super) struct Limits<'a> {
    pub channel: Channel,
    pub after_cut: AfterCut,
    pub follows_cut: bool,
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub asked: &'a OnceLock<Asked>,
}

impl Limits<'_> {
    /// The length below which a channel's text is only kept. A higher tolerance does not raise it,
    /// since that would take memory.
    pub fn too_short_to_judge(&self) -> usize {
        let bytes = if self.channel == Channel::Reasoning {
            1_024.0
        } else {
            1_536.0
        };
        (bytes * self.settings.loop_tolerance.min(1.0)) as usize
    }

    /// No repetition that is shorter than this is a loop.
    pub fn lowest(&self) -> usize {
        (Kind::Prose.in_reasoning() as f64 * self.settings.loop_tolerance) as usize
    }

    /// How many bytes before the token limit must repeat earlier text for that to be a loop.
    pub fn tail_to_search(&self) -> Option<usize> {
        let kind = Kind::StaleLines;
        let allowance = self.allowance(
            Repetition {
                kind,
                len: 0,
                period: None,
            },
            Place::TokenLimit,
        );
        let bytes = kind.at_token_limit().max(allowance) as f64 * self.settings.loop_tolerance;
        (!self.settings.rules_off.contains(&kind.rule())).then_some(bytes as usize)
    }

    /// Whether the low limits of reasoning hold at `place`. They give way in the last of several
    /// attempts, so that a model whose sound reasoning repeats itself still gets to answer.
    pub fn are_low(&self, place: Place) -> bool {
        place == Place::Reasoning && !(self.follows_cut && self.after_cut == AfterCut::Error)
    }

    /// Whether `repetition` has gone on for too long, and its rule may cut.
    pub fn is_loop(&self, repetition: Repetition, place: Place) -> bool {
        let Repetition { kind, len, period } = repetition;
        let reaches = |bytes: usize| len as f64 >= bytes as f64 * self.settings.loop_tolerance;
        period.is_none_or(|period| len >= 3 * period)
            && self.limit(repetition, place).is_some_and(reaches)
            && !self.settings.rules_off.contains(&kind.rule())
            && reaches(self.allowance(repetition, place))
    }

    fn limit(&self, Repetition { kind, period, .. }: Repetition, place: Place) -> Option<usize> {
        let period = period.unwrap_or_default();
        match (place, self.after_cut) {
            (Place::TokenLimit, _) => Some(kind.at_token_limit()),
            (_, AfterCut::NothingSaved) => None,
            _ if self.are_low(place) => Some(kind.in_reasoning()),
            (_, AfterCut::Error) => kind.in_last_attempt(period, self.channel),
            (_, AfterCut::Retry) => kind.in_answer(period, self.channel),
        }
    }

    /// The bytes of repetition that the prompt asked for.
    fn allowance(&self, Repetition { kind, period, .. }: Repetition, place: Place) -> usize {
        let asked = || {
            self.asked
                .get_or_init(|| Asked::in_history(&self.request.history))
        };
        let period = period.unwrap_or(LINE);
        match place {
            _ if kind == Kind::Blanks || self.channel == Channel::Reasoning => 0,
            Place::Reasoning => 0,
            // The numbers in a prompt about sums or puzzles are their data, and count no copies.
            Place::Answer if kind != Kind::Symbols => {
                asked().surely(period).max(asked().possibly(period))
            }
            // "Write it 1,000 times" may well need more tokens than the request allows.
            Place::Answer | Place::TokenLimit => asked().surely(period),
        }
    }
}
