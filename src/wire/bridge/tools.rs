//! Tools as Chat Completions declares them, under names that it accepts.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use xxhash_rust::xxh3::xxh3_64;

use crate::json::{Object, Quoted, Raw, list};
use crate::turn::Request;
use crate::wire::Fault;
use crate::wire::blocks::typed;

const LONGEST_NAME: usize = 64;

/// The `tools` of a request.
#[derive(Debug, Default)]
pub struct Functions<'a> {
    declared: Vec<Function<'a>>,
    names: HashSet<String>,
}

#[derive(Debug)]
struct Function<'a> {
    name: String,
    /// The inside of a JSON string.
    description: Cow<'a, str>,
    parameters: Raw<'a>,
    strict: Raw<'a>,
}

impl<'a> Functions<'a> {
    /// Declares a function. Fails if its name is taken, since a call could then reach the wrong tool.
    pub fn add(
        &mut self,
        name: &str,
        description: Cow<'a, str>,
        parameters: Raw<'a>,
        strict: Raw<'a>,
    ) -> Result<(), Fault> {
        let short = alias(name).into_owned();
        if name.is_empty() {
            return Err(super::invalid("a tool has no name"));
        } else if !self.names.insert(short.clone()) {
            return Err(super::invalid(format!("two tools collide under the name {}", Quoted(name))));
        }
        self.declared.push(Function { name: short, description, parameters, strict });
        Ok(())
    }

    /// Whether `name` is declared.
    pub fn has(&self, name: &str) -> bool {
        self.names.contains(&*alias(name))
    }

    /// Adds them to `chat`. Servers refuse a `choice` or `parallel` with no tools.
    pub fn write(&self, choice: Option<String>, parallel: Raw<'_>, chat: Object) -> Result<Object, Fault> {
        if !self.declared.is_empty() {
            let chat = chat.with("tools", list(&self.declared)).with_some("tool_choice", choice);
            return Ok(chat.with_given("parallel_tool_calls", parallel));
        }
        match choice.as_deref() {
            None | Some("\"auto\"" | "\"none\"") => Ok(chat),
            Some(_) => Err(super::uncarried("a tool_choice that no function can meet")),
        }
    }
}

impl Display for Function<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (name, description) = (Quoted(&self.name), &self.description);
        write!(out, r#"{{"type":"function","function":{{"name":{name},"description":"{description}""#)?;
        for (key, value) in [("parameters", self.parameters), ("strict", self.strict)] {
            if !value.is_null() {
                write!(out, r#","{key}":{value}"#)?;
            }
        }
        out.write_str("}}")
    }
}

/// The `tool_choice` that forces the function `name`.
pub fn named_choice(name: &str) -> String {
    typed("function").with("function", Object::new().with_text("name", &alias(name))).finish()
}

/// `name`, or if it is too long its two ends around its hash: the end tells the tools of one server apart.
pub fn alias(name: &str) -> Cow<'_, str> {
    const HEAD: usize = 22;
    const TAIL: usize = LONGEST_NAME - HEAD - "_01234567_".len();
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let (head, tail) = (name.floor_char_boundary(HEAD), name.ceil_char_boundary(name.len() - TAIL));
    format!("{}_{:08x}_{}", &name[..head], xxh3_64(name.as_bytes()) >> 32, &name[tail..]).into()
}

/// Undoes [`alias`].
pub(super) fn declared_name(request: &Request, name: &mut String) {
    if let Some(tool) = request.tools.iter().find(|tool| tool.name.len() > LONGEST_NAME && alias(&tool.name) == *name) {
        name.clone_from(&tool.name);
    }
}
