//! Validation against a tool's JSON Schema, and coercion of what fails it.
//!
//! Valid means what JSON Schema says, with three changes: `format` is not checked, `nullable: true`
//! admits null, and an `integer` is written with no fraction or exponent.

mod coerce;
mod compiled;
mod describe;
mod faults;
mod graph;
mod instance;
mod mend;
mod node;
mod number;
mod parameter;
mod pattern;
mod read;
mod rules;
mod suspect;
mod tree;
mod types;
mod words;

pub use compiled::Schema;
pub(crate) use describe::shown;
pub use mend::{Verdict, mend};
pub use node::Node;
pub(crate) use rules::{ABSENT, NO_ARGUMENTS};
pub use rules::{NOTES, REFUSALS, RULES};
pub(crate) use words::{explains_null, folds_like, is_destructive, without_closing_tags};
