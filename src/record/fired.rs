//! The rules that fired in a turn, in one list for those who count or export them.

use serde::Serialize;
use strum::{EnumIter, IntoStaticStr};

use super::{Repair, Report, Site, Stage};

/// What a rule did.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, EnumIter, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    /// It changed the turn.
    Repair,
    /// It left a defect as it came.
    Refusal,
    /// It found a loop.
    Loop,
    /// It changed nothing in the reply.
    Note,
}

/// One use of a rule.
pub struct Fired<'a> {
    /// What the rule did.
    pub effect: Effect,
    /// The rule's stage.
    pub stage: Stage,
    /// The rule's name.
    pub rule: &'a str,
    /// The tool and the parameter, if it concerned one.
    pub site: &'a Site,
    /// The attempt in which it fired.
    pub attempt: usize,
}

impl Report {
    /// The turn's repairs, refusals, loops and notes, in that order.
    #[doc(hidden)]
    pub fn fired(&self) -> impl Iterator<Item = Fired<'_>> {
        let refusals = self.log.refusals.iter().map(|refusal| Fired {
            effect: Effect::Refusal,
            stage: refusal.stage,
            rule: &refusal.reason,
            site: &refusal.site,
            attempt: refusal.attempt,
        });
        let loops = self.loops.iter().map(|found| Fired {
            effect: Effect::Loop,
            stage: Stage::Loops,
            rule: &found.rule,
            site: Site::NOWHERE,
            attempt: found.attempt,
        });
        let repairs = as_fired(&self.log.repairs, Effect::Repair);
        repairs
            .chain(refusals)
            .chain(loops)
            .chain(as_fired(&self.log.notes, Effect::Note))
    }
}

fn as_fired(repairs: &[Repair], effect: Effect) -> impl Iterator<Item = Fired<'_>> {
    repairs.iter().map(move |repair| Fired {
        effect,
        stage: repair.stage,
        rule: &repair.rule,
        site: &repair.site,
        attempt: repair.attempt,
    })
}
