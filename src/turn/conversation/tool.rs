//! The tools of a conversation, as the request declares them.

use std::borrow::Cow;

use super::Kept;
use crate::json::{Escaped, Raw};

/// A list of tools.
pub type Declarations<'a> = Vec<Kept<'a, Declaration<'a>>>;

/// One item of a request's `tools`.
#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    /// Its name. A built-in tool that has none is named by its type.
    pub name: Cow<'a, str>,
    /// What the model is told of it.
    pub description: Escaped<'a>,
    /// What it is.
    pub kind: ToolKind<'a>,
}

/// What kind of tool a declaration is.
#[derive(Clone, Debug)]
pub enum ToolKind<'a> {
    /// A tool whose arguments are JSON.
    Function {
        /// Its JSON Schema, if it has one.
        parameters: Option<Cow<'a, str>>,
        /// Whether the provider is asked to enforce that schema; or `null`.
        strict: Raw<'a>,
    },
    /// A tool whose input is any text, such as Codex's `apply_patch`.
    Custom {
        /// The kind of its grammar, such as `lark`.
        syntax: Escaped<'a>,
        /// The grammar that the text must follow, or nothing.
        grammar: Escaped<'a>,
    },
    /// A group of tools.
    Namespace(Declarations<'a>),
    /// A tool that the API itself defines, of this type.
    BuiltIn(Cow<'a, str>),
}

impl<'a> ToolKind<'a> {
    /// A function with the schema `parameters`, which may be `null`.
    pub fn function(parameters: Raw<'a>, strict: Raw<'a>) -> Self {
        Self::Function {
            parameters: (!parameters.is_null()).then(|| parameters.source().into()),
            strict,
        }
    }
}

/// The one name of a tool in a namespace, as events and Chat Completions have it.
pub fn full_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        name.to_owned()
    } else {
        [namespace, name].join("__")
    }
}

/// Keeps those of `tools`, and of the members of their namespaces, for whose full name `stays`
/// holds. A namespace goes with its last member.
pub fn retain_tools<'a>(
    tools: &mut Declarations<'a>,
    mut stays: impl FnMut(&str, &Kept<'a, Declaration<'a>>) -> bool,
) {
    tools.retain_mut(|tool| {
        let ToolKind::Namespace(members) = &tool.kind else {
            return stays(&tool.name, tool);
        };
        let mut left = members.clone();
        left.retain(|member| stays(&full_name(&tool.name, &member.name), member));
        let has_any = !left.is_empty();
        if left.len() < members.len() {
            tool.kind = ToolKind::Namespace(left);
        }
        has_any
    });
}
