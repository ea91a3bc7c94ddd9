//! JSON that does not parse.

mod format;
mod properties;
mod repair;
