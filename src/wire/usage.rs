//! Token counts in Chat Completions and Responses, wherever a provider puts them.

use crate::basics::{Cost, Usage};
use crate::json::Raw;
use crate::quirks::USAGE_PARTS;

/// The counts in `usage`, if it has one for the output.
pub fn read(usage: Raw<'_>) -> Option<Usage> {
    let (mut input, mut output, mut total, mut parts) = (None, None, None, [None; 3]);
    let mut cost = None;
    let mut take_part = |key: &str, value: Raw<'_>| {
        if let Some(position) = USAGE_PARTS.iter().position(|names| names.contains(&key)) {
            parts[position] = parts[position].max(value.as_u64());
        }
    };
    for (key, value) in usage.members() {
        match &*key {
            "prompt_tokens" | "input_tokens" => input = input.max(value.as_u64()),
            "completion_tokens" | "output_tokens" => output = output.max(value.as_u64()),
            "total_tokens" => total = value.as_u64(),
            "cost" => cost = read_cost(value),
            key if key.ends_with("_details") => value
                .members()
                .for_each(|(key, value)| take_part(&key, value)),
            key => take_part(key, value),
        }
    }
    let [cached, cache_written, reasoning] = parts.map(Option::unwrap_or_default);
    let usage = Usage {
        input: input.unwrap_or(0),
        output: output?,
        cached,
        cache_written,
        reasoning,
        cost,
        ..Usage::default()
    };
    Some(with_total(usage, total.unwrap_or(0)))
}

/// The value of `usage.cost`, as OpenRouter gives it.
pub fn read_cost(cost: Raw<'_>) -> Option<Cost> {
    cost.source()
        .parse::<f64>()
        .ok()
        .filter(|amount| amount.is_finite())
        .map(Cost::from)
}

/// `usage` with the tokens that its provider counts only in the `total`. With 10 in, 3 out and a
/// total of 113, the other 100 are reasoning (xAI, Gemini), unless they are just the tokens of the
/// cache.
fn with_total(usage: Usage, total: u64) -> Usage {
    match total
        .saturating_sub(usage.input)
        .saturating_sub(usage.output)
    {
        rest if rest == 0 || usage.input == 0 => usage,
        rest if rest == usage.cached.saturating_add(usage.cache_written)
            && rest != usage.reasoning =>
        {
            Usage {
                input: usage.input + rest,
                ..usage
            }
        }
        rest if rest == usage.reasoning || usage.reasoning == 0 => Usage {
            output: usage.output + rest,
            reasoning: rest,
            has_reasoning_apart: true,
            ..usage
        },
        _ => usage,
    }
}
