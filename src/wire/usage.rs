//! Token counts in Chat Completions and Responses, wherever a provider puts them.

use crate::basics::Usage;
use crate::json::Raw;

#[derive(Clone, Copy, Debug)]
enum Count {
    Input,
    Output,
    Total,
    Cached,
    CacheWritten,
    Reasoning,
}

/// The members of `usage` itself.
const TOTALS: [(&str, Count); 5] = [
    ("prompt_tokens", Count::Input),
    ("completion_tokens", Count::Output),
    ("total_tokens", Count::Total),
    ("input_tokens", Count::Input),
    ("output_tokens", Count::Output),
];
/// The members of `usage`, or of any of its objects whose name ends in `_details`.
const PARTS: [(&str, Count); 8] = [
    ("cached_tokens", Count::Cached),
    ("reasoning_tokens", Count::Reasoning),
    ("cache_write_tokens", Count::CacheWritten),
    ("num_cached_tokens", Count::Cached),
    ("prompt_cache_hit_tokens", Count::Cached),
    ("cache_read_input_tokens", Count::Cached),
    ("cache_creation_input_tokens", Count::CacheWritten),
    ("cache_creation_tokens", Count::CacheWritten),
];

/// The counts in `usage`, if it has one for the output.
pub fn read(usage: Raw<'_>) -> Option<Usage> {
    let mut counts = [None; 6];
    let mut take = |rows: &[(&str, Count)], key: &str, value: Raw<'_>| {
        if let Some(&(_, count)) = rows.iter().find(|(name, _)| *name == key) {
            counts[count as usize] = counts[count as usize].max(value.as_u64());
        }
    };
    for (key, value) in usage.members() {
        if key.ends_with("_details") {
            value.members().for_each(|(key, value)| take(&PARTS, &key, value));
        } else {
            take(&TOTALS, &key, value);
            take(&PARTS, &key, value);
        }
    }
    let count = |count: Count| counts[count as usize].unwrap_or(0);
    let usage = Usage {
        input: count(Count::Input),
        output: counts[Count::Output as usize]?,
        cached: count(Count::Cached),
        cache_written: count(Count::CacheWritten),
        reasoning: count(Count::Reasoning),
        has_reasoning_apart: false,
    };
    Some(with_total(usage, count(Count::Total)))
}

/// `usage` with the tokens that its provider counts only in the `total`. With 10 in, 3 out and a total of 113, the
/// other 100 are reasoning (xAI, Gemini), unless they are just the tokens of the cache.
fn with_total(usage: Usage, total: u64) -> Usage {
    match total.saturating_sub(usage.input).saturating_sub(usage.output) {
        rest if rest == 0 || usage.input == 0 => usage,
        rest if rest == usage.cached.saturating_add(usage.cache_written) && rest != usage.reasoning => {
            Usage { input: usage.input + rest, ..usage }
        }
        rest if rest == usage.reasoning || usage.reasoning == 0 => {
            Usage { output: usage.output + rest, reasoning: rest, has_reasoning_apart: true, ..usage }
        }
        _ => usage,
    }
}
