//! Tokens that a provider used and did not report, as in a stream that was cut.

use crate::record::{Attempt, BYTES_PER_TOKEN, End, Estimate, Report};
use crate::relay::Trace;
use crate::turn::Request;
use crate::turn::conversation::Part;

/// Providers scale an image down to about this many tokens, however large its file is.
const TOKENS_PER_ATTACHMENT: u64 = 1600;

/// Gives an estimate to each attempt that lacks a count. That takes a reading of the request, so a
/// first attempt that ended well gets one only if the turn `has_client`.
pub fn fill_in(report: &mut Report, trace: &Trace, has_client: bool) {
    let mut attachments = None;
    let attempts = report.attempts.iter_mut().zip(&trace.attempts);
    for (number, (attempt, traced)) in attempts.enumerate() {
        if !lacks_count(attempt) || (attempt.end == End::Complete && number == 0 && !has_client) {
            continue;
        }
        let counted = attempt.usage.unwrap_or_default();
        let estimate = Estimate {
            input: if counted.input > 0 {
                0
            } else {
                // A shake or a budget for results can have left most of the request out.
                let bytes = traced.request_bytes.min(trace.request.body.len());
                input_tokens(
                    bytes,
                    attachments.get_or_insert_with(|| attachments_in(&trace.request)),
                )
            },
            output: (attempt.output_bytes as u64)
                .div_ceil(BYTES_PER_TOKEN)
                .saturating_sub(counted.output),
        };
        attempt.estimate = (estimate.total() > 0).then_some(estimate);
    }
}

/// Whether a model worked on the attempt, and its last count never came. A Messages stream opens
/// with a count of the input and of one token of output, so a count alone does not show that.
fn lacks_count(attempt: &Attempt) -> bool {
    let is_uncounted = attempt
        .usage
        .is_none_or(|usage| usage.input == 0 && usage.output == 0);
    match attempt.end {
        End::Unreachable | End::StaleConnection => false,
        End::Complete
        | End::Round
        | End::InvalidCall
        | End::Denied
        | End::Repeat
        | End::Empty
        | End::Unfinished => is_uncounted,
        End::Rejected | End::Dead => attempt.output_bytes > 0,
        End::Loop | End::Declined | End::Stall | End::TooLarge | End::Cancelled | End::Shutdown => {
            true
        }
    }
}

/// The tokens of a request of `bytes`. It has as many of the `attachments` as fit into it.
fn input_tokens(mut bytes: usize, attachments: &[usize]) -> u64 {
    let mut tokens = 0;
    for size in attachments {
        if let Some(rest) = bytes.checked_sub(*size) {
            (bytes, tokens) = (rest, tokens + TOKENS_PER_ATTACHMENT);
        }
    }
    tokens + (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}

/// The bytes of each attachment in `request`.
fn attachments_in(request: &Request) -> Vec<usize> {
    // A short message counts as text, whatever it holds. So most of a history stays unread.
    request
        .history
        .parts_of_messages_over((TOKENS_PER_ATTACHMENT * BYTES_PER_TOKEN) as usize)
        .flat_map(|part| attachment_sizes(&part))
        .collect()
}

/// The bytes of each image, file and sound in `part`.
fn attachment_sizes(part: &Part<'_>) -> Vec<usize> {
    match part {
        Part::Image(media) | Part::File(media) => vec![media.data.source().len()],
        Part::Audio(audio) => vec![audio.source().len()],
        _ => part
            .inner()
            .iter()
            .flat_map(|part| attachment_sizes(part))
            .collect(),
    }
}
