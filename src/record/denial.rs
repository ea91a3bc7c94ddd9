//! What a policy decided about a call.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// What a rule of the policy does with a call.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Action {
    /// The client may have it.
    Allow,
    /// The client gets no call of that attempt.
    Deny,
    /// It is recorded, and the next rule is asked.
    Observe,
}

/// A call that the policy denied, or that a rule observed. It holds no value of the arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    /// The name of a `[[policy]]`, or one of corrigo's own reasons, such as `policy_default`.
    pub rule: String,
    /// `deny` or `observe`.
    pub action: Action,
    /// The tool, if the call has a plain name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The hash of the arguments, which is the same for the same call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_hash: Option<String>,
    /// The attempt that made the call, from 0.
    #[serde(default)]
    pub attempt: usize,
}

impl std::fmt::Display for Denial {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.action {
            Action::Allow => "allowed",
            Action::Deny => "denied",
            Action::Observe => "observed",
        };
        let tool = self.tool.as_deref().unwrap_or("a call");
        write!(formatter, "{} {verb} {tool}", self.rule)
    }
}
