//! What a think marker does to the text around it, and to the calls that end a thought.

use super::{Pass, Scanner};
use crate::mend::answer::markup::markdown::Markdown;
use crate::mend::answer::markup::think_finder::Marker;

impl Scanner {
    /// Does to the text what a think marker asks for. Tells whether the scan has passed a marker.
    pub(super) fn apply(
        &mut self,
        found: Option<(Marker, usize)>,
        pass: &mut Pass<'_, '_>,
    ) -> bool {
        let Some((marker, end)) = found else {
            return false;
        };
        match marker {
            Marker::PossibleOpener => {}
            Marker::Opener(thought) => {
                if thought.moves {
                    self.remove_marker(end, pass);
                } else {
                    self.pass_marker(end, false);
                }
                self.release_draft(pass);
                self.thinking.begin_thought(thought);
            }
            Marker::Closer => self.end_thought(end, pass),
            Marker::UnopenedCloser { thought_start } => {
                (self.sent, self.has_words) = (thought_start, false);
                self.end_thought(end, pass);
                self.at_start = self.thinking.may_wrap_answer();
            }
            Marker::AnswerOpener => {
                self.remove_marker(end, pass);
                self.at_start = !self.has_words;
            }
            Marker::Surplus => self.remove_marker(end, pass),
        }
        self.start_bytes.add(self.thinking.awaited_closers());
        !matches!(marker, Marker::PossibleOpener)
    }

    /// Ends the thought with the closer that ends at `end`.
    fn end_thought(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        let moves = self.thinking.is_moving();
        self.keep_draft(if moves { self.at } else { end }, pass);
        self.sent = self.sent.max(end);
        self.calls.end_thought(self.base + end);
        self.pass_marker(end, moves);
    }

    /// Releases the thought up to `end`, but for the calls that end it.
    pub(super) fn keep_draft(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        self.calls.waiting.drop_drafts(pass.context);
        if let Some(draft) = self.take_calls(end, pass) {
            self.replace_draft(Some(draft), pass.context, pass.out);
        }
        if self.has_words {
            self.release_draft(pass);
        }
    }

    /// Leaves out the think marker that ends at `end`.
    fn remove_marker(&mut self, end: usize, pass: &mut Pass<'_, '_>) {
        let has_blocks = !self.calls.waiting.is_empty();
        if !has_blocks {
            if self.has_words {
                self.send(self.at, pass);
            }
            self.sent = end;
        } else if end > self.at {
            self.removed.push(self.base + self.at..self.base + end);
        }
        self.pass_marker(end, !self.has_words && !has_blocks);
    }

    /// Steps over a think marker, after which the text starts anew. With `trims`, the blank lines
    /// after the marker are dropped.
    fn pass_marker(&mut self, end: usize, trims: bool) {
        (self.at, self.markdown, self.at_start) = (end, Markdown::default(), true);
        self.thinking.note_marker(trims);
    }
}
