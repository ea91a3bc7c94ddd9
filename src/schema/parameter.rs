//! Names a place in a call for the record, in the schema's words alone.

use std::fmt;

/// Formats as `edits[].old`. It is built on the stack, so a place that is never named costs nothing.
#[derive(Clone, Copy, Debug)]
pub(super) enum Parameter<'a> {
    Root,
    /// A name that has been written out, so that those below it need not write it again.
    Named(&'a str),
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
            Self::Named(name) | Self::Declared(Self::Root, name) => formatter.write_str(name),
            Self::Declared(parent, name) => write!(formatter, "{parent}.{name}"),
            Self::Undeclared(parent) => Self::Declared(parent, "*").fmt(formatter),
            Self::Item(parent) => write!(formatter, "{parent}[]"),
        }
    }
}

/// Moves names from under one place to under another.
#[derive(Clone, Debug)]
pub(super) struct Renaming {
    /// The length of the first place's name.
    from: usize,
    to: String,
}

impl Renaming {
    pub fn new(from: usize, to: &Parameter<'_>) -> Self {
        Self { from, to: to.to_string() }
    }

    pub fn apply(&self, name: &mut Option<String>) {
        if let Some(name) = name.as_mut().filter(|name| name.is_char_boundary(self.from)) {
            name.replace_range(..self.from, &self.to);
        }
    }
}
