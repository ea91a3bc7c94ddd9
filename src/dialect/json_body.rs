//! Finds where a JSON body ends, and has it repaired if it is broken. Also the family of a name and
//! JSON arguments.

use serde::de::IgnoredAny;

use super::calls::{END_TOKENS, FENCE};
use super::damaged::bracket_step;
use super::envelope::starts_envelope;
use super::pattern::{Cursor, More};
use super::reader::{BlockReader, Stop, ran_out};
use super::rows::longest;
use super::tools::node_of;
use super::{AMBIGUOUS, BROKEN, Family};
use crate::basics::Completion;
use crate::json::{self, Raw, Shape};
use crate::record::{Evidence, Repair};

/// How many closers a broken body is tried against, which keeps the work linear.
const MOST_REPAIRS: usize = 4;
/// How deep the place of a missing brace is sought.
const DEEPEST: usize = 8;

impl<'a> BlockReader<'a> {
    /// Reads the JSON arguments of the tool `name`.
    pub fn named_json(&mut self, name: &str) -> Result<(), Stop> {
        let tool = self.tool(name)?;
        let is_fenced = self.cursor.eat(FENCE)?;
        let arguments = self.json(true, |_| node_of(tool))?;
        self.close_fence(is_fenced)?;
        if !Raw::new(&arguments).is_object() {
            return Err(Stop::Flaw(BROKEN));
        }
        self.emit(name, tool, arguments);
        Ok(())
    }

    /// Reads the end of a fence around a body. Without one, what follows a weak block is still in
    /// that fence.
    pub fn close_fence(&mut self, is_fenced: bool) -> Result<(), Stop> {
        if is_fenced
            && !self.cursor.eat(" ```")?
            && self.weak.is_some()
            && self.cursor.after_space().peek()?.is_some()
        {
            return Err(Stop::Text);
        }
        Ok(())
    }

    /// Reads one value, as strict JSON. `shape` is asked only about a text that needs repair.
    pub fn json<S: Shape>(
        &mut self,
        may_repair: bool,
        shape: impl Fn(&str) -> S,
    ) -> Result<String, Stop> {
        let start = self.cursor;
        let mut values = serde_json::Deserializer::from_str(start.rest()).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => {
                let after = start.moved(start.at + values.byte_offset());
                // A surplus closer, or the rest of a string whose raw quote made the value close
                // early.
                let surplus = if self.weak.is_some() {
                    "(\";})"
                } else {
                    "(\";'; }; ])"
                };
                let goes_on = may_repair
                    && after.sees(surplus)?
                    && self.closer_at(after.after_space())?.is_none();
                if !goes_on {
                    self.cursor = after;
                    return Ok(start.text[start.at..after.at].into());
                }
            }
            // `{"command": 'ls'}`
            Some(Err(error)) if !error.is_eof() && may_repair => {}
            // Broken JSON that nothing shows to be a call is text.
            Some(Err(error)) if !error.is_eof() => {
                let lines = start
                    .rest()
                    .split_inclusive('\n')
                    .take(error.line().saturating_sub(1));
                return Err(self.read_in_vain(lines.map(str::len).sum::<usize>() + error.column()));
            }
            // A raw quote may have hidden the closer in a string.
            _ if start.ended && may_repair => {}
            _ if start.ended => return Err(self.read_in_vain(start.rest().len())),
            _ => return Err(Stop::More),
        }
        self.broken_json(shape)
    }

    /// Counts `bytes` against the scan's budget, or nested objects would each be read to their end.
    fn read_in_vain(&mut self, bytes: usize) -> Stop {
        self.cursor.at += bytes;
        Stop::Text
    }

    /// Repairs the text up to a closer. One that may stand in a string is passed if the text before
    /// it is no reading.
    fn broken_json<S: Shape>(&mut self, shape: impl Fn(&str) -> S) -> Result<String, Stop> {
        let start = self.cursor;
        if let Some(end) = self.end_before_next_envelope()? {
            let body = &start.text[start.at..end];
            self.cursor.at = end;
            return self.repair(body, shape(body), Completion::Unproven);
        }
        let (mut quotes, mut tries) = (Quotes::default(), 0);
        for mark in start.brackets() {
            if !self.ends_body(mark)? {
                continue;
            }
            let body = &start.text[start.at..mark.at];
            let in_string = quotes.are_open_after(body);
            if in_string && !body.trim_end().ends_with(['}', ']', '`']) {
                continue;
            }
            self.cursor = mark;
            tries += 1;
            match self.repair(body, shape(body), Completion::Proven) {
                Err(_) if in_string && tries < MOST_REPAIRS => {}
                result => return result,
            }
        }
        // With no closer, only the body's own last bracket shows that it is whole.
        let completion = match self.around.end.ok_or(Stop::More)? {
            Completion::Proven => Completion::Unproven,
            end => end,
        };
        self.cursor.at = start.text.len();
        let is_cut = Raw::parse(start.rest()).is_err_and(|error| error.is_eof());
        self.repair(start.rest(), shape(start.rest()), completion)
            .map_err(|stop| if is_cut { ran_out(start) } else { stop })
    }

    /// Where the broken envelope at the cursor ends, if another is joined to it, as in
    /// `{"name": "a", "parameters": {"x": False}}; {"name": …`.
    fn end_before_next_envelope(&self) -> Result<Option<usize>, More> {
        let (start, mut quotes, mut depth) = (self.cursor, Quotes::default(), 0);
        for (offset, byte) in start
            .rest()
            .bytes()
            .enumerate()
            .filter(|(_, byte)| b"{}<[]".contains(byte))
        {
            let here = start.moved(start.at + offset);
            if !b"{}".contains(&byte) && self.ends_body(here)? {
                break;
            }
            if !quotes.are_open_after(&start.rest()[..offset]) {
                depth += bracket_step(byte);
            }
            if depth == 0 {
                let next = here.moved(here.at + 1).after_separator()?;
                return Ok(starts_envelope(next)?.then_some(here.at + 1));
            }
        }
        Ok(None)
    }

    /// Whether a closer, an end token or the next call's opener stands at `mark`.
    fn ends_body(&self, mark: Cursor<'a>) -> Result<bool, More> {
        let is_unopened = self.weak.is_some_and(|row| row.closer_suffices);
        Ok(self.closer_at(mark)?.is_some()
            || (is_unopened && mark.sees("</tool_call>")?)
            || mark.after_any(END_TOKENS)?.is_some()
            || (self.weak.is_none() && longest(mark, self.seen, |row| row.open)?.is_some()))
    }

    /// The one reading of `text`, which may end in a fence.
    pub fn repair(
        &mut self,
        text: &str,
        shape: impl Shape,
        completion: Completion,
    ) -> Result<String, Stop> {
        let text = text.trim_end();
        let text = text.strip_suffix("```").unwrap_or(text);
        // In `[{"name": "a", "arguments": {"x": 1}]` the list's own bracket shows that the envelope
        // is whole, as a closing tag would.
        let listed = text
            .trim_end()
            .strip_prefix('[')
            .and_then(|list| list.strip_suffix(']'));
        let lacks_brace = |inner: &&str| {
            let closed = format!("{inner}}}");
            inner.trim_end().ends_with('}')
                && Raw::parse_object(&closed)
                    .is_some_and(|all| closes_only_at_end(all, &shape, DEEPEST))
        };
        let (text, completion) = match listed.filter(lacks_brace) {
            Some(inner) if self.family == Family::Envelope && completion != Completion::Cut => {
                (inner, Completion::Proven)
            }
            _ => (text, completion),
        };
        let cause = Raw::parse(text)
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default();
        let repaired = json::repair(text, shape, completion).map_err(|refused| {
            self.details = vec![format!("The JSON does not parse: {cause}.")];
            Stop::Flaw(if refused.readings.len() > 1 {
                AMBIGUOUS
            } else {
                BROKEN
            })
        })?;
        self.details.clear();
        if !repaired
            .edits
            .iter()
            .all(|edit| self.around.settings.allows(edit.rule))
        {
            return Err(Stop::Flaw(BROKEN));
        }
        let evidence = Evidence {
            cause,
            before: text.into(),
            after: vec![repaired.text.as_str().into()],
        };
        self.repairs
            .extend(Repair::from_edits(&repaired.edits, &self.site, &evidence));
        Ok(repaired.text)
    }
}

/// Whether the last brace of `object` can stand nowhere else. In `{"headers": {"a": "b", "method":
/// "GET"}}` it may belong before `"method"`, if the outer object could have that key.
fn closes_only_at_end(object: Raw<'_>, shape: &impl Shape, levels: usize) -> bool {
    let Some((key, last)) = object.members().last().filter(|(_, last)| last.is_object()) else {
        return true;
    };
    let fits_outside = |key: &str| shape.declares(key) || shape.declared().next().is_none();
    levels > 0
        && !last.members().skip(1).any(|(key, _)| fits_outside(&key))
        && closes_only_at_end(last, &shape.member(&key), levels - 1)
}

/// Counts the unescaped quotes of a text that is seen in growing prefixes.
#[derive(Default)]
struct Quotes {
    read: usize,
    open: bool,
}

impl Quotes {
    fn are_open_after(&mut self, text: &str) -> bool {
        while let Some(&byte) = text.as_bytes().get(self.read) {
            self.open ^= byte == b'"';
            self.read += if byte == b'\\' { 2 } else { 1 };
        }
        self.open
    }
}
