//! Where a value stands in a call.

use crate::schema::graph::{Id, ROOT};
use crate::schema::parameter::Parameter;
use crate::schema::tree::Value;

/// One place in a call, and the parts of the schema that apply there.
#[derive(Clone, Copy)]
pub(super) struct Location<'a> {
    pub ids: &'a [Id],
    pub slot: Slot<'a>,
    /// The number of containers around the value, and of shape rules that led to it.
    pub depth: usize,
    pub parameter: Parameter<'a>,
}

/// How a value is held.
#[derive(Clone, Copy)]
pub(super) enum Slot<'a> {
    Root,
    /// Under the declared key `name` of `object`.
    Property {
        name: &'a str,
        object: Value<'a>,
    },
    /// Under a key that the schema does not name.
    MapValue,
    Item,
}

impl Location<'_> {
    pub const ROOT: Location<'static> = Location {
        ids: &[ROOT],
        slot: Slot::Root,
        depth: 0,
        parameter: Parameter::Root,
    };

    pub fn child<'a>(&'a self, slot: Slot<'a>, ids: &'a [Id]) -> Location<'a> {
        let parameter = match slot {
            Slot::Root => Parameter::Root,
            Slot::Property { name, .. } => Parameter::Declared(&self.parameter, name),
            Slot::MapValue => Parameter::Undeclared(&self.parameter),
            Slot::Item => Parameter::Item(&self.parameter),
        };
        Location {
            ids,
            slot,
            depth: self.depth + 1,
            parameter,
        }
    }

    /// Whether the arguments as a whole stand here.
    pub fn is_root(&self) -> bool {
        matches!(self.slot, Slot::Root)
    }

    /// The same place, for what a shape rule has yielded.
    pub fn again(&self) -> Self {
        Self {
            depth: self.depth + 1,
            ..*self
        }
    }
}
