//! Random text that never repeats itself, in the pieces that a model would write it in.

use fastrand::Rng;

const WORDS: &str = "the a this that every each one no its our handler request parser cache index branch commit test \
    fixture module worker queue socket buffer schema column record session token deadline reader writer error value \
    reads writes opens closes keeps drops sends holds checks returns builds finds needs skips calls moves merges \
    before after while unless because until although when where from into with without under over through against \
    stale empty broken second earlier missing shared local remote nested optional configuration implementation is was";
const HAN: &str = "的一是在不了有和人这中大为上个我以要他时来用们生到作地于出就分对成会可主发年动同工也能下过子说产种面而方后多定行学法所得经";
const CODE: [&str; 24] = [
    " Vec<",
    " Option<",
    ">",
    " <",
    " <=",
    " <<",
    "<div",
    "</div>",
    "<li>",
    "</li>",
    " `",
    "`",
    "\n```\n",
    "\n```rust\n",
    " {\n",
    "}\n",
    ";\n",
    "    ",
    "(\"",
    "\")",
    " =",
    " let",
    "::",
    " &",
];

/// A kind of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Prose,
    Cjk,
    /// Full of `<`, quotes and backticks.
    Code,
}

/// Endless tokens of one kind. The first is a plain word.
pub fn tokens(kind: Kind, mut rng: Rng) -> impl Iterator<Item = String> {
    let (words, han): (Vec<_>, Vec<_>) = (WORDS.split(' ').collect(), HAN.chars().collect());
    let rest = std::iter::repeat_with(move || match (kind, rng.u8(..24)) {
        (Kind::Cjk, 0) => "。".to_owned(),
        (Kind::Cjk, 1) => "，".to_owned(),
        (Kind::Cjk, _) => (0..rng.u8(1..=2))
            .map(|_| han[rng.usize(..han.len())])
            .collect(),
        (Kind::Code, ..12) => CODE[rng.usize(..CODE.len())].to_owned(),
        (Kind::Prose, 0) => [".", ".", ".\n\n"][rng.usize(..3)].to_owned(),
        (Kind::Prose, 1) => ",".to_owned(),
        _ => format!(" {}", words[rng.usize(..words.len())]),
    });
    std::iter::once("So".to_owned()).chain(rest)
}

/// About `len` bytes of one kind.
pub fn text(kind: Kind, len: usize, rng: &mut Rng) -> String {
    let mut written = 0;
    let fits = |token: &String| {
        written += token.len();
        written <= len
    };
    tokens(kind, rng.fork()).take_while(fits).collect()
}

/// Random letters and digits, as in an id or in base64.
pub fn noise(len: usize, rng: &mut Rng) -> String {
    std::iter::repeat_with(|| rng.alphanumeric())
        .take(len)
        .collect()
}

/// ASCII `text` in `count` pieces of nearly one size.
pub fn pieces(text: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|piece| text[piece * text.len() / count..(piece + 1) * text.len() / count].to_owned())
        .collect()
}
