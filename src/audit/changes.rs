//! A turn's repairs as texts with each edit marked in place.

use std::time::Duration;

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use crate::record::{Repair, Site, Stage};

/// All that one stage did to one text.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The attempt, from 0.
    pub attempt: usize,
    /// The stage.
    pub stage: Stage,
    /// The call, if the text belongs to one.
    #[serde(flatten)]
    pub site: Site,
    /// The rules that applied.
    pub rules: Vec<String>,
    /// The parse or schema errors that set them off.
    pub causes: Vec<String>,
    /// The text. What came is all but the inserted pieces, and what left is all but the removed
    /// ones. The list is empty where the words are not known.
    pub pieces: Vec<Piece>,
}

/// A stretch of a changed text.
#[derive(Debug, Serialize)]
pub struct Piece {
    /// What happened to the piece.
    pub mark: Mark,
    /// The piece's text.
    pub text: String,
    /// The rule that removed or inserted it, where that is known.
    pub rule: Option<String>,
}

/// What happened to a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// Nothing.
    Same,
    /// The piece was taken out.
    Removed,
    /// The piece was put in.
    Inserted,
}

impl Change {
    /// A change for each text that `repairs` touched.
    pub fn of(repairs: &[Repair]) -> Vec<Self> {
        Self::group(repairs).map(Self::of_one_text).collect()
    }

    /// Splits `repairs` by the text that they changed.
    pub(crate) fn group(repairs: &[Repair]) -> impl Iterator<Item = &[Repair]> {
        let is_same_text = |one: &Repair, other: &Repair| {
            (one.attempt, one.stage, &one.site.tool)
                == (other.attempt, other.stage, &other.site.tool)
                && (&one.evidence.before, &one.evidence.after)
                    == (&other.evidence.before, &other.evidence.after)
        };
        repairs.chunk_by(is_same_text)
    }

    /// The change that one [group](Self::group) made.
    pub(crate) fn of_one_text(repairs: &[Repair]) -> Self {
        let first = &repairs[0];
        let before = &*first.evidence.before;
        let after = first.evidence.after.first().map_or(before, |after| after);
        let distinct = |text: fn(&Repair) -> &str| {
            let texts: indexmap::IndexSet<_> = repairs
                .iter()
                .map(text)
                .filter(|text| !text.is_empty())
                .collect();
            texts.into_iter().map(str::to_owned).collect::<Vec<_>>()
        };
        let rules = distinct(|repair| &repair.rule);
        let only_rule = rules
            .first()
            .filter(|_| rules.len() == 1)
            .map(String::as_str);
        let is_one_site = repairs.iter().all(|repair| repair.site == first.site);
        Self {
            attempt: first.attempt,
            stage: first.stage,
            site: Site {
                parameter: first.site.parameter.clone().filter(|_| is_one_site),
                ..first.site.clone()
            },
            causes: distinct(|repair| &repair.evidence.cause),
            pieces: by_offsets(repairs, before, after)
                .unwrap_or_else(|| by_words(before, after, only_rule)),
            rules,
        }
    }
}

/// The exact pieces, if the recorded offsets lead from `before` to `after`.
fn by_offsets(repairs: &[Repair], before: &str, mut after: &str) -> Option<Vec<Piece>> {
    let spans = repairs
        .iter()
        .flat_map(|repair| repair.edits.iter().map(|span| (span, &*repair.rule)));
    let mut spans: Vec<_> = spans.collect();
    spans.sort_by_key(|(span, _)| (span.at, span.removed));
    let (mut pieces, mut read) = (Vec::new(), 0);
    for (span, rule) in spans {
        let (same, inserted) = (before.get(read..span.at)?, span.inserted);
        let (inserted, rest) = after.strip_prefix(same)?.split_at_checked(inserted)?;
        (read, after) = (span.at + span.removed, rest);
        push(&mut pieces, Mark::Same, same, None);
        push(
            &mut pieces,
            Mark::Removed,
            before.get(span.at..read)?,
            Some(rule),
        );
        push(&mut pieces, Mark::Inserted, inserted, Some(rule));
    }
    push(&mut pieces, Mark::Same, after, None);
    (before.get(read..)? == after).then_some(pieces)
}

fn by_words(before: &str, after: &str, rule: Option<&str>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let diff = TextDiff::configure()
        .timeout(Duration::from_millis(100))
        .diff_words(before, after);
    for change in diff.iter_all_changes() {
        match change.tag() {
            ChangeTag::Equal => push(&mut pieces, Mark::Same, change.value(), None),
            ChangeTag::Delete => push(&mut pieces, Mark::Removed, change.value(), rule),
            ChangeTag::Insert => push(&mut pieces, Mark::Inserted, change.value(), rule),
        }
    }
    pieces
}

fn push(pieces: &mut Vec<Piece>, mark: Mark, text: &str, rule: Option<&str>) {
    match pieces.last_mut() {
        _ if text.is_empty() => {}
        Some(last) if last.mark == mark && last.rule.as_deref() == rule => last.text.push_str(text),
        _ => pieces.push(Piece {
            mark,
            text: text.to_owned(),
            rule: rule.map(str::to_owned),
        }),
    }
}
