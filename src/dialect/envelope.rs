//! The family whose JSON holds both the name and the arguments, as in
//! `{"name": "bash", "arguments": {"command": "ls"}}`. Such an object is an *envelope*.

use super::calls::FENCE;
use super::damaged::named_tool;
use super::pattern::{Cursor, More};
use super::reader::{BlockReader, Stop};
use super::tools::node_of;
use super::{AMBIGUOUS, BROKEN, Family, Place, UNDECLARED};
use crate::basics::Completion;
use crate::json::{Raw, Shape};
use crate::schema::Node;
use crate::turn::{Tool, Tools};

/// The keys that JSON repair is told to expect.
const COMMON_KEYS: &str = "name tool_name function_name recipient_name arguments parameters params args input \
    function tool_calls tool_uses id tool_call_id type";
const QUOTED_WORD: &str = "(\";')$N(\";')";
/// How many keys may come before the name, those of wrappers included.
const MOST_KEYS: usize = 6;
const DEEPEST: usize = 5;

/// What a key of an envelope stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// `name`, `tool_name`, `functionName`
    Name,
    /// `arguments`, `params`, `tool_input`
    Arguments,
    /// `function`, `tool`, `tool_calls`: the name if its value is a string, and else more
    /// envelopes.
    Holder,
    /// `id`, `type`
    Ignored,
}

impl Role {
    /// Models coin keys from a few words, so a key is judged by its parts.
    fn of(key: &str) -> Option<Self> {
        let key = key.to_ascii_lowercase().replace(['_', '-'], "");
        let subjects = ["tool", "function", "func", "fn", "api", "recipient"];
        let rest = subjects
            .iter()
            .find_map(|subject| key.strip_prefix(subject));
        match rest.unwrap_or(&key) {
            "name" => Some(Self::Name),
            "arguments" | "args" | "kwargs" | "parameters" | "params" | "input" => {
                Some(Self::Arguments)
            }
            "id" | "callid" | "useid" | "type" | "index" => Some(Self::Ignored),
            "" | "call" | "calls" | "use" | "uses" => rest.map(|_| Self::Holder),
            _ => None,
        }
    }
}

/// Whether an object whose first key is an envelope's starts at `cursor`.
pub(super) fn starts_envelope(cursor: Cursor<'_>) -> Result<bool, More> {
    Ok(cursor
        .after("{ (\";')$N(\";')")?
        .is_some_and(|key| Role::of(key.name).is_some()))
}

impl<'a> BlockReader<'a> {
    /// Reads the envelopes that start here, if any do.
    pub fn envelopes(&mut self) -> Result<bool, Stop> {
        let mut start = self.cursor;
        let is_fenced = start.eat(FENCE)?;
        if !start.sees("([;) { (\";';$W)")? {
            return Ok(false);
        }
        (self.family, self.cursor) = (Family::Envelope, start);
        loop {
            let is_named = self.look_at_keys()?;
            let may_repair = !self.is_bare() || (is_named && self.around.place != Place::MidLine);
            let tools = &self.around.request.tools;
            let text = self.json(may_repair, |text| Envelope::around(text, tools))?;
            self.envelope(Raw::new(&text), 0)?;
            let next = self.cursor.after_separator()?;
            if !next.sees("{")? && !next.after("[ ")?.map_or(Ok(false), starts_envelope)? {
                break;
            }
            self.cursor = next;
        }
        self.close_fence(is_fenced).map(|()| true)
    }

    /// Judges as much of the first object as has come, so that data and undeclared names are not
    /// held to their end. Tells whether it starts with a name, or its other keys lead up to one.
    fn look_at_keys(&mut self) -> Result<bool, Stop> {
        let Some(mut cursor) = self.cursor.after("([;) { ")? else {
            return Ok(false);
        };
        for _ in 0..MOST_KEYS {
            let Some((role, value)) = self.key(cursor, None)? else {
                break;
            };
            let next = match role {
                // `"name": <function-name>` and `"name": ...` are a prompt's template.
                Role::Name if value.sees("(<;.;…;\"<)")? => return Err(Stop::Text),
                Role::Holder if value.sees("([;) {")? => value.after("([;) { ")?,
                Role::Name | Role::Holder => {
                    let Some(name) = value.after(QUOTED_WORD)? else {
                        return if self.is_bare() {
                            Err(Stop::Text)
                        } else {
                            Ok(false)
                        };
                    };
                    let tool = self.tool(name.name)?;
                    name.after(" , ")?
                        .map(|next| self.key(next, tool))
                        .transpose()?;
                    return Ok(true);
                }
                _ => value.after("(\"$W\";$W) , ")?,
            };
            let Some(next) = next else { break };
            cursor = next;
        }
        Ok(false)
    }

    /// The role of the key at `cursor`, and the start of its value. In a weak form, a key that is
    /// neither an envelope's nor a parameter of `tool` shows data, as in `{"name": "bash",
    /// "version"`.
    fn key(
        &self,
        cursor: Cursor<'a>,
        tool: Option<&Tool>,
    ) -> Result<Option<(Role, Cursor<'a>)>, Stop> {
        let Some(key) = cursor.after(QUOTED_WORD)? else {
            return Ok(None);
        };
        let role = Role::of(key.name);
        // A tool's definition has a description, and so may its arguments.
        let is_parameter = key.name != "description" && node_of(tool).declares(key.name);
        if role.is_none() && self.weak.is_some() && !is_parameter {
            return Err(Stop::Text);
        }
        Ok(key
            .after(" : ")?
            .map(|value| (role.unwrap_or(Role::Ignored), value)))
    }

    fn is_bare(&self) -> bool {
        self.weak.is_some_and(|row| row.closer_suffices)
    }

    /// The stop for JSON that is not a call: data, unless strong markup says otherwise.
    fn not_a_call(&self) -> Stop {
        if self.weak.is_some() {
            Stop::Text
        } else {
            Stop::Flaw(BROKEN)
        }
    }

    fn envelope(&mut self, value: Raw<'_>, depth: usize) -> Result<(), Stop> {
        if depth > DEEPEST || value.is_blank() || !(value.is_array() || value.is_object()) {
            return Err(self.not_a_call());
        }
        if value.is_array() {
            return value
                .items()
                .try_for_each(|item| self.envelope(item, depth + 1));
        }
        let role = |key: &str, value: Raw<'_>| match Role::of(key) {
            Some(Role::Holder) if value.as_str().is_some() => Some(Role::Name),
            role => role,
        };
        let members = value
            .members()
            .map(|(key, value)| (role(&key, value), key, value));
        let members: Vec<_> = members
            .filter(|(role, ..)| *role != Some(Role::Ignored))
            .collect();
        let under = |wanted| -> Vec<_> {
            members
                .iter()
                .filter(|(role, ..)| *role == Some(wanted))
                .map(|&(.., value)| value)
                .collect()
        };
        match (
            &members[..],
            &under(Role::Name)[..],
            &under(Role::Arguments)[..],
        ) {
            // `{"name": "a", "tool_name": "b", …}`
            (_, [_, _, ..], _) | (_, _, [_, _, ..]) => Err(Stop::Flaw(AMBIGUOUS)),
            // `{"tool_calls": [{"function": {"name": …}}]}`
            ([(Some(Role::Holder), _, nested)], ..) => self.envelope(*nested, depth + 1),
            ([_, _], [name], [arguments]) => self.enveloped(&name.text(), *arguments),
            // `{"tool": "bash", "command": "ls"}` is an attempt at a call, and may have lost a key
            // to the envelope.
            ([_, _, ..], [name], [])
                if self.declared(&name.text()).is_some_and(|tool| {
                    members
                        .iter()
                        .all(|(role, key, _)| role.is_some() || node_of(Some(tool)).declares(key))
                }) =>
            {
                Err(Stop::Flaw(BROKEN))
            }
            _ if self.weak.is_some() => Err(Stop::Text),
            // Inside strong markup only: `{"name": "list"}` and `{"bash": {"command": …}}`.
            ([_], [name], _) => self.enveloped(&name.text(), Raw::NULL),
            ([(_, name, arguments)], ..) if arguments.is_object() => {
                self.enveloped(name, *arguments)
            }
            (_, [], _) if named_tool(value.source(), &self.around.request.tools).is_none() => {
                Err(Stop::Flaw(UNDECLARED))
            }
            _ => Err(Stop::Flaw(BROKEN)),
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
            let key = cursor.moved(at).after(QUOTED_WORD).ok()??;
            let name = key.after(" : (\";')(functions.;)$N").ok()??;
            tools
                .get(name.name)
                .filter(|_| matches!(Role::of(key.name), Some(Role::Name | Role::Holder)))
        });
        let first = named
            .next()
            .filter(|first| named.all(|other| other.name == first.name));
        Self {
            node: node_of(first),
            is_inside: false,
        }
    }
}

impl Shape for Envelope<'_> {
    fn declared(&self) -> impl Iterator<Item = &str> {
        let outer = COMMON_KEYS.split(' ').filter(|_| !self.is_inside);
        outer.chain(self.node.declared().filter(|_| self.is_inside))
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        self.node.required().filter(|_| self.is_inside)
    }

    fn declares(&self, key: &str) -> bool {
        if self.is_inside {
            self.node.declares(key)
        } else {
            Role::of(key).is_some()
        }
    }

    fn forbids(&self, key: &str) -> bool {
        if self.is_inside {
            self.node.forbids(key)
        } else {
            Role::of(key).is_none() && self.node.declared().count() > 0
        }
    }

    fn member(&self, key: &str) -> Self {
        match Role::of(key) {
            _ if self.is_inside => Self {
                node: self.node.member(key),
                is_inside: true,
            },
            Some(Role::Holder) => self.clone(),
            Some(Role::Arguments) => Self {
                node: self.node.clone(),
                is_inside: true,
            },
            _ => Self {
                node: Node::ANY,
                is_inside: true,
            },
        }
    }

    fn item(&self, index: usize) -> Self {
        if self.is_inside {
            Self {
                node: self.node.item(index),
                is_inside: true,
            }
        } else {
            self.clone()
        }
    }
}
