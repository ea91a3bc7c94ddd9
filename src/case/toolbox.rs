//! Tools as people keep them in files.

use std::collections::BTreeMap;

use crate::json::{Object, Raw};

/// Why tools could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ToolsError {
    /// The text is not JSON.
    #[error("it is not JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// An entry is no declaration.
    #[error("entry {0} is not a tool: expected an object with a \"name\" and its \"parameters\"")]
    NotATool(usize),
    /// The text declares nothing.
    #[error(
        "it declares no tool: expected a list of tools, a request with \"tools\", or an object of tools by name"
    )]
    Empty,
    /// Two declarations have one name.
    #[error("the tool {0:?} is declared twice")]
    Repeated(String),
    /// A case names a tool that the toolbox lacks.
    #[error("the tool {0:?} is not in the tools file")]
    Unknown(String),
}

/// Declarations in the form of Chat Completions, by name.
#[derive(Clone, Debug, Default)]
pub struct Toolbox(BTreeMap<String, String>);

impl Toolbox {
    /// Reads a list of tools in the form of any of the four APIs or of MCP; an object with such a
    /// list under `tools`; one tool; or an object of tools by name.
    pub fn parse(text: &str) -> Result<Self, ToolsError> {
        let file = Raw::parse(text.trim_start_matches('\u{feff}'))?;
        let list = [file, file.get("tools"), file.get("result").get("tools")]
            .into_iter()
            .find(|list| list.is_array());
        let entries: Vec<_> = match list {
            Some(list) => list.items().map(|tool| (None, tool)).collect(),
            None if declare(None, file).is_some() => vec![(None, file)],
            None => file
                .members()
                .map(|(name, tool)| (Some(name), tool))
                .collect(),
        };
        let mut tools = BTreeMap::new();
        for (position, (name, tool)) in entries.into_iter().enumerate() {
            // Built-in and custom tools have no arguments to repair.
            if list.is_some()
                && tool
                    .get("type")
                    .as_str()
                    .is_some_and(|kind| kind != "function")
                && declare(None, tool).is_none()
            {
                continue;
            }
            let (name, declaration) =
                declare(name.as_deref(), tool).ok_or(ToolsError::NotATool(position + 1))?;
            if tools.insert(name.clone(), declaration).is_some() {
                return Err(ToolsError::Repeated(name));
            }
        }
        if tools.is_empty() {
            Err(ToolsError::Empty)
        } else {
            Ok(Self(tools))
        }
    }

    /// Every declaration.
    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    /// The declaration for an entry of a case's `tools`: a name, or a tool.
    pub fn declaration(&self, tool: Raw<'_>) -> Result<String, ToolsError> {
        match tool.as_str() {
            Some(name) => self
                .0
                .get(&*name)
                .cloned()
                .ok_or_else(|| ToolsError::Unknown(name.into_owned())),
            None => declare(None, tool)
                .map(|(_, declaration)| declaration)
                .ok_or(ToolsError::NotATool(1)),
        }
    }
}

fn declare(name: Option<&str>, tool: Raw<'_>) -> Option<(String, String)> {
    let function = [tool.get("function"), tool]
        .into_iter()
        .find(|function| function.is_object())?;
    let name = function.get("name").as_str().or(name.map(Into::into))?;
    let schema = function
        .fields(["parameters", "input_schema", "inputSchema"])
        .into_iter()
        .find(|schema| !schema.is_null());
    // An object of tools by name may hold their schemas directly.
    let schema =
        schema.or(Some(function).filter(|function| function.get("properties").is_object()));
    let function = Object::new()
        .with_text("name", &name)
        .with_text("description", &function.get("description").text())
        .with_some("parameters", schema);
    Some((
        name.into_owned(),
        Object::new()
            .with_text("type", "function")
            .with("function", function)
            .to_string(),
    ))
}
