//! Names a place in a call for the record, in the schema's words alone.

use std::fmt;

/// Formats as `edits[].old`. A parameter is built on the stack, so a place that is never named
/// costs nothing.
#[derive(Clone, Copy, Debug)]
pub(super) enum Parameter<'a> {
    Root,
    Declared(&'a Parameter<'a>, &'a str),
    /// A key that the schema does not name, and which is therefore the model's own word.
    Undeclared(&'a Parameter<'a>),
    Item(&'a Parameter<'a>),
}

impl Parameter<'_> {
    /// `None` for the arguments as a whole.
    pub fn name(&self) -> Option<String> {
        (!matches!(self, Self::Root)).then(|| self.to_string())
    }
}

impl fmt::Display for Parameter<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Root => Ok(()),
            Self::Declared(Self::Root, name) => formatter.write_str(name),
            Self::Declared(parent, name) => write!(formatter, "{parent}.{name}"),
            Self::Undeclared(parent) => Self::Declared(parent, "*").fmt(formatter),
            Self::Item(parent) => write!(formatter, "{parent}[]"),
        }
    }
}
