//! The stages that a turn passes through. They see text and calls, never bytes of an API.
//!
//! A stage that holds text either releases it exactly as it came, or logs a repair first.

pub mod arguments;
pub mod cut_prompt;
pub mod format;
mod judgement;
pub mod loops;
pub mod markup;
mod phrases;
mod pipeline;
pub mod repeats;
mod stages;
pub mod swallowed;
mod tokens;
pub mod unfinished;

pub use judgement::{Denied, Judgement, NO_ANSWER, REFUSALS, SENT_TOO_EARLY, Swallowed, give_ids};
pub use pipeline::{Pipeline, RefusedCalls};
pub use stages::Stages;
pub use tokens::Tokens;

use crate::record::Log;
use crate::settings::Settings;
use crate::turn::Request;

/// What every stage may read, and the log that it writes.
#[derive(Debug)]
pub struct Context<'a> {
    /// The client's request.
    pub request: &'a Request,
    /// The settings of the turn. A stage runs only where it is on, and a rule only where it is
    /// allowed.
    pub settings: &'a Settings,
    /// The findings of the attempt.
    pub log: &'a mut Log,
}
