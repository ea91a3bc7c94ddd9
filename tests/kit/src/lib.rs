//! What the tests and the benchmarks share: scripted providers, strict clients and input text.
//!
//! All that is particular to one API is in its file in [`apis`]. [`script`] and [`client`] do the
//! same things for any API, and [`turns`] has short forms for tests that one API is enough for.

/// Returns the message as an error unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

pub mod apis;
pub mod client;
pub mod json_damage;
pub mod script;
pub mod texts;
pub mod turns;
