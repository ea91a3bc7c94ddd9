//! The record of a call to one of corrigo's own tools.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, IntoStaticStr};

use super::Site;

/// A tool that corrigo declares and answers itself. The sentence above each is what `show` prints.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumMessage, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OwnTool {
    /// Gives a part of an earlier result.
    ReadResult,
    /// Takes the model's complaint about a tool.
    ReportProblem,
    /// Gives the declaration of a hidden tool.
    DescribeTool,
    /// Wraps a call to a hidden tool.
    UseTool,
}

impl OwnTool {
    /// The name under which it is declared.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// One sentence that says what it does.
    pub fn about(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}

/// A call that the client never saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnCall {
    /// The tool that was called.
    pub name: OwnTool,
    /// The client's tool that the call is about, if it names a declared one.
    #[serde(flatten)]
    pub site: Site,
    /// The model got a result, in a further round.
    pub answered: bool,
    /// The attempt that made it, from 0.
    pub attempt: usize,
}
