//! How many copies the prompt asked for.
//!
//! A count raises the limits and never removes them: a model that is asked for 30 copies can still
//! fail to stop.

use crate::turn::History;

/// Bytes read at each end of a message. What lies between is mostly pasted material.
const EDGE: usize = 512;
/// The most bytes that a number allows if nothing says that it counts copies.
const MOST_IF_DOUBTFUL: usize = 16_384;

/// Numbers in words, each rounded up so that the words around it need no reading.
const NUMBERS: &[(usize, &str)] = &[
    (
        9,
        "three thrice four five six seven eight nine 三 四 五 六 七 八 九",
    ),
    (
        20,
        "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen",
    ),
    (
        50,
        "dozen dozens twenty thirty forty fifty sixty seventy eighty ninety 十",
    ),
    (500, "hundred hundreds cien cent hundert сто 百"),
    (5_000, "thousand thousands mil mille tausend тысячу 千"),
];

/// Words that make the number before them a count of copies.
const UNITS: &str = "times x × copies lines rows repetitions repeats items entries \
                     paragraphs sentences labels cards records pages \
                     veces vezes fois volte mal keer раз раза строк 次 遍 行 份 回 번";

/// The greatest numbers in the prompt, or 0 where it has none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Asked {
    /// A number with a unit, as in `300 times`.
    copies: usize,
    /// A number that may count anything, as in `300 of these` and `port 300`.
    doubtful: usize,
}

impl Asked {
    /// Reads the last user message and the system messages.
    pub fn in_history(history: &History) -> Self {
        let mut asked = Self::default();
        asked.read_message(&history.last_user_text());
        history
            .texts()
            .filter(|(role, _)| role.is_system())
            .for_each(|(_, text)| asked.read_message(&text.decode()));
        asked
    }

    /// The bytes that a cycle of `period` may run for by a count of copies. It is twice the count,
    /// since models count badly.
    pub fn surely(self, period: usize) -> usize {
        2 * self.copies * period
    }

    /// As [`Self::surely`], by a number that may be such a count.
    pub fn possibly(self, period: usize) -> usize {
        (2 * self.doubtful * period).min(MOST_IF_DOUBTFUL)
    }

    fn read_message(&mut self, message: &str) {
        if message.len() <= 2 * EDGE {
            return self.read(message);
        }
        self.read(&message[..message.floor_char_boundary(EDGE)]);
        self.read(&message[message.ceil_char_boundary(message.len() - EDGE)..]);
    }

    fn read(&mut self, text: &str) {
        let text = text.to_lowercase();
        let words = words(&text);
        for (at, word) in words.iter().enumerate() {
            let Some(count) = number(word) else { continue };
            // One word may come between, as in "twenty-five times" and "40 identical rows".
            let has_unit = words[at + 1..]
                .iter()
                .take(2)
                .any(|word| is_among(word, UNITS));
            // "At most 1000 times" sets a bound, and asks for nothing.
            let is_bound = words[..at]
                .last()
                .is_some_and(|word| is_among(word, "most max maximum"));
            match count {
                3..=10_000 if has_unit && !is_bound => self.copies = self.copies.max(count),
                // Without a unit, a small number is in any prompt.
                10..=10_000 => self.doubtful = self.doubtful.max(count),
                _ => {}
            }
        }
    }
}

/// Splits `text` into numbers, words, and single characters of the scripts that have no spaces.
fn words(mut text: &str) -> Vec<&str> {
    let is_spelt = |c: char| c.is_alphabetic() && c < '\u{2E80}';
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let len = match first {
            '0'..='9' => number_len(text.as_bytes()),
            _ if is_spelt(first) => text.find(|c| !is_spelt(c)).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        let (word, rest) = text.split_at(len);
        if first.is_alphanumeric() || first == '×' {
            words.push(word);
        }
        text = rest;
    }
    words
}

/// The length of the digits that begin `text`, with any groups of thousands: `1,000`.
fn number_len(text: &[u8]) -> usize {
    let digits = |from: usize| {
        text[from..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    };
    let mut len = digits(0);
    while matches!(text.get(len), Some(b',' | b'.' | b' ' | b'_')) && digits(len + 1) == 3 {
        len += 4;
    }
    len
}

fn number(word: &str) -> Option<usize> {
    let in_words = NUMBERS
        .iter()
        .find(|(_, names)| is_among(word, names))
        .map(|(count, _)| *count);
    in_words.or_else(|| word.replace([',', '.', ' ', '_'], "").parse().ok())
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
