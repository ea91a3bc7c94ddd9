//! Reads one block: its openers, a body of any family, and its closers.

use std::cmp::Reverse;

use super::block::{Block, Place, Surroundings, counts_at};
use super::calls::{END_TOKENS, Pair};
use super::damaged::named_tool;
use super::pattern::{Cursor, More};
use super::rows::{Rows, closer_of, longest};
use super::tools::node_of;
use super::{CALLS, CUT, CallDialect, Family, Strength, UNDECLARED, UNFIT, UNMARKED};
use crate::record::{Repair, Rule, Site};
use crate::turn::conversation::Role;
use crate::turn::{Call, Request, Tool};

const MOST_OPENERS: usize = 4;

/// Why a parser gave no call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    More,
    /// No body starts here.
    Text,
    Flaw(Rule),
}

impl From<More> for Stop {
    fn from(_: More) -> Self {
        Self::More
    }
}

/// The state of reading one block. Each family adds its methods in its own file.
pub(super) struct BlockReader<'a> {
    pub cursor: Cursor<'a>,
    pub around: &'a Surroundings<'a>,
    /// The row, if it is a weak one.
    pub weak: Option<&'static CallDialect>,
    /// The rows whose markers may be used.
    pub allowed: Rows,
    /// The rows that own an opening marker which was read.
    pub seen: Rows,
    pub family: Family,
    /// The name in the head, which the closer of a tag-per-tool repeats.
    pub head: &'a str,
    pub calls: Vec<Call>,
    pub flaw: Option<Rule>,
    pub details: Vec<String>,
    pub site: Site,
    pub repairs: Vec<Repair>,
    /// For each row, how many of the markers that were read it owns.
    votes: [u8; CALLS.len()],
}

impl<'a> BlockReader<'a> {
    pub fn new(cursor: Cursor<'a>, around: &'a Surroundings<'a>, rows: Rows) -> Self {
        let weak = rows.without(Rows::STRONG).iter().next().map(|(_, row)| row);
        Self {
            cursor,
            around,
            weak,
            allowed: if weak.is_some() { rows } else { Rows::STRONG },
            seen: Rows::NONE,
            family: Family::Envelope,
            head: "",
            calls: Vec::new(),
            flaw: None,
            details: Vec::new(),
            site: Site::default(),
            repairs: Vec::new(),
            votes: [0; CALLS.len()],
        }
    }

    /// Reads the block, if one of the `candidates` starts here.
    pub fn block(&mut self, candidates: Rows) -> Result<Option<Block>, More> {
        match self.body(candidates) {
            Ok(()) => {}
            Err(Stop::More) => return Err(More),
            Err(Stop::Text) => return Ok(None),
            Err(Stop::Flaw(flaw)) if !self.skip_broken(flaw)? => return Ok(None),
            Err(Stop::Flaw(_)) => {}
        }
        let gave_up = self.gives_up();
        let closed = !gave_up && self.closers()?;
        let markup = self.cursor.at;
        while !gave_up
            && let Some(after) = self.before_think_closer(|next| next.after_any(END_TOKENS))?
        {
            self.cursor = after;
        }
        let row = self.identify();
        // `{"name": …}</tool_call>` has lost only its opener, and is as sure as a strong row.
        let strength = match self.weak {
            Some(row) if !(closed && row.closer_suffices) => row.strength,
            _ => Strength::Any,
        };
        // A broken body may not have been read as far as its name.
        if self.site.tool.is_none() && self.flaw.is_some_and(|flaw| flaw != UNDECLARED) {
            let text = &self.cursor.text[..markup];
            self.site = named_tool(text, &self.around.request.tools)
                .map(Tool::site)
                .unwrap_or_default();
        }
        let counts = counts_at(strength, self.around);
        let is_attempt = self.around.seeks_attempted_calls && self.site.tool.is_some();
        if !counts && !is_attempt {
            return Ok(None);
        }
        if strength != Strength::Any && self.flaw.is_none() {
            self.details = self
                .calls
                .iter()
                .flat_map(|call| self.schema_faults(call))
                .collect();
            self.flaw = if self.details.is_empty() {
                (!counts).then_some(UNMARKED)
            } else {
                Some(UNFIT)
            };
        }
        Ok(Some(Block {
            rule: row.rule,
            is_strong: strength == Strength::Any,
            is_plain: strength == Strength::Whole
                || (strength == Strength::Line
                    && matches!(row.family, Family::Envelope | Family::Python)),
            length: self.cursor.at,
            markup,
            calls: std::mem::take(&mut self.calls),
            flaw: self.flaw,
            details: std::mem::take(&mut self.details),
            site: std::mem::take(&mut self.site),
            repairs: std::mem::take(&mut self.repairs),
        }))
    }

    /// Reads openers until a body starts, and then that body.
    fn body(&mut self, candidates: Rows) -> Result<(), Stop> {
        if self.call(candidates, false)? {
            return Ok(());
        }
        let (mut owners, mut last) = (candidates, "");
        for _ in 0..MOST_OPENERS {
            // Before an opener of another row, or in "I use <tool_call>⏎<tool_call>…", the first
            // opener is a mere mention.
            let (rows, after) = longest(self.cursor, owners, |row| row.open)?.ok_or(Stop::Text)?;
            let opener = &after.text[self.cursor.at..after.at];
            let is_repeated =
                std::mem::replace(&mut last, opener) == opener && !self.seen.is_empty();
            if is_repeated && (self.weak.is_some() || self.around.place == Place::MidLine) {
                break;
            }
            owners = rows;
            self.admit(rows);
            self.cursor = after.after_space();
            let family = self.weak.map(|row| row.family);
            if self.call(
                if family.is_none() {
                    Rows::WRAPPABLE
                } else {
                    self.allowed
                },
                true,
            )? || (matches!(family, None | Some(Family::Envelope)) && self.envelopes()?)
                || (matches!(family, None | Some(Family::Envelope | Family::Python))
                    && self.python_calls()?)
            {
                return Ok(());
            }
        }
        Err(Stop::Text)
    }

    /// Reads a head of one of `rows` and its arguments, if both start here.
    fn call(&mut self, rows: Rows, is_wrapped: bool) -> Result<bool, Stop> {
        let (heads, after) = match longest(self.cursor, rows, |row| row.head)? {
            Some(head) => head,
            None if !is_wrapped => return Ok(false),
            None => match longest(self.cursor, rows, |row| row.inner_head)? {
                // A bare name fits many rows, and says nothing new of which one this is.
                Some((heads, after)) if !heads.and(self.seen).is_empty() => {
                    (heads.and(self.seen), after)
                }
                Some(head) => head,
                None => return Ok(false),
            },
        };
        let is_plain_xml = self
            .weak
            .is_some_and(|row| row.pair.is_some_and(Pair::is_element));
        if is_plain_xml
            && !self
                .around
                .shows_tool_tag
                .get_or_init(|| shows_tool_tag(self.around.request))
        {
            return Ok(false);
        }
        let (start, seen, votes) = (self.cursor, self.seen, self.votes);
        self.admit(heads);
        (self.cursor, self.head) = (after, after.name);
        let started = self.arguments(heads)?;
        if !started {
            (self.cursor, self.seen, self.votes) = (start, seen, votes);
        }
        Ok(started)
    }

    /// Reads the arguments after a head of one of the rows `heads`, if any start here.
    fn arguments(&mut self, heads: Rows) -> Result<bool, Stop> {
        let (name, next) = (self.head, self.cursor.after_space());
        let families = || heads.iter().map(|(_, row)| row.family);
        let takes_json = self.weak.is_none_or(|row| row.family == Family::Named);
        if families().all(|family| family == Family::BareKeys) && next.sees("{")? {
            // `call:bash{command:…}`
            self.family = Family::BareKeys;
            let tool = self.tool(name)?;
            self.cursor = next;
            let arguments = self.bare_keys(&node_of(tool))?;
            self.emit(name, tool, arguments);
        } else if takes_json && next.sees("(```json;```;) { (\";';};$W)")? {
            // `<function=bash>{"command": …}`
            self.family = Family::Named;
            self.cursor = next;
            self.named_json(name)?;
        } else if self.closer_at(next)?.is_some() {
            // `<function=list></function>` has no arguments.
            self.family = families()
                .max_by_key(|&family| family == Family::KeyValue)
                .unwrap_or(self.family);
            let tool = self.tool(name)?;
            self.emit(name, tool, "{}".into());
        } else {
            // `<function=bash><parameter=command>…`
            return self.tagged_arguments(heads, name);
        }
        Ok(true)
    }

    /// Counts an opening marker for the `rows` that own it, and lets their closers end the block.
    pub fn admit(&mut self, rows: Rows) {
        self.seen = self.seen.or(rows);
        self.count(rows);
    }

    /// Counts a marker towards the block's name only. A closer lets no further markers in.
    fn count(&mut self, rows: Rows) {
        rows.iter()
            .for_each(|(index, _)| self.votes[index] = self.votes[index].saturating_add(1));
    }

    /// The row that names the block: one of the body's family, and then the one with most markers.
    fn identify(&self) -> &'static CallDialect {
        let rank = |&(index, row): &(usize, &CallDialect)| {
            (
                row.family == self.family,
                self.votes[index],
                Some(row.rule) == self.around.previous,
                Reverse(index),
            )
        };
        self.weak
            .or_else(|| self.seen.iter().max_by_key(rank).map(|(_, row)| row))
            .unwrap_or(&CALLS[0])
    }

    /// The end of a closer at `cursor`, of a row whose opener or head was read.
    pub fn closer_at(&self, mut cursor: Cursor<'a>) -> Result<Option<Cursor<'a>>, More> {
        cursor.name = self.head;
        Ok(closer_of(cursor, self.seen)?.map(|(_, after)| after))
    }

    /// Reads the closers after a body, and tells whether there were any.
    fn closers(&mut self) -> Result<bool, More> {
        let (start, rows) = (self.cursor.at, self.seen.or(Rows::STRONG));
        self.cursor.name = self.head;
        while let Some((owners, after)) = self.before_think_closer(|next| closer_of(next, rows))? {
            self.count(owners);
            self.cursor = after;
        }
        Ok(self.cursor.at > start)
    }

    /// What `find` finds after any white space, unless the closer of a thought stands there.
    fn before_think_closer<T>(
        &self,
        find: impl Fn(Cursor<'a>) -> Result<Option<T>, More>,
    ) -> Result<Option<T>, More> {
        let next = self.cursor.after_space();
        if next.after_any(self.around.think_closers)?.is_some() {
            Ok(None)
        } else {
            find(next)
        }
    }
}

/// The stop for a body that the text ends in.
pub(super) fn ran_out(cursor: Cursor<'_>) -> Stop {
    if cursor.ended {
        Stop::Flaw(CUT)
    } else {
        Stop::More
    }
}

/// Whether the prompt has a tag such as `<read_file>`. A user's message must also speak of tools,
/// since a user may paste XML that has such a tag by chance.
fn shows_tool_tag(request: &Request) -> bool {
    let has_tag = |text: &str| {
        let mut tags = Cursor::new(text, true)
            .with_tools(&request.tools)
            .brackets();
        tags.any(|tag| tag.sees("<$D>") == Ok(true))
    };
    request.history.texts().any(|(role, text)| match role {
        Role::System | Role::Developer => has_tag(&text.decode()),
        Role::User => {
            has_tag(&text.decode()) && text.source().to_ascii_lowercase().contains("tool")
        }
        _ => false,
    })
}
