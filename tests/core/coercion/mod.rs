//! Arguments that fail their schema.

mod calls;
mod properties;
mod schemas;
mod support;
