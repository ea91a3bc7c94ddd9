//! The end of the text that the scanner no longer holds, for the rules that look back from a call.

/// How many bytes a rule may look back.
const REACH: usize = 240;

/// At least the last [`REACH`] bytes that it was given.
#[derive(Debug, Default)]
pub(super) struct LookBehind(Vec<u8>);

impl LookBehind {
    #[inline]
    pub fn push(&mut self, text: &str) {
        if self.0.len() + text.len() > self.0.capacity() {
            self.make_room();
        }
        self.0
            .extend_from_slice(&text.as_bytes()[text.len().saturating_sub(REACH)..]);
    }

    #[cold]
    fn make_room(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(REACH));
        self.0.reserve_exact(2 * REACH - self.0.len());
    }

    /// The bytes before the end of `text`, which follows what was given, from the last one back.
    pub fn backwards<'a>(&'a self, text: &'a str) -> impl Iterator<Item = u8> + 'a {
        self.0.iter().copied().chain(text.bytes()).rev().take(REACH)
    }

    /// At most `length` bytes before the end of `text`, which follows what was given.
    pub fn before(&self, text: &str, length: usize) -> String {
        let mut bytes: Vec<u8> = self.backwards(text).take(length).collect();
        bytes.reverse();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
