//! Content that the request wants as JSON.

use super::{Context, SENT_TOO_EARLY};
use crate::basics::{Channel, Completion};
use crate::json::{self, AnyShape, Raw, Refused, Repaired, SafePrefix};
use crate::record::{Evidence, Refusal, Repair, Site};
use crate::turn::{Events, Format};

/// Holds one attempt's content, and releases it as the one JSON value that it can be read as. A
/// client with a stream gets the safe prefix of an object at once.
#[derive(Debug, Default)]
pub struct JsonContent {
    /// The content so far, of which the first `sent` bytes have been released.
    held: String,
    sent: usize,
    prefix: SafePrefix,
    /// More than white space has come.
    has_begun: bool,
    /// Content now passes as it comes.
    is_released: bool,
}

impl JsonContent {
    /// Reads more content, and appends what can be released.
    pub fn push(&mut self, text: &str, context: &mut Context<'_>, out: &mut Events) {
        if !self.has_begun && !text.trim_ascii_start().is_empty() {
            self.has_begun = true;
            // A provider that enforces the schema writes sound JSON, and its clients parse it as it
            // streams.
            let is_strict = context
                .request
                .format
                .as_ref()
                .is_some_and(|format| format.strict);
            // After a prefill, the content is only the rest of a value.
            if (is_strict && text.trim_ascii_start().starts_with('{'))
                || context.request.is_prefilled()
            {
                self.release(out);
            }
        }
        if self.held.len() + text.len() > context.settings.max_held {
            self.release(out);
        }
        if self.is_released {
            return out.text(Channel::Content, text);
        }
        self.held.push_str(text);
        if context.request.stream {
            let safe = self.prefix.of(&self.held, |_, _| true);
            out.text(
                Channel::Content,
                &self.held[std::mem::replace(&mut self.sent, safe)..safe],
            );
        }
    }

    /// Whether any content is held.
    pub fn is_holding(&self) -> bool {
        self.held.len() > self.sent
    }

    /// Releases the content as it came, and holds no more.
    pub fn release(&mut self, out: &mut Events) {
        out.text(
            Channel::Content,
            &std::mem::take(&mut self.held)[std::mem::take(&mut self.sent)..],
        );
        self.is_released = true;
    }

    /// The turn is over: releases the content, repaired if need be.
    pub fn finish(&mut self, completion: Completion, context: &mut Context<'_>, out: &mut Events) {
        if self.has_begun && !self.is_released {
            self.mend(completion, context);
        }
        self.release(out);
    }

    fn mend(&mut self, completion: Completion, context: &mut Context<'_>) {
        let error = match Raw::parse(&self.held) {
            Ok(value) if value.escaped().is_some() => None,
            Ok(_) => return,
            Err(error) => Some(error.to_string()),
        };
        let format = context.request.format.as_ref();
        let outcome = match format.and_then(Format::compile) {
            Some(schema) if error.is_none() && schema.accepts(&self.held) => return,
            Some(schema) => json::repair_content(&self.held, schema.root(), completion, |text| {
                schema.accepts(text)
            }),
            // A schema that does not compile may ask for a string.
            None if error.is_none() && format.is_some_and(|format| format.schema.is_some()) => {
                return;
            }
            None => json::repair_content(&self.held, AnyShape, completion, |_| true),
        };
        let evidence = |after| Evidence {
            cause: error
                .clone()
                .unwrap_or_else(|| "the content is a string".into()),
            before: self.held.as_str().into(),
            after,
        };
        let sent = self.held[..self.sent].trim_ascii_start();
        match outcome.and_then(|repaired| repaired.under(context.settings)) {
            Ok(Repaired { text, .. }) if !text.trim_ascii_start().starts_with(sent) => {
                let evidence = evidence(vec![text.into()]);
                context.log.refusals.push(Refusal {
                    evidence,
                    ..Refusal::new(SENT_TOO_EARLY)
                });
            }
            Ok(Repaired { text, edits }) => {
                let evidence = evidence(vec![text.as_str().into()]);
                context
                    .log
                    .repairs
                    .extend(Repair::from_edits(&edits, &Site::default(), &evidence));
                if self.sent > 0 {
                    self.sent = text.len() - text.trim_ascii_start().len() + sent.len();
                }
                self.held = text;
            }
            // A string that holds no answer is still JSON.
            Err(_) if error.is_none() => {}
            Err(Refused {
                reason,
                at,
                readings,
            }) => {
                let evidence = evidence(readings.into_iter().map(Into::into).collect());
                context.log.refusals.push(Refusal {
                    at: Some(at),
                    evidence,
                    ..Refusal::new(reason)
                });
            }
        }
    }
}
