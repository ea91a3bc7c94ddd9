//! Names the cause of a fault for the record, which never holds the fault's own message.

use crate::quirks::failures;
use crate::quirks::rejections::{SWALLOWINGS, has_signs};
use crate::record::{End, FailureCause};
use crate::wire::{Fault, Overflow};

/// The message of a turn that its driver ended with no reason given.
pub const HUNG_UP: &str = "the client hung up";

/// The cause of `fault`, unless the model or a limit of corrigo's is at fault.
pub fn of(fault: &Fault) -> Option<FailureCause> {
    let words = fault.words();
    Some(match fault.end {
        End::Cancelled if fault.message == HUNG_UP => FailureCause::HangUp,
        End::Cancelled => FailureCause::Operator,
        End::Unreachable if has_signs(&words, &["certificate|tls handshake"]) => FailureCause::Tls,
        End::Unreachable => FailureCause::NoConnection,
        End::Dead | End::StaleConnection => FailureCause::BrokenStream,
        End::Stall => FailureCause::Timeout,
        End::Rejected if Overflow::find(fault).is_some() => FailureCause::PromptTooLong,
        End::Rejected if SWALLOWINGS.iter().any(|row| has_signs(&words, row.signs)) => {
            FailureCause::UnreadableCall
        }
        End::Rejected => failures::cause_of(fault.status, &words),
        _ => return None,
    })
}
