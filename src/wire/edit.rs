//! Edits to a request that are the same in every API.

use super::RESULT_BUDGET;
use crate::basics::Api;
use crate::json::{Object, Raw, array, quote, splice};
use crate::record::{Log, Repair, Span};
use crate::turn::{Entry, Request};

/// The request `body` for `model`, if it names another.
pub fn with_model(body: &str, model: &str) -> Option<String> {
    let named = Raw::new(body).get("model");
    named.as_str().filter(|named| named != model)?;
    Some(splice(body, [(named.range_in(body), quote(model))]))
}

/// The request with each tool result over `budget` bytes cut to its head and tail, if there is one. The cut depends
/// on the result alone, so later turns send the same bytes and prompt caches hold.
pub fn shorten_results(request: &Request, budget: usize, log: &mut Log) -> Option<String> {
    let shorten = |entry| {
        let Entry::Result(result) = entry else { return None };
        let text = (result.source().len() > budget).then(|| result.text()).filter(|text| text.len() > budget)?;
        let (head, tail) = (text.floor_char_boundary(budget / 2), text.ceil_char_boundary(text.len() - budget / 2));
        let notice = format!("\n[{} bytes of this result are left out here]\n", tail - head);
        let shortened = quote(&[&text[..head], &notice, &text[tail..]].concat());
        Some((result.range_in(&request.body), shortened))
    };
    let mut cuts: Vec<_> = request.history.newest_first().filter_map(shorten).collect();
    if cuts.is_empty() {
        return None;
    }
    cuts.sort_by_key(|(range, _)| range.start);
    let edits = cuts.iter().map(|(range, with)| Span { at: range.start, removed: range.len(), inserted: with.len() });
    log.notes.push(Repair { edits: edits.collect(), ..Repair::new(RESULT_BUDGET) });
    Some(splice(&request.body, cuts))
}

/// The request with sampling that can leave a loop, and the change in words. A greedy or seeded model would write
/// the same loop again. `round` counts the loops so far, from 1.
pub fn vary(api: Api, body: Raw<'_>, round: usize) -> (String, String) {
    let floors: &[(&str, f64)] = match (api, round) {
        (Api::Chat, 1) => &[("temperature", 0.7), ("frequency_penalty", 0.2)],
        (Api::Chat, _) => &[("temperature", 1.0), ("frequency_penalty", 0.5)],
        // The one temperature that Anthropic accepts beside thinking. Neither API has a penalty.
        (Api::Messages | Api::Responses, _) => &[("temperature", 1.0)],
    };
    let dropped: Vec<_> = floors.iter().map(|(key, _)| *key).chain(["seed", "top_k"]).collect();
    let (mut varied, mut changes) = (Object::from_members(body, &dropped), Vec::new());
    for &(key, floor) in floors {
        let value = body.get(key).source().parse().map_or(floor, |asked: f64| asked.clamp(floor, 2.0));
        varied = varied.with(key, value);
        changes.push(format!("{key}={value}"));
    }
    (varied.to_string(), changes.join(", "))
}

/// The request `body` with `items` added to the end of its list under `key`.
pub fn append_items(body: Raw<'_>, key: &str, items: impl IntoIterator<Item = Object>) -> String {
    let earlier = body.get(key).items().map(|item| item.to_string());
    let list = array(earlier.chain(items.into_iter().map(|item| item.to_string())));
    Object::from_members(body, &[key]).with(key, list).to_string()
}
