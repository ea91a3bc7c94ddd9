//! The family whose JSON holds both the name and the arguments.

use super::block::{BlockReader, Stop, node_of};
use super::pattern::Cursor;
use super::{AMBIGUOUS, BROKEN, Family, Place, UNDECLARED};
use crate::basics::Completion;
use crate::json::{Raw, Shape};
use crate::schema::Node;
use crate::turn::Tools;

const NAMES: [&str; 3] = ["name", "tool_name", "recipient_name"];
const ARGUMENTS: [&str; 4] = ["arguments", "parameters", "args", "input"];
const NESTS: [&str; 2] = ["function", "tool_uses"];
const IGNORED: [&str; 3] = ["id", "tool_call_id", "type"];
const NAME_KEY: &str = "(\";')(name;tool_name;recipient_name)(\";') : ";
const DEEPEST: usize = 4;

impl BlockReader<'_> {
    /// Reads the envelopes that start here, if any do.
    pub fn envelopes(&mut self) -> Result<bool, Stop> {
        if !self.cursor.sees("(```json;```;) ([;) { (\";';$W)")? {
            return Ok(false);
        }
        self.family = Family::Envelope;
        let is_fenced = self.cursor.eat("```(json;) ")?;
        loop {
            let is_named = self.look_at_keys()?;
            let may_repair = match self.weak {
                Some(row) if row.closer_suffices => is_named && self.around.place != Place::MidLine,
                _ => true,
            };
            let tools = &self.around.request.tools;
            let text = self.json(may_repair, |text| Envelope::around(text, tools))?;
            self.envelope(Raw::new(&text), 0)?;
            let Some(next) = self.cursor.after_space().after_separator()? else { break };
            self.cursor = next;
        }
        self.close_fence(is_fenced).map(|()| true)
    }

    /// Judges as much of the first object as has come, so that data and undeclared names are not
    /// held to their end. Tells whether it starts with a name, or its other keys lead up to one.
    fn look_at_keys(&mut self) -> Result<bool, Stop> {
        let Some(mut cursor) = self.cursor.after("([;) { ")? else { return Ok(false) };
        for _ in 0..=IGNORED.len() + 1 {
            if let Some(value) = cursor.after(NAME_KEY)? {
                // `"name": <function-name>` and `"name": ...` are a prompt's template.
                if value.sees("(<;.;…;\"<)")? {
                    return Err(Stop::Text);
                }
                let Some(name) = value.after("(\";')$N(\";')")? else {
                    return if self.is_bare() { Err(Stop::Text) } else { Ok(false) };
                };
                self.tool(name.name)?;
                return self.look_at_key(name.after(" , ")?).map(|()| true);
            }
            self.look_at_key(Some(cursor))?;
            let skipped = ["\"$W\" : (\"$W\";$W) , ", "\"function\" : { ", "\"tool_uses\" : [ { "];
            let Some(next) = cursor.after_any(&skipped)? else { break };
            cursor = next;
        }
        Ok(false)
    }

    fn look_at_key(&self, cursor: Option<Cursor<'_>>) -> Result<(), Stop> {
        match cursor.filter(|_| self.weak.is_some()).map(|cursor| cursor.after("\"$N\"")).transpose()?.flatten() {
            Some(key) if !is_envelope_key(key.name) => Err(Stop::Text),
            _ => Ok(()),
        }
    }

    fn is_bare(&self) -> bool {
        self.weak.is_some_and(|row| row.closer_suffices)
    }

    /// The stop for JSON that is not a call: data, unless strong markup says otherwise.
    fn not_a_call(&self) -> Stop {
        if self.weak.is_some() { Stop::Text } else { Stop::Fault(BROKEN) }
    }

    fn envelope(&mut self, value: Raw<'_>, depth: usize) -> Result<(), Stop> {
        if depth > DEEPEST || value.is_blank() || !(value.is_array() || value.is_object()) {
            return Err(self.not_a_call());
        }
        if value.is_array() {
            return value.items().try_for_each(|item| self.envelope(item, depth + 1));
        }
        let members: Vec<_> = value.members().filter(|(key, _)| !IGNORED.contains(&&**key)).collect();
        let under = |keys: &[&str]| {
            let mut values = members.iter().filter(|(key, _)| keys.contains(&&**key)).map(|&(_, value)| value);
            (values.next(), values.next().is_some())
        };
        match (&members[..], under(&NAMES), under(&ARGUMENTS)) {
            // `{"name": "a", "tool_name": "b", …}`
            (_, (_, true), _) | (_, _, (_, true)) => Err(Stop::Fault(AMBIGUOUS)),
            // `{"function": {"name": …}}`
            ([(key, nested)], ..) if NESTS.contains(&&**key) => self.envelope(*nested, depth + 1),
            ([_, _], (Some(name), _), (Some(arguments), _)) => self.enveloped(&name.text(), arguments),
            _ if self.weak.is_some() => Err(Stop::Text),
            // Inside strong markup only: `{"name": "list"}` and `{"bash": {"command": …}}`.
            ([_], (Some(name), _), _) => self.enveloped(&name.text(), Raw::NULL),
            ([(name, arguments)], ..) if arguments.is_object() => self.enveloped(name, *arguments),
            (_, (None, _), _) => Err(Stop::Fault(UNDECLARED)),
            _ => Err(Stop::Fault(BROKEN)),
        }
    }

    fn enveloped(&mut self, name: &str, arguments: Raw<'_>) -> Result<(), Stop> {
        let tool = self.tool(name)?;
        let text = match arguments.as_str() {
            _ if arguments.is_blank() => "{}".into(),
            Some(text) if Raw::parse_object(&text).is_some() => text.into_owned(),
            Some(text) => self.repair(&text, node_of(tool), Completion::Unproven)?,
            None => arguments.source().into(),
        };
        let arguments = Raw::new(&text);
        // An open schema would accept the tool's own definition as arguments.
        let is_definition = || {
            arguments.get("type").text() == "object"
                && arguments.get("properties").is_object()
                && !node_of(tool).declares("properties")
        };
        if !arguments.is_object() || is_definition() {
            return Err(self.not_a_call());
        }
        self.emit(name, tool, text);
        Ok(())
    }
}

impl<'a> Cursor<'a> {
    /// The start of an envelope that is joined to the one before.
    fn after_separator(self) -> Result<Option<Cursor<'a>>, Stop> {
        let next = if matches!(self.peek()?, Some(b',' | b';')) { self.moved(self.at + 1).after_space() } else { self };
        Ok(next.sees("{")?.then_some(next))
    }
}

fn is_envelope_key(key: &str) -> bool {
    envelope_keys().any(|known| known == key)
}

fn envelope_keys() -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().chain(ARGUMENTS).chain(NESTS).chain(IGNORED)
}

/// The keys that JSON repair may expect of an envelope, and below its arguments those of the tool.
#[derive(Clone)]
struct Envelope<'a> {
    node: Node<'a>,
    is_inside: bool,
}

impl<'a> Envelope<'a> {
    /// The shape of the broken `text`. It knows the arguments' keys only if the text names one
    /// declared tool.
    fn around(text: &str, tools: &'a Tools) -> Self {
        let cursor = Cursor::new(text, true);
        let mut named = memchr::memchr2_iter(b'"', b'\'', text.as_bytes()).filter_map(|at| {
            let name = cursor.moved(at).after(NAME_KEY).ok()??.after("(\";')(functions.;)$N").ok()??;
            tools.get(name.name)
        });
        let first = named.next().filter(|first| named.all(|other| other.name == first.name));
        Self { node: node_of(first), is_inside: false }
    }
}

impl Shape for Envelope<'_> {
    fn declared(&self) -> impl Iterator<Item = &str> {
        let outer = envelope_keys().filter(|_| !self.is_inside).map(|key| key as &str);
        outer.chain(self.node.declared().filter(|_| self.is_inside))
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        self.node.required().filter(|_| self.is_inside)
    }

    fn declares(&self, key: &str) -> bool {
        if self.is_inside { self.node.declares(key) } else { is_envelope_key(key) }
    }

    fn forbids(&self, key: &str) -> bool {
        if self.is_inside { self.node.forbids(key) } else { !is_envelope_key(key) && self.node.declared().count() > 0 }
    }

    fn member(&self, key: &str) -> Self {
        match key {
            _ if self.is_inside => Self { node: self.node.member(key), is_inside: true },
            _ if NESTS.contains(&key) => self.clone(),
            _ if ARGUMENTS.contains(&key) => Self { node: self.node.clone(), is_inside: true },
            _ => Self { node: Node::ANY, is_inside: true },
        }
    }

    fn item(&self, index: usize) -> Self {
        if self.is_inside { Self { node: self.node.item(index), is_inside: true } } else { self.clone() }
    }
}
