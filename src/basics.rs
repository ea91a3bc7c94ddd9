//! The few words that every module shares.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// A wire API.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Api {
    /// OpenAI's Chat Completions.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
    /// Ollama's `/api/chat`.
    Ollama,
}

/// A kind of text that a model writes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    /// The model's thoughts.
    Reasoning,
    /// Its answer.
    #[default]
    Content,
    /// The arguments of all its calls, in a row.
    Arguments,
}

/// Whether the model wrote all that it meant to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// It ended the turn itself.
    Proven,
    /// Nothing says that it was cut, but nothing rules that out either: no bracket may be added.
    Unproven,
    /// Something else ended the turn.
    Cut,
}

impl Completion {
    /// The same, but with no claim that the model ended the text itself.
    #[must_use]
    pub fn without_proof(self) -> Self {
        if self == Self::Proven {
            Self::Unproven
        } else {
            self
        }
    }
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// The part of `input` that came from a cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached: u64,
    /// The part of `input` that was written to a cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_written: u64,
    /// The part of `output` that was reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning: u64,
    /// The provider counted reasoning apart from its output, so its token limit may not cover
    /// reasoning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_reasoning_apart: bool,
    /// What the provider says that it charged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

/// An amount in the provider's own unit, such as OpenRouter's credits. In JSON it is that number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Cost {
    /// Billionths of the unit, so that sums are exact.
    pub billionths: u64,
}

impl From<f64> for Cost {
    fn from(amount: f64) -> Self {
        Self {
            billionths: (amount * 1e9).round() as u64,
        }
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.billionths as f64 / 1e9
    }
}

impl Usage {
    /// The output tokens that surely count against the token limit.
    pub(crate) fn limited_output(self) -> u64 {
        if self.has_reasoning_apart {
            self.output.saturating_sub(self.reasoning)
        } else {
            self.output
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
