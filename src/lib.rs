//! Repairs a language model's turn as it streams: broken JSON arguments, mistyped parameters, tool
//! calls leaked as text, think markup and loops.
//!
//! - [`repair_json`] and [`JsonRepair`] mend one JSON text.
//! - [`Turn`] mends one answer of a provider, from its bytes to the client's.
//!
//! Sound input comes back byte for byte, and a text with two readings is refused. Nothing here
//! opens a socket or reads a clock. The default feature `server` adds the `corrigo` command; a
//! library user can turn it off.

// In the order of ARCHITECTURE.md. Hidden modules are public for the tests, fuzzers and benchmarks
// alone.

#[doc(hidden)]
pub mod basics;
pub mod record;
#[doc(hidden)]
pub mod settings;

#[doc(hidden)]
pub mod json;

#[doc(hidden)]
pub mod schema;

#[doc(hidden)]
pub mod quirks;
#[doc(hidden)]
pub mod turn;

#[doc(hidden)]
pub mod dialect;
#[doc(hidden)]
pub mod policy;

#[doc(hidden)]
pub mod wire;

#[doc(hidden)]
pub mod mend;

#[doc(hidden)]
pub mod retry;

#[doc(hidden)]
pub mod relay;

#[doc(hidden)]
pub mod case;
pub mod catalog;
mod library;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod config;
#[cfg(feature = "server")]
mod printable;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod journal;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod metrics;
#[cfg(feature = "server")]
mod upstream;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod audit;

#[cfg(feature = "server")]
mod admin;
#[cfg(feature = "server")]
mod proxy;

#[cfg(feature = "server")]
mod server;

#[cfg(feature = "server")]
#[doc(hidden)]
pub mod cli;

#[doc(inline)]
pub use basics::{Api, Channel, Cost, Usage};
pub use library::{Error, JsonRepair, Mended, Turn, repair_json};
pub use record::{Outcome, Refusal, Repair, Report};
#[doc(inline)]
pub use settings::{Mode, Settings, ToolFormat, ToolMode};
