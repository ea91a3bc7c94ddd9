//! Judges the end of a text that the token limit stopped, where the detector saw no cycle.
//!
//! Many real loops are nearly periodic: `UURRDDLL UURRDDDLL UURRDDLL`, or one line that now and
//! then has a blank line after it. Their cycles are too short-lived for the detector. A turn
//! reaches the token limit seldom, so here the text itself can be searched.

use std::collections::HashMap;

use super::cycle::keys;

/// How far back earlier copies are sought.
const REACH: usize = 64 << 10;

/// Whether nearly all of the last `len` bytes of `text` have come at least twice before. One
/// earlier copy is not enough, since an edit gives the old text and then the new.
///
/// Each key stands for 64 bytes, so one new digit in a row of data makes 64 keys new.
pub(super) fn is_repeated(text: &[u8], len: usize) -> bool {
    let text = &text[text.len().saturating_sub(REACH)..];
    let Some(tail_start) = text.len().checked_sub(len) else { return false };
    let mut sightings: HashMap<u32, usize> = keys(text).skip(tail_start).map(|key| (key, 0)).collect();
    let mut old = 0;
    for (at, key) in keys(text).enumerate() {
        if let Some(count) = sightings.get_mut(&key) {
            old += usize::from(at >= tail_start && *count >= 2);
            *count += 1;
        }
    }
    old * 10 >= len * 9
}
