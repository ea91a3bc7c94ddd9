//! Why an attempt or a turn failed, in words that hold nothing of the provider's own message.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumMessage, EnumString, IntoStaticStr};

/// The recognised cause of a failure. A model's own defects have none: their rules and ends name
/// them. The sentence above each is what `show` and the inspector print.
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
    EnumMessage,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FailureCause {
    /// No connection could be made to the upstream.
    NoConnection,
    /// The upstream's certificate is not trusted, or TLS failed.
    Tls,
    /// The connection or the stream broke off before the turn was finished.
    BrokenStream,
    /// The upstream sent nothing for too long.
    Timeout,
    /// The upstream did not accept the key.
    Key,
    /// The account has no credit or quota left.
    Quota,
    /// The upstream limits the rate of requests.
    RateLimit,
    /// The upstream is overloaded, or is still loading its model.
    Overloaded,
    /// The server ran out of memory.
    OutOfMemory,
    /// The upstream has no model of this name.
    UnknownModel,
    /// The upstream has no such path, or redirects it.
    UnknownPath,
    /// The prompt does not fit the model's window.
    PromptTooLong,
    /// The server's own parser could not read the model's call.
    UnreadableCall,
    /// Something in the request was not accepted.
    BadRequest,
    /// The upstream failed for a reason of its own.
    ServerError,
    /// The client hung up, as it does when its user interrupts.
    HangUp,
    /// An operator cancelled the turn.
    Operator,
}

impl FailureCause {
    /// One sentence that says what it means.
    pub fn about(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// Whether somebody chose to end the turn, so that nothing went wrong.
    pub fn is_interrupt(self) -> bool {
        matches!(self, Self::HangUp | Self::Operator)
    }
}
