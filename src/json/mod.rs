//! JSON as text: reading it without rebuilding it, and repairing it where it does not parse.

mod cursor;
mod ends;
mod escaped;
mod prefix;
mod raw;
mod repair;
mod shape;
mod text;
mod write;

pub(crate) use ends::{after_string, string_end};
pub use escaped::Escaped;
pub use prefix::{PathStep, SafePrefix};
pub use raw::{Members, Raw};
pub use repair::{CUT_TURN, MAX_DEPTH, REFUSALS, RULES, Refused, Repaired, repair, repair_content};
pub use shape::{AnyShape, Shape};
pub(crate) use text::has_escape;
pub use text::{
    Quoted, quote, quote_into, split_high_surrogate, unescape, unescape_into, write_number,
};
pub(crate) use write::with_room;
pub use write::{List, Object, array, splice, typed};
