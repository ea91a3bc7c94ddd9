//! Matches the name in a block to a declared tool, and makes the block's calls.

use std::collections::HashMap;

use super::reader::{BlockReader, Stop};
use super::{AMBIGUOUS, FORBIDDEN, Family, Strength, UNDECLARED};
use crate::basics::Completion;
use crate::json::Raw;
use crate::record::Log;
use crate::schema::{self, Node, Schema, Verdict};
use crate::turn::{Call, Tool};

impl<'a> BlockReader<'a> {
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

    /// Like [`declared`](Self::declared), and notes the flaw if the tool may not be called.
    pub fn tool(&mut self, written: &str) -> Result<Option<&'a Tool>, Stop> {
        let (request, tool) = (self.around.request, self.declared(written));
        if let Some(tool) = tool {
            self.site = tool.site();
        }
        let flaw = match tool {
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
        self.flaw.get_or_insert(flaw);
        if self.gives_up() {
            Err(Stop::Flaw(flaw))
        } else {
            Ok(tool)
        }
    }

    /// Whether the rest of the block is not worth holding, as after `<tool_call>{"name":
    /// "unknown"`.
    pub fn gives_up(&self) -> bool {
        let is_misnamed = self
            .flaw
            .is_some_and(|flaw| [UNDECLARED, FORBIDDEN].contains(&flaw));
        self.around.stop_at_name && self.weak.is_none() && is_misnamed && self.calls.is_empty()
    }

    /// Adds a call to `tool`, whose name was `written` so, if that tool is declared.
    pub fn emit(&mut self, written: &str, tool: Option<&Tool>, arguments: String) {
        if matches!(self.family, Family::Envelope | Family::Named) && has_two_values(&arguments) {
            self.flaw.get_or_insert(AMBIGUOUS);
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

    /// What the tool's schema says against `call`, after any coercion.
    pub fn schema_faults(&self, call: &Call) -> Vec<String> {
        let schema = self.declared(&call.name).and_then(Tool::schema);
        let verdict = schema::mend(
            &call.arguments,
            schema,
            Completion::Proven,
            self.around.settings,
            &self.site,
            &mut Log::default(),
        );
        let Verdict::Refused(flaws) = verdict else {
            return Vec::new();
        };
        flaws
            .iter()
            .map(|flaw| format!("{}: {flaw}", call.name))
            .collect()
    }
}

/// The schema of the arguments of `tool`.
pub(super) fn node_of(tool: Option<&Tool>) -> Node<'_> {
    tool.and_then(Tool::schema).map_or(Node::ANY, Schema::root)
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
