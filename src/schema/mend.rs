//! Takes a call's arguments through a strict parse or JSON repair, then validation, then coercion.

use std::sync::Arc;

use indexmap::IndexMap;

use super::coerce::{NoReading, Step, coerce};
use super::compiled::Schema;
use super::describe::{self, shown};
use super::faults::{MAX_FAULTS, faults};
use super::node::Node;
use super::rules::{CUT_ARGUMENTS, INVALID_VALUE, NO_ARGUMENTS, TOO_COMPLEX};
use super::suspect::suspicions;
use super::tree::{MAX_DEPTH, Tree};
use super::types::Types;
use crate::basics::Completion;
use crate::json::{self, Raw, Repaired};
use crate::record::{Edit, Evidence, Log, Refusal, Repair, Rule, Site, Stage};
use crate::settings::Settings;

/// What became of a call's arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// They pass as they are.
    Sound,
    /// They pass as this text, which a strict parse and the schema have accepted.
    Mended(String),
    /// They are left as they are. Each fault is one line for the model.
    Refused(Vec<String>),
}

/// Takes a call's arguments through JSON repair and coercion, all or nothing, and logs what it did
/// under `site`.
pub fn mend(
    arguments: &str,
    schema: Option<&Schema>,
    completion: Completion,
    settings: &Settings,
    site: &Site,
    log: &mut Log,
) -> Verdict {
    let mender = Mender {
        arguments,
        schema,
        completion,
        settings,
        site,
    };
    let outcome = match Raw::parse(arguments) {
        Ok(_) if !settings.is_on(Stage::Coerce) => Ok(None),
        Ok(value) => mender.parsed(value, log),
        Err(_) if !settings.is_on(Stage::Json) => Ok(None),
        Err(_) if arguments.trim().is_empty() && settings.is_on(Stage::Coerce) => mender.blank(),
        Err(error) => mender.broken(&error.to_string()).map(Some),
    };
    match outcome.and_then(|repaired| {
        repaired
            .map(|repaired| mender.confirm(repaired))
            .transpose()
    }) {
        Ok(None) => Verdict::Sound,
        Ok(Some(Unconfirmed { text, repairs })) => {
            log.repairs.extend(repairs);
            Verdict::Mended(text)
        }
        Err(rejected) => {
            log.refusals.push(*rejected.refusal);
            Verdict::Refused(rejected.faults)
        }
    }
}

/// One call's arguments, and all that decides how they are mended.
struct Mender<'a> {
    arguments: &'a str,
    schema: Option<&'a Schema>,
    completion: Completion,
    settings: &'a Settings,
    site: &'a Site,
}

/// Arguments as the rules have made them, not yet confirmed.
struct Unconfirmed {
    text: String,
    repairs: Vec<Repair>,
}

struct Rejected {
    refusal: Box<Refusal>,
    faults: Vec<String>,
}

impl Mender<'_> {
    /// Arguments that parse. `None` if they pass as they are.
    fn parsed(&self, value: Raw<'_>, log: &mut Log) -> Result<Option<Unconfirmed>, Rejected> {
        let is_vacant = value.is_null() || (value.is_array() && value.is_blank());
        if is_vacant
            && self.needs_nothing()
            && self.completion != Completion::Cut
            && self.settings.allows(NO_ARGUMENTS)
        {
            return Ok(Some(self.no_arguments()));
        }
        let Some(schema) = self.schema else {
            return Ok(self.encoded_twice(value));
        };
        let too_deep = || {
            self.rejected(
                TOO_COMPLEX,
                0,
                vec![format!("arguments: nested more than {MAX_DEPTH} deep.")],
            )
        };
        let tree = Tree::index(self.arguments).ok_or_else(too_deep)?;
        if !schema.is_valid(tree.root()) {
            let coerced = self.coerced(self.arguments, &tree, schema);
            return coerced
                .or_else(|rejected| self.encoded_twice(value).ok_or(rejected))
                .map(Some);
        }
        let suspicions = suspicions(tree.root(), &schema.root());
        if !suspicions.is_empty() {
            let evidence = Evidence {
                before: self.arguments.into(),
                ..Evidence::default()
            };
            log.notes.extend(self.repairs(suspicions, &evidence));
        }
        Ok(self.encoded_twice(value))
    }

    /// The object inside arguments that are a string. JSON repair finds it even with no schema to
    /// ask for one.
    fn encoded_twice(&self, value: Raw<'_>) -> Option<Unconfirmed> {
        let is_wanted = || {
            self.schema
                .is_none_or(|schema| !schema.root().wants(Types::STRING))
        };
        value
            .escaped()
            .filter(|_| self.settings.is_on(Stage::Json) && is_wanted())?;
        self.broken("the arguments are a string")
            .and_then(|repaired| self.confirm(repaired))
            .ok()
    }

    fn blank(&self) -> Result<Option<Unconfirmed>, Rejected> {
        if self.completion == Completion::Cut {
            return Err(self.rejected(
                CUT_ARGUMENTS,
                0,
                vec!["arguments: cut off before they began.".into()],
            ));
        }
        if !self.settings.allows(NO_ARGUMENTS) {
            return Ok(None);
        }
        // Where keys are required, the faults of an empty object name them.
        self.fitted(self.no_arguments()).map(Some)
    }

    /// Arguments that do not parse, for the reason `error`.
    fn broken(&self, error: &str) -> Result<Unconfirmed, Rejected> {
        let shape = self.schema.map_or(Node::ANY, Schema::root);
        let outcome = json::repair(self.arguments, shape, self.completion);
        let Repaired { text, edits } = outcome
            .and_then(|repaired| repaired.under(self.settings))
            .map_err(|refused| {
            let fault = match (
                &refused.readings[..],
                self.arguments.get(refused.at..).unwrap_or_default(),
            ) {
                ([one, other, ..], _) => {
                    format!(
                        "arguments: {error}; the text {}.",
                        describe::two_readings(one, other)
                    )
                }
                (_, "") => format!("arguments: {error}."),
                (_, rest) => format!(
                    "arguments: {error}; see the text from {} on.",
                    json::quote(&shown(rest))
                ),
            };
            let mut rejected = self.rejected(refused.reason, refused.at, vec![fault]);
            rejected.refusal.evidence.after = refused.readings.into_iter().map(Arc::from).collect();
            rejected
        })?;
        self.fitted(self.edited(text, edits, error))
            .map_err(|mut rejected| {
                rejected.faults.truncate(MAX_FAULTS - 1);
                rejected.faults.insert(0, format!("arguments: {error}."));
                rejected
            })
    }

    /// A repaired text, which has passed a strict parse, coerced as well if the schema asks for
    /// that.
    fn fitted(&self, mut repaired: Unconfirmed) -> Result<Unconfirmed, Rejected> {
        let (Some(schema), Some(tree)) = (self.schema, Tree::index(&repaired.text)) else {
            return Ok(repaired);
        };
        if schema.is_valid(tree.root()) {
            return Ok(repaired);
        }
        let coerced = self.coerced(&repaired.text, &tree, schema)?;
        repaired.repairs.extend(coerced.repairs);
        Ok(Unconfirmed {
            text: coerced.text,
            ..repaired
        })
    }

    /// The one reading of `text`, which fails `schema`.
    fn coerced(
        &self,
        text: &str,
        tree: &Tree<'_>,
        schema: &Schema,
    ) -> Result<Unconfirmed, Rejected> {
        let outcome =
            coerce(tree.root(), schema, self.site.tool.as_deref()).and_then(|(mended, steps)| {
                match steps.iter().find(|step| !self.settings.allows(step.rule)) {
                    Some(step) => Err(NoReading::at(step)),
                    None => Ok((mended, steps)),
                }
            });
        match outcome {
            Ok((mended, steps)) => {
                let cause = steps
                    .first()
                    .map(|step| faults(tree.root(), schema, &NoReading::at(step)).join(" "));
                let cause = cause.unwrap_or_default();
                let evidence = Evidence {
                    cause,
                    before: text.into(),
                    after: vec![mended.as_str().into()],
                };
                Ok(Unconfirmed {
                    text: mended,
                    repairs: self.repairs(steps, &evidence),
                })
            }
            Err(failure) => {
                let mut rejected = self.rejected(
                    failure.reason,
                    failure.at,
                    faults(tree.root(), schema, &failure),
                );
                rejected.refusal.site.parameter = failure.parameter;
                rejected.refusal.evidence.before = text.into();
                rejected.refusal.evidence.after = failure.readings;
                Err(rejected)
            }
        }
    }

    /// The one gate to [`Verdict::Mended`]. No rule is trusted: the text is parsed and validated
    /// afresh.
    fn confirm(&self, repaired: Unconfirmed) -> Result<Unconfirmed, Rejected> {
        let is_accepted = match self.schema {
            Some(schema) => schema.accepts(&repaired.text),
            None => Raw::parse_object(&repaired.text).is_some(),
        };
        let fault = || vec!["arguments: expected one JSON object.".into()];
        if is_accepted {
            Ok(repaired)
        } else {
            Err(self.rejected(INVALID_VALUE, 0, fault()))
        }
    }

    fn needs_nothing(&self) -> bool {
        self.schema
            .is_none_or(|schema| schema.accepts("{}") && !schema.root().wants_list())
    }

    fn no_arguments(&self) -> Unconfirmed {
        let edit = Edit::new(0..self.arguments.len(), "{}", NO_ARGUMENTS);
        self.edited("{}".into(), vec![edit], "the call has no arguments")
    }

    fn edited(&self, text: String, edits: Vec<Edit>, cause: &str) -> Unconfirmed {
        let evidence = Evidence {
            cause: cause.into(),
            before: self.arguments.into(),
            after: vec![text.as_str().into()],
        };
        Unconfirmed {
            text,
            repairs: Repair::from_edits(&edits, self.site, &evidence),
        }
    }

    /// One repair for each rule and parameter among `steps`.
    fn repairs(&self, steps: Vec<Step>, evidence: &Evidence) -> Vec<Repair> {
        let mut repairs = IndexMap::new();
        for Step {
            rule,
            span,
            parameter,
            more,
        } in steps
        {
            let (repair, last) =
                repairs
                    .entry((rule.0.name, parameter))
                    .or_insert_with_key(|(_, parameter)| {
                        let site = Site {
                            parameter: parameter.clone(),
                            ..self.site.clone()
                        };
                        (
                            Repair {
                                site,
                                evidence: evidence.clone(),
                                ..Repair::new(rule)
                            },
                            None,
                        )
                    });
            // All the steps within a decoded string have the span of that string.
            if last.replace(span) != Some(span) {
                repair.add_edit(span);
            }
            repair.more_edits += more;
        }
        repairs.into_values().map(|(repair, _)| repair).collect()
    }

    fn rejected(&self, reason: Rule, at: usize, faults: Vec<String>) -> Rejected {
        let evidence = Evidence {
            cause: faults.join(" "),
            before: self.arguments.into(),
            after: Vec::new(),
        };
        let refusal = Refusal {
            site: self.site.clone(),
            at: Some(at),
            evidence,
            ..Refusal::new(reason)
        };
        Rejected {
            refusal: Box::new(refusal),
            faults,
        }
    }
}
