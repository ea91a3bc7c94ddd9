//! Finds the end of a block whose body cannot be read, so that nothing inside it is taken for a
//! call.

use super::CUT;
use super::block::counts_at;
use super::damaged::bracket_step;
use super::pattern::More;
use super::reader::BlockReader;
use super::rows::{Rows, closer_of};
use crate::record::Rule;

impl BlockReader<'_> {
    /// Notes `flaw`, and moves to the block's end. Tells whether it is a block at all.
    pub fn skip_broken(&mut self, flaw: Rule) -> Result<bool, More> {
        self.flaw.get_or_insert(flaw);
        let has_closer = self
            .seen
            .iter()
            .any(|(_, row)| !(row.close.is_empty() && row.end.is_empty()));
        if self.gives_up() {
            return Ok(true);
        }
        if let Some(row) = self.weak.filter(|_| flaw != CUT && !has_closer) {
            if closer_of(self.cursor, Rows::STRONG)?.is_some() {
                return Ok(true);
            }
            // After prose, `search(query)` is more likely a signature than an attempt at a call.
            let is_attempt = self.around.seeks_attempted_calls
                && self.cursor.moved(0).sees("([;{;`;$W$P $W =)")?;
            return Ok(
                (counts_at(row.strength, self.around) || is_attempt) && self.skip_brackets()?
            );
        }
        if flaw != CUT {
            for mark in self.cursor.brackets() {
                if self.closer_at(mark)?.is_some() {
                    self.cursor = mark;
                    return Ok(true);
                }
            }
        }
        self.cursor.at = self.cursor.text.len();
        self.cursor.peek().map(|_| true)
    }

    /// Ends a broken form that has no closer, such as `bash(command=ls), bash(command=pwd)`, where
    /// its brackets balance. Its quotes cannot be trusted, so they are not followed.
    fn skip_brackets(&mut self) -> Result<bool, More> {
        let (broken, mut depth) = (self.cursor, 0);
        for (at, byte) in broken.text.bytes().enumerate() {
            depth += bracket_step(byte);
            self.cursor.at = at + 1;
            let is_balanced = bracket_step(byte) < 0 && depth <= 0 && self.cursor.at >= broken.at;
            if is_balanced && !self.cursor.after_separator()?.sees("([ ;)($W$P;{)")? {
                // "bash(1) is a shell" is a sentence, and a fence that goes on holds a program.
                let is_fenced = broken.text.starts_with('`');
                return if is_fenced {
                    self.cursor.eat(" ```")
                } else {
                    Ok(self.cursor.sees("$L")? || !self.cursor.sees("(,;.;:;) $G")?)
                };
            }
        }
        self.cursor.peek().map(|_| true)
    }
}
