//! What the bridges share. The edits of their requests are in `mend::request`.

mod ending;
mod overflow;

use std::borrow::Cow;

pub use ending::{DETAILS, REASONING_MEMBER, long_id_key};
pub(super) use ending::{ProviderExtras, check_objects, take_extras};
pub use overflow::Overflow;
use xxhash_rust::xxh3::xxh3_64;

use super::Fault;

/// The longest name of a tool that Chat Completions accepts.
const LONGEST_NAME: usize = 64;

/// `name`, or if it is too long its two ends around its hash: the end tells the tools of one server
/// apart.
pub fn alias(name: &str) -> Cow<'_, str> {
    const HEAD: usize = 22;
    const TAIL: usize = LONGEST_NAME - HEAD - "_01234567_".len();
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    let (head, tail) = (
        name.floor_char_boundary(HEAD),
        name.ceil_char_boundary(name.len() - TAIL),
    );
    format!(
        "{}_{:08x}_{}",
        &name[..head],
        xxh3_64(name.as_bytes()) >> 32,
        &name[tail..]
    )
    .into()
}

/// The rejection of a request that is wrong in its own API.
pub fn invalid(message: impl Into<String>) -> Fault {
    Fault::rejection(400, "invalid_request", message)
}

/// The rejection of something that has no equivalent.
pub fn uncarried(what: impl std::fmt::Display) -> Fault {
    let message = format!("corrigo cannot carry {what} to an upstream that speaks another API");
    Fault::rejection(400, "unsupported_by_bridge", message)
}
