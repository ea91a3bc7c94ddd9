//! Judges the end of a text that the token limit stopped, where the detector saw no cycle.
//!
//! Many real loops are nearly periodic: `UURRDDLL UURRDDDLL UURRDDLL`, or one line that now and
//! then has a blank line after it. Their cycles are too short-lived for the detector. A turn
//! reaches the token limit seldom, so here the text itself can be searched.

use std::collections::HashMap;

use super::cycle::keys;

/// How far back earlier copies are sought.
const REACH: usize = 64 << 10;
/// The bytes that one key depends on.
const KEY_BYTES: usize = 64;
/// How many keys in a row make a passage. Random labels repeat 64 bytes by chance, but not these.
const KEYS_PER_PASSAGE: usize = 3;

/// Whether nearly all of the last `len` bytes of `text` have come at least twice before. One
/// earlier copy is not enough, since an edit gives the old text and then the new.
pub(super) fn is_repeated(text: &[u8], len: usize) -> bool {
    let text = &text[text.len().saturating_sub(REACH)..];
    let Some(tail_start) = text.len().checked_sub(len) else {
        return false;
    };
    let keys: Vec<_> = keys(text).collect();
    // Text with no separator, such as `UURRDL`, is no list of labels, so there one key is enough.
    let stride = if text[tail_start..].iter().any(|byte| b" \n,".contains(byte)) {
        KEY_BYTES
    } else {
        0
    };
    let passage = |end: usize| -> [u32; KEYS_PER_PASSAGE] {
        std::array::from_fn(|back| keys[end.saturating_sub(back * stride)])
    };
    let mut sightings: HashMap<_, usize> = (tail_start..text.len())
        .map(|end| (passage(end), 0))
        .collect();
    let mut old = 0;
    for end in 0..text.len() {
        if let Some(count) = sightings.get_mut(&passage(end)) {
            old += usize::from(end >= tail_start && *count >= 2);
            *count += 1;
        }
    }
    old * 10 >= len * 9
}
