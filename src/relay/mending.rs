//! Finds, one rejection at a time, the mends that get a request past an upstream.

use super::attempt::Attempt;
use super::{Relay, State};
use crate::basics::Api;
use crate::mend::request::rejected::{self, OVERFLOW_WORDS};
use crate::mend::request::{self, Mend, Plan, Prepared, Reach, shake};
use crate::record::{End, Log, Repair};
use crate::settings::Mode;
use crate::wire::{Fault, Overflow};

/// Errors come one at a time, and a request rarely meets more objections than this.
const MOST_REJECTIONS: usize = 4;

/// What has been tried at the current upstream.
#[derive(Default)]
pub struct Mending {
    /// The model that the upstream is asked for, if that is not the client's.
    pub model: Option<String>,
    /// The mends that the driver remembered.
    pub recalled: Vec<Mend>,
    /// Each rejection, with the mends that it led to.
    rejections: Vec<(Fault, Vec<Mend>)>,
    /// Harmless mends that did not help alone, and have stayed.
    doubtful: Vec<Mend>,
}

/// What a turn has learnt about its upstream.
pub struct Lesson {
    /// The mends that it found, with the requests that each holds for.
    pub found: Vec<(Reach, Mend)>,
    /// The upstream rejected the remembered mends, and took the request without them.
    pub was_memory_wrong: bool,
}

impl Relay {
    /// Has the next attempt start with `mends`, which worked at its upstream in an earlier turn.
    pub fn recall(&mut self, mends: &[Mend]) {
        if self.mending.rejections.is_empty() && self.mending.recalled.is_empty() {
            self.mending.recalled.extend(
                mends
                    .iter()
                    .filter(|mend| self.settings.allows(mend.rule()))
                    .cloned(),
            );
            self.plan.mends.clone_from(&self.mending.recalled);
        }
    }

    /// What the rejections of this turn have shown, once the provider has begun to answer.
    pub fn lesson(&self) -> Option<Lesson> {
        let Mending {
            recalled,
            rejections,
            doubtful,
            ..
        } = &self.mending;
        if rejections.is_empty() || !self.has_begun() || matches!(self.state, State::Failing(..)) {
            return None;
        }
        let with_reach = |mend: &Mend| match mend.reach()? {
            Reach::Model if doubtful.contains(mend) => Some((Reach::Session, mend.clone())),
            reach => Some((reach, mend.clone())),
        };
        let found = self
            .plan
            .mends
            .iter()
            .filter(|mend| !recalled.contains(mend));
        Some(Lesson {
            found: found.filter_map(with_reach).collect(),
            was_memory_wrong: recalled.iter().any(|mend| !self.plan.mends.contains(mend)),
        })
    }

    /// Forgets all that held only for the current upstream.
    pub(super) fn leave_upstream(&mut self) {
        self.plan = Plan {
            seed: self.plan.seed,
            adds_usage: self.plan.adds_usage,
            rounds: std::mem::take(&mut self.plan.rounds),
            ..Plan::default()
        };
        self.mending = Mending::default();
    }

    /// Adds to the plan the next mend for `fault`, and returns whether there was one.
    pub(super) fn plan_mend(&mut self, attempt: &mut Attempt, fault: &Fault) -> bool {
        let is_rejection = fault.end == End::Rejected && attempt.output_bytes() == 0;
        if !is_rejection
            || self.settings.request == Mode::Off
            || self.mending.rejections.len() == MOST_REJECTIONS
        {
            return false;
        }
        let mut plan = self.plan.clone();
        // The same error again shows that the last mends did not help, or not alone.
        let last = self.mending.rejections.last();
        if let Some((_, mends)) = last.filter(|(last, _)| is_same_error(last, fault)) {
            plan.mends
                .retain(|mend| mend.is_harmless() || !mends.contains(mend));
            self.mending.doubtful.extend_from_slice(mends);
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
                .rejections
                .iter()
                .all(|(_, tried)| !tried.contains(mend))
        };
        let mut groups = rejected::called_for(fault, &self.asked, &self.settings);
        groups.extend(shake::mends_for(fault, &self.asked, &self.settings));
        let may_blame_memory = self.mending.rejections.is_empty()
            && !self.mending.recalled.is_empty()
            && rejected::may_be_caused_by_request(fault)
            && Overflow::find(fault).is_none()
            && (!fault.is_transient() || groups.iter().any(|group| !group.is_empty()));
        if groups.is_empty() && !may_blame_memory {
            return false;
        }
        let Some(before) = prepare(&plan) else {
            return false;
        };
        let found = groups.into_iter().find_map(|mut group| {
            group.retain(|mend| is_untried(mend) && !plan.mends.contains(mend));
            let with_group = (!group.is_empty()).then(|| Plan {
                mends: [&plan.mends[..], &group].concat(),
                ..plan.clone()
            })?;
            let Prepared { body, applied, .. } = prepare(&with_group)?;
            group.retain(|mend| applied.contains(mend));
            (!group.is_empty() && body != before.body).then_some(group)
        });
        let Some(group) = found else {
            // The server may have changed, and now take the client's request and not the mended.
            let mut recalled = before.applied;
            recalled.retain(|mend| may_blame_memory && self.mending.recalled.contains(mend));
            if recalled.is_empty() {
                return false;
            }
            self.plan.mends.retain(|mend| !recalled.contains(mend));
            self.mending.rejections.push((fault.clone(), recalled));
            return true;
        };
        if self.settings.request == Mode::Observe {
            attempt
                .log
                .notes
                .extend(group.iter().map(|mend| Repair::new(mend.rule())));
            return false;
        }
        plan.mends.extend_from_slice(&group);
        self.mending.rejections.push((fault.clone(), group));
        self.plan = plan;
        true
    }

    /// The error for the client of a turn whose last attempt ended in `fault`.
    pub(super) fn error_for_client(&mut self, attempt: &mut Attempt, fault: Fault) -> Fault {
        // If the mends did not help, the first error is the one that speaks of the client's own
        // request.
        let objections =
            |fault: &Fault| rejected::called_for(fault, &self.asked, &self.settings).concat();
        let is_unhelped = |(_, tried): &(Fault, Vec<Mend>)| {
            objections(&fault).iter().any(|mend| tried.contains(mend))
        };
        if fault.end == End::Rejected && self.mending.rejections.iter().any(is_unhelped) {
            return self.mending.rejections.swap_remove(0).0;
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

/// Whether two errors differ only in their positions and the ids of their requests.
fn is_same_error(one: &Fault, other: &Fault) -> bool {
    fn words(fault: &Fault) -> impl Iterator<Item = &str> {
        let words = fault.message.split_whitespace();
        words.filter(|word| !word.contains(|character: char| character.is_ascii_digit()))
    }
    words(one).eq(words(other))
}
