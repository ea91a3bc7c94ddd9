//! A turn in no API's words: the request that a client makes, and the answer that a model gives.
//!
//! A [`Request`] holds the few facts that every turn needs, and a [`conversation`] is built from it
//! when it must be edited. An answer is a row of [`Event`]s, and then an [`Ending`].

pub mod conversation;
mod ending;
mod event;
mod history;
mod offer;
mod request;
mod steps;
mod tools;

pub use ending::{Call, Closing, Ending, Finish, HeldItem, Origin, Transcript};
pub use event::{Event, Events, ForeignEvent, ForeignKind};
pub use history::History;
pub use offer::{HiddenTool, Offer};
pub use request::{Format, Request, ToolChoice};
pub use tools::{Tool, Tools};
