//! What corrigo made of a captured turn at the time. Playing the capture again would show what
//! today's rules make of it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Payload;
use crate::case::Received;
use crate::record::{Evidence, Report};
use crate::relay::{AttemptTrace, Trace};
use crate::settings::Settings;
use crate::turn::Transcript;
use crate::wire::protocol;

/// The words of a turn that its record leaves out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Words {
    /// What each attempt brought, less its frames, which the capture has.
    attempts: Vec<AttemptTrace>,
    received: Transcript,
    error: Option<String>,
    /// The cause of each finding, and the places in `texts` of its text before and after.
    evidence: Vec<(String, usize, Vec<usize>)>,
    /// The findings of one call share its texts.
    texts: Vec<Arc<str>>,
}

impl Words {
    pub(super) fn of(trace: &Trace, report: &Report) -> Self {
        let (mut texts, mut places) = (Vec::new(), HashMap::new());
        let mut place_of = |text: &Arc<str>| {
            *places.entry(Arc::as_ptr(text)).or_insert_with(|| {
                texts.push(Arc::clone(text));
                texts.len() - 1
            })
        };
        let evidence = report.log.evidence().map(
            |Evidence {
                 cause,
                 before,
                 after,
             }| {
                (
                    cause.clone(),
                    place_of(before),
                    after.iter().map(&mut place_of).collect(),
                )
            },
        );
        let without_frames = |attempt: &AttemptTrace| AttemptTrace {
            frames: Vec::new(),
            ..attempt.clone()
        };
        Self {
            attempts: trace.attempts.iter().map(without_frames).collect(),
            received: trace.received.clone(),
            error: trace.error.clone(),
            evidence: evidence.collect(),
            texts,
        }
    }

    /// About how much memory they take.
    pub(super) fn bytes(&self) -> usize {
        let turns = self
            .attempts
            .iter()
            .map(|attempt| &attempt.sent)
            .chain([&self.received]);
        let texts = self.texts.iter().map(|text| text.len());
        turns.map(Transcript::bytes).chain(texts).sum()
    }
}

impl Payload {
    /// The turn as it happened. Gives the findings of its `report` their evidence back.
    pub fn recall(&self, report: &mut Report) -> Trace {
        let words = self
            .words
            .clone()
            .unwrap_or_else(|| self.words_of_format_1(report));
        let text = |place: usize| words.texts.get(place).cloned().unwrap_or_default();
        for (evidence, (cause, before, after)) in report.log.evidence_mut().zip(words.evidence) {
            *evidence = Evidence {
                cause,
                before: text(before),
                after: after.into_iter().map(text).collect(),
            };
        }
        let attempts = words.attempts.into_iter().zip(&self.capture.answers);
        let attempts = attempts.map(|(attempt, answer)| AttemptTrace {
            frames: answer.body.clone(),
            ..attempt
        });
        Trace {
            request: Arc::new(
                protocol(self.capture.api).read(self.capture.request.as_str().into()),
            ),
            settings: Arc::default(),
            attempts: attempts.collect(),
            received: words.received,
            error: words.error,
            capture: None,
        }
    }

    /// Format 1 kept only the bytes. What the client got is read from those, and a replay lends its
    /// evidence only if it finds what the `report` has.
    fn words_of_format_1(&self, report: &Report) -> Words {
        let mut again = self.capture.replay(&Settings::default()).finished;
        let Received { turn, error, .. } = Received::read(self.capture.api, &self.capture.reply);
        let words = Words::of(&again.trace, &again.report);
        again
            .report
            .log
            .evidence_mut()
            .for_each(|evidence| *evidence = Evidence::default());
        let has_same_findings = again.report.log == report.log;
        Words {
            received: turn,
            error,
            evidence: if has_same_findings {
                words.evidence
            } else {
                Vec::new()
            },
            ..words
        }
    }
}
