//! Follows a think block at the start of the content, so that its text is judged as reasoning.
//!
//! The detector reads the provider's own text, before the think stage has moved anything. An
//! opener is any leading tag with `think` or `thought` in its name, such as `<think>`,
//! `<seed:think>` or `[THINK]`. Its closer is the same name after a slash.

use super::BLOCK;

/// An open think block.
#[derive(Debug)]
pub(super) struct Thought {
    /// The closer without its first bracket, such as `/think>`.
    closer: Box<[u8]>,
    /// How many bytes of `closer` the text so far ends with.
    matched: usize,
}

impl Thought {
    /// The think block that `block` opens, where `block` is the first with more than white space.
    pub fn opened_by(block: &[u8; BLOCK]) -> Option<Self> {
        let text = block
            .utf8_chunks()
            .next()?
            .valid()
            .trim_start()
            .strip_prefix(['<', '[', '◁'])?;
        let tag = text.split_inclusive(['>', ']', '▷']).next()?;
        let name = tag.strip_suffix(['>', ']', '▷'])?.to_ascii_lowercase();
        let is_opener = ["think", "thought"].iter().any(|word| name.contains(word))
            && !name.contains(['/', '"', ' ']);
        is_opener.then(|| Self {
            closer: format!("/{tag}").into_bytes().into(),
            matched: 0,
        })
    }

    /// Reads a block, and says whether the closer ends in it.
    pub fn is_closed_by(&mut self, block: &[u8; BLOCK]) -> bool {
        (self.matched > 0 || super::any_byte(block, |byte| byte == b'/'))
            && block.iter().any(|&byte| {
                let goes_on = self.closer.get(self.matched) == Some(&byte);
                self.matched = if goes_on {
                    self.matched + 1
                } else {
                    usize::from(byte == b'/')
                };
                self.matched == self.closer.len()
            })
    }
}
