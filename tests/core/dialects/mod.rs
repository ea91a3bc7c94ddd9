//! Leaked calls and think markup.

mod properties;
mod prose;
mod rows;
mod support;
