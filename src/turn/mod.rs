//! A turn in no API's words: the request that a client makes, and the answer that a model gives.

mod ending;
mod event;
mod history;
mod members;
mod request;
mod tools;

pub use ending::{Call, Ending, Finish, Transcript};
pub use event::{Event, Events};
pub use history::{Entry, History, ReadMessage};
pub use members::read_members;
pub use request::{Format, Request, ToolChoice};
pub use tools::{Tool, Tools};
