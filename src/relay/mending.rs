//! Finds, one rejection at a time, the mends that get a request past an upstream.

use super::attempt::Attempt;
use super::{Relay, State};
use crate::basics::Api;
use crate::mend::request::rejected::{self, OVERFLOW_WORDS};
use crate::mend::request::{self, Mend, Plan, Prepared};
use crate::record::{End, Log, Repair};
use crate::settings::Mode;
use crate::wire::{Fault, Overflow};

/// Errors come one at a time, and a request rarely has more causes than this.
const MOST_ROUNDS: usize = 4;

/// What has been tried at the current upstream.
#[derive(Default)]
pub struct Mending {
    /// The model that the upstream is asked for, if that is not the client's.
    pub model: Option<String>,
    /// The mends that the driver remembered.
    pub recalled: Vec<Mend>,
    /// Each rejection, with the mends that it led to.
    rounds: Vec<(Fault, Vec<Mend>)>,
}

impl Relay {
    /// Has the next attempt start with `mends`, which worked at its upstream in an earlier turn.
    pub fn recall(&mut self, mends: &[Mend]) {
        if self.mending.rounds.is_empty() && self.mending.recalled.is_empty() {
            self.mending.recalled.extend(
                mends
                    .iter()
                    .filter(|mend| self.settings.allows(mend.rule()))
                    .cloned(),
            );
            self.plan.mends.clone_from(&self.mending.recalled);
        }
    }

    /// The mends that this turn has found and that are worth remembering, once the provider has
    /// begun to answer.
    pub fn found_mends(&self) -> impl Iterator<Item = &Mend> {
        let is_accepted = self.has_begun() && !matches!(self.state, State::Failing(..));
        self.plan.mends.iter().filter(move |mend| {
            is_accepted && mend.may_be_remembered() && !self.mending.recalled.contains(mend)
        })
    }

    /// Adds to the plan the next mend for `fault`, and returns whether there was one.
    pub(super) fn plan_mend(&mut self, attempt: &mut Attempt, fault: &Fault) -> bool {
        let is_rejection = fault.end == End::Rejected && attempt.output_bytes() == 0;
        if !is_rejection
            || self.settings.request == Mode::Off
            || self.mending.rounds.len() == MOST_ROUNDS
        {
            return false;
        }
        let mut plan = self.plan.clone();
        // The very same error shows that the last mend did nothing for it.
        if let Some((_, useless)) = self
            .mending
            .rounds
            .last()
            .filter(|(last, _)| last.message == fault.message)
        {
            plan.mends.retain(|mend| !useless.contains(mend));
        }
        let prepare = |plan: &Plan| {
            let model = self.mending.model.as_deref();
            request::prepare(
                &self.asked,
                attempt.api(),
                model,
                plan,
                &self.settings,
                &mut Log::default(),
            )
            .ok()
        };
        let is_untried = |mend: &Mend| {
            self.mending
                .rounds
                .iter()
                .all(|(_, tried)| !tried.contains(mend))
        };
        let groups = rejected::called_for(fault, &self.asked, &self.settings);
        let before = (!groups.is_empty())
            .then(|| prepare(&plan))
            .flatten()
            .map(|prepared| prepared.body);
        let found = groups.into_iter().find_map(|mut group| {
            group.retain(|mend| is_untried(mend) && !plan.mends.contains(mend));
            let with_group = (!group.is_empty()).then(|| Plan {
                mends: [&plan.mends[..], &group].concat(),
                ..plan.clone()
            })?;
            let Prepared { body, applied, .. } = prepare(&with_group)?;
            group.retain(|mend| applied.contains(mend));
            (!group.is_empty() && Some(body) != before).then_some(group)
        });
        let Some(group) = found else { return false };
        if self.settings.request == Mode::Observe {
            attempt
                .log
                .notes
                .extend(group.iter().map(|mend| Repair::new(mend.rule())));
            return false;
        }
        plan.mends.extend_from_slice(&group);
        self.mending.rounds.push((fault.clone(), group));
        self.plan = plan;
        true
    }

    /// The error for the client of a turn whose last attempt ended in `fault`.
    pub(super) fn error_for_client(&mut self, attempt: &mut Attempt, fault: Fault) -> Fault {
        // If the mends did not help, the first error is the one that speaks of the client's own
        // request.
        let causes =
            |fault: &Fault| rejected::called_for(fault, &self.asked, &self.settings).concat();
        let is_unhelped = |(_, tried): &(Fault, Vec<Mend>)| {
            causes(&fault).iter().any(|mend| tried.contains(mend))
        };
        if fault.end == End::Rejected && self.mending.rounds.iter().any(is_unhelped) {
            return self.mending.rounds.swap_remove(0).0;
        }
        let api = self.asked.api();
        if fault.end != End::Rejected || Overflow::find(&fault).is_none() {
            return fault;
        }
        if attempt.api() == api {
            if Overflow::is_understood(&fault, api) || !self.settings.allows(OVERFLOW_WORDS) {
                return fault;
            }
            attempt.log.repair_once(OVERFLOW_WORDS);
        } else if attempt.api() != Api::Ollama {
            return fault;
        }
        // Ollama's errors have no code, and one on a stream's last line has no status either.
        Fault {
            status: 400,
            code: Some("context_length_exceeded".into()),
            original: None,
            response: None,
            ..fault
        }
    }
}
