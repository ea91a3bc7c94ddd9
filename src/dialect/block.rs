//! Reads one block of call markup: its openers, a body of any family, and its closers.
//!
//! In `<tool_call><function=bash><parameter=command>ls</parameter></function></tool_call>`, the
//! *opener* `<tool_call>` names no tool, the *head* `<function=bash>` does, and the *body* holds
//! the arguments.
//!
//! Models mix rows, so the markers of all strong rows combine freely, and the row that owns most of
//! them names the block. A weak row is also ordinary text, and is read only as itself.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashMap;

use super::calls::{END_TOKENS, Pair, Patterns};
use super::damaged::{bracket_step, named_tool};
use super::pattern::{Cursor, More};
use super::prefix_filter::{DEPTH, candidates};
use super::rows::{Rows, closer_of, longest};
use super::{
    AMBIGUOUS, CALLS, CUT, CallDialect, FORBIDDEN, Family, Strength, UNDECLARED, UNFIT, UNMARKED,
};
use crate::basics::Completion;
use crate::json::Raw;
use crate::record::{Log, Repair, Rule, Site};
use crate::schema::{self, Node, Schema, Verdict};
use crate::settings::Settings;
use crate::turn::conversation::Role;
use crate::turn::{Call, Request, Tool};

const MOST_OPENERS: usize = 4;

/// Where in the text an opener stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Only calls precede it in the content.
    Start,
    LineStart,
    MidLine,
}

/// What the reader must know beyond the text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surroundings<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub place: Place,
    /// How the text ended, once it has.
    pub end: Option<Completion>,
    /// Nothing that follows could excuse a strong block that names the wrong tool, so reading may
    /// stop at the name.
    pub stop_at_name: bool,
    /// A weak form that does not count in this place is read all the same, as an attempt at a call.
    pub seeks_attempts: bool,
    /// The closers of the thought that the block stands in, which are not the block's.
    pub think_closers: Patterns,
    /// The row of the block just before, whose wrapper may still be open.
    pub previous: Option<Rule>,
    /// Whether the prompt shows a tool's name as a tag. The history is searched once, when that
    /// first matters.
    pub shows_tool_tag: &'a OnceCell<bool>,
}

/// Markup that holds one call or several.
#[derive(Debug)]
pub(crate) struct Block {
    pub rule: Rule,
    /// Its markers are never ordinary text.
    pub is_strong: bool,
    /// Its bytes, with any end token that follows.
    pub length: usize,
    /// Its bytes without that token.
    pub markup: usize,
    pub calls: Vec<Call>,
    /// Why it cannot be a call.
    pub fault: Option<Rule>,
    /// What the parser or the schema said of that fault, for the model.
    pub details: Vec<String>,
    /// The last declared tool that it names.
    pub site: Site,
    /// What JSON repair did to its body.
    pub repairs: Vec<Repair>,
}

/// Why a parser gave no call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    More,
    /// No body starts here.
    Text,
    Fault(Rule),
}

impl From<More> for Stop {
    fn from(_: More) -> Self {
        Self::More
    }
}

/// The block at the start of `text`, or else the bytes that were read in vain.
pub(crate) fn read(text: &str, around: &Surroundings<'_>) -> Result<Result<Block, usize>, More> {
    let candidates = candidates(text, around.place, &around.request.tools);
    let start = Cursor::new(text, around.end.is_some()).with_tools(&around.request.tools);
    let strong = Some(candidates.and(Rows::STRONG)).filter(|rows| !rows.is_empty());
    if strong.is_some() && text.len() < DEPTH && around.end.is_none() {
        return Err(More);
    }
    let weak = candidates.without(Rows::STRONG).iter().filter(|(_, row)| {
        counts_at(row.strength, around)
            || around.seeks_attempts
            || (row.closer_suffices && !text.starts_with('`'))
    });
    let mut wasted = 0;
    for rows in strong
        .into_iter()
        .chain(weak.map(|(index, _)| Rows::one(index)))
    {
        let opens = |(_, row): (_, &CallDialect)| {
            [row.open, row.head]
                .iter()
                .any(|markers| !matches!(start.after_any(markers), Ok(None)))
        };
        if !rows.iter().any(opens) {
            continue;
        }
        let mut reader = BlockReader::new(start, around, rows);
        match reader.block(rows)? {
            Some(block) if block.length > 0 => return Ok(Ok(block)),
            _ => wasted += reader.cursor.at,
        }
    }
    Ok(Err(wasted))
}

fn counts_at(strength: Strength, around: &Surroundings<'_>) -> bool {
    match strength {
        Strength::Any => true,
        Strength::Line => around.place != Place::MidLine,
        Strength::Whole => around.place == Place::Start && around.request.format.is_none(),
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
    pub fault: Option<Rule>,
    pub details: Vec<String>,
    pub site: Site,
    pub repairs: Vec<Repair>,
    /// For each row, how many of the markers that were read it owns.
    votes: [u8; CALLS.len()],
}

impl<'a> BlockReader<'a> {
    fn new(cursor: Cursor<'a>, around: &'a Surroundings<'a>, rows: Rows) -> Self {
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
            fault: None,
            details: Vec::new(),
            site: Site::default(),
            repairs: Vec::new(),
            votes: [0; CALLS.len()],
        }
    }

    fn block(&mut self, candidates: Rows) -> Result<Option<Block>, More> {
        match self.body(candidates) {
            Ok(()) => {}
            Err(Stop::More) => return Err(More),
            Err(Stop::Text) => return Ok(None),
            Err(Stop::Fault(fault)) if !self.skip_broken(fault)? => return Ok(None),
            Err(Stop::Fault(_)) => {}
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
        if self.site.tool.is_none() && self.fault.is_some_and(|fault| fault != UNDECLARED) {
            let text = &self.cursor.text[..markup];
            self.site = named_tool(text, &self.around.request.tools)
                .map(Tool::site)
                .unwrap_or_default();
        }
        let counts = counts_at(strength, self.around);
        if !counts && !(self.around.seeks_attempts && self.site.tool.is_some()) {
            return Ok(None);
        }
        if strength != Strength::Any && self.fault.is_none() {
            self.details = self
                .calls
                .iter()
                .flat_map(|call| self.schema_faults(call))
                .collect();
            self.fault = if self.details.is_empty() {
                (!counts).then_some(UNMARKED)
            } else {
                Some(UNFIT)
            };
        }
        Ok(Some(Block {
            rule: row.rule,
            is_strong: strength == Strength::Any,
            length: self.cursor.at,
            markup,
            calls: std::mem::take(&mut self.calls),
            fault: self.fault,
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

    /// The declared tool that `written` names.
    pub fn declared(&self, written: &str) -> Option<&'a Tool> {
        let tools = &self.around.request.tools;
        let prefixes = ["functions.", "default_api.", "default_api:"];
        let name = prefixes
            .iter()
            .find_map(|prefix| written.strip_prefix(prefix))
            .unwrap_or(written);
        tools
            .get(written)
            .or_else(|| tools.get(name))
            .or_else(|| tools.get(without_counter(name)?))
            .or_else(|| {
                // Gemma makes up a namespace, as in `call:files:write_file`. One that a declared
                // name has may mean that tool.
                let (namespace, name) =
                    name.rsplit_once(':').filter(|_| self.has_bare_key_head())?;
                tools
                    .get(name)
                    .filter(|_| !tools.iter().any(|tool| tool.name.contains(namespace)))
            })
    }

    fn has_bare_key_head(&self) -> bool {
        self.weak.is_none()
            && self
                .seen
                .iter()
                .all(|(_, row)| row.family == Family::BareKeys)
    }

    /// Like [`declared`](Self::declared), and notes the fault if the tool may not be called.
    pub fn tool(&mut self, written: &str) -> Result<Option<&'a Tool>, Stop> {
        let (request, tool) = (self.around.request, self.declared(written));
        if let Some(tool) = tool {
            self.site = tool.site();
        }
        let fault = match tool {
            // `{"name": "my-package", …}` is data.
            None if self.site.tool.is_none()
                && self.weak.is_some_and(|row| row.strength == Strength::Whole) =>
            {
                return Err(Stop::Text);
            }
            Some(tool) if request.stored || !request.choice.allows(&tool.name) => FORBIDDEN,
            Some(tool) if !tool.freeform => return Ok(Some(tool)),
            _ => UNDECLARED,
        };
        self.fault.get_or_insert(fault);
        if self.gives_up() {
            Err(Stop::Fault(fault))
        } else {
            Ok(tool)
        }
    }

    /// Whether the rest of the block is not worth holding, as after `<tool_call>{"name":
    /// "unknown"`.
    fn gives_up(&self) -> bool {
        let is_misnamed = self
            .fault
            .is_some_and(|fault| [UNDECLARED, FORBIDDEN].contains(&fault));
        self.around.stop_at_name && self.weak.is_none() && is_misnamed && self.calls.is_empty()
    }

    /// Adds a call to `tool`, whose name was `written` so, if that tool is declared.
    pub fn emit(&mut self, written: &str, tool: Option<&Tool>, arguments: String) {
        if matches!(self.family, Family::Envelope | Family::Named) && has_two_values(&arguments) {
            self.fault.get_or_insert(AMBIGUOUS);
        }
        // Kimi loses its way if the history has ids of another form than its own.
        let is_id = written.starts_with("functions.") && without_counter(written).is_some();
        let id = if is_id { written.into() } else { String::new() };
        self.calls.extend(tool.map(|tool| Call {
            id,
            name: tool.name.clone(),
            arguments,
            ..Call::default()
        }));
    }

    fn schema_faults(&self, call: &Call) -> Vec<String> {
        let schema = self.declared(&call.name).and_then(Tool::schema);
        let (settings, scratch) = (self.around.settings, &mut Log::default());
        let verdict = schema::mend(
            &call.arguments,
            schema,
            Completion::Proven,
            settings,
            &self.site,
            scratch,
        );
        let Verdict::Refused(faults) = verdict else {
            return Vec::new();
        };
        faults
            .iter()
            .map(|fault| format!("{}: {fault}", call.name))
            .collect()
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

    /// Finds the end of a block whose body cannot be read, so that nothing inside it is taken for a
    /// call. Tells whether it is a block at all.
    fn skip_broken(&mut self, fault: Rule) -> Result<bool, More> {
        self.fault.get_or_insert(fault);
        let has_closer = self
            .seen
            .iter()
            .any(|(_, row)| !(row.close.is_empty() && row.end.is_empty()));
        if self.gives_up() {
            return Ok(true);
        }
        if let Some(row) = self.weak.filter(|_| fault != CUT && !has_closer) {
            if closer_of(self.cursor, Rows::STRONG)?.is_some() {
                return Ok(true);
            }
            // After prose, `search(query)` is more likely a signature than an attempt at a call.
            let is_attempt =
                self.around.seeks_attempts && self.cursor.moved(0).sees("([;{;`;$W$P $W =)")?;
            return Ok(
                (counts_at(row.strength, self.around) || is_attempt) && self.skip_brackets()?
            );
        }
        if fault != CUT {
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

pub(super) fn node_of(tool: Option<&Tool>) -> Node<'_> {
    tool.and_then(Tool::schema).map_or(Node::ANY, Schema::root)
}

/// The stop for a body that the text ends in.
pub(super) fn ran_out(cursor: Cursor<'_>) -> Stop {
    if cursor.ended {
        Stop::Fault(CUT)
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

/// Whether one key of `arguments` has different values.
fn has_two_values(arguments: &str) -> bool {
    let mut values = HashMap::new();
    let mut members = Raw::new(arguments).members();
    members.any(|(key, value)| {
        values
            .insert(key, value.source())
            .is_some_and(|other| other != value.source())
    })
}

/// `functions.bash:0` without its `:0`.
fn without_counter(name: &str) -> Option<&str> {
    name.rsplit_once(':')
        .filter(|(_, counter)| counter.parse::<u64>().is_ok())
        .map(|(name, _)| name)
}
