//! Decides which calls a client may get.
//!
//! **The problem.** corrigo's habit is to pass on what it does not understand: the provider's own
//! frames, unknown members, a turn that no rule could mend. Each is a way for `git push --force`
//! to reach a harness that reads the bytes a little differently, or mends them on its own.
//!
//! **The decision.** There are three ways out for a call, and each needs a value that only this
//! module can build. An encoder ends a turn only with a [`Cleared`] ending. The provider's frames
//! are forwarded, and a call is streamed, only under a [`Waiver`], which a policy that could object
//! does not give. What an encoder carries over unread is searched for calls (`stray`), and so is
//! text that a harness would run (`markup`). Whatever cannot be read in one way alone is denied.
//!
//! **The cost.** Under a policy that can deny, corrigo writes every reply itself, so none is the
//! provider's byte for byte.

mod arguments;
mod markup;
mod rules;
mod stray;

pub use markup::{cut_at_markup, may_start_markup};

use crate::record::{Action, Denial};
use crate::settings::Policy;
use crate::turn::{Closing, Ending, Finish, HeldItem, Request};

/// A reason for a denial that is no rule of the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnReason {
    /// What stands in place of a rule's name.
    pub name: &'static str,
    /// What the model and the user are told.
    pub reason: &'static str,
}

/// No rule decided, and the default is `deny`.
pub const BY_DEFAULT: OwnReason = OwnReason {
    name: "policy_default",
    reason: "No rule allows this call.",
};
/// The setting `tools_drop` names the tool.
pub const DROPPED: OwnReason = OwnReason {
    name: "tools_drop",
    reason: "This tool is not available.",
};
/// The arguments have no reading, or two.
pub const UNREADABLE: OwnReason = OwnReason {
    name: "unreadable-call",
    reason: "The arguments must be one whole JSON object, in which no key repeats.",
};
/// The request declares no such tool, and no rule allows it. Harnesses run some tools under older
/// names, which the rules would not know.
pub const UNDECLARED: OwnReason = OwnReason {
    name: "undeclared-tool",
    reason: "No tool of this name was declared.",
};
/// The call is written as text, and no call was made of it.
pub const AS_TEXT: OwnReason = OwnReason {
    name: "call-in-text",
    reason: "A call that is written as text cannot be checked.",
};
/// The answer has a call where corrigo reads none.
pub const STRAY: OwnReason = OwnReason {
    name: "stray-call",
    reason: "The provider sent a call in a form that cannot be checked.",
};
/// The call passed `max_held`.
pub const TOO_LARGE: OwnReason = OwnReason {
    name: "oversized-call",
    reason: "The call is too large to be checked.",
};
/// All of corrigo's own reasons.
pub const OWN_REASONS: [OwnReason; 7] = [
    BY_DEFAULT, DROPPED, UNREADABLE, UNDECLARED, AS_TEXT, STRAY, TOO_LARGE,
];

/// A denial or an observation, with what is needed to explain it.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What goes on record.
    pub denial: Denial,
    /// The rule's reason, if it gives one.
    pub reason: Option<String>,
    /// The position of the call among those that were judged, if it is about one.
    pub position: Option<usize>,
}

impl Finding {
    /// Whether the client may not have the call.
    pub fn denies(&self) -> bool {
        self.denial.action == Action::Deny
    }

    /// The rule and its reason, to end a sentence with.
    pub fn explanation(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        let explanation = format!("under the rule `{}`. {reason}", self.denial.rule);
        explanation.trim_end().to_owned()
    }
}

impl From<OwnReason> for Finding {
    fn from(own: OwnReason) -> Self {
        Self {
            denial: Denial {
                rule: own.name.to_owned(),
                action: Action::Deny,
                tool: None,
                arguments_hash: None,
                attempt: 0,
            },
            reason: Some(own.reason.to_owned()),
            position: None,
        }
    }
}

/// A policy, for the answers to one request.
#[derive(Clone, Copy, Debug)]
pub struct Check<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// The client's request.
    pub request: &'a Request,
}

/// The ending of a turn in which the policy denies nothing.
#[derive(Debug)]
pub struct Cleared(Ending);

impl std::ops::Deref for Cleared {
    type Target = Ending;

    fn deref(&self) -> &Ending {
        &self.0
    }
}

/// Leave to send bytes of a call that the policy has not seen.
#[derive(Clone, Copy, Debug)]
pub struct Waiver(());

impl Waiver {
    /// For the provider's own frames, in which a client may find another call than corrigo does.
    pub fn for_frames(policy: &Policy) -> Option<Self> {
        (!policy.can_deny()).then_some(Self(()))
    }

    /// For the start of a call to a tool that the model was offered. `tools_drop` has nothing
    /// against such a call, whatever its arguments are.
    pub fn for_live_call(policy: &Policy) -> Option<Self> {
        (policy.rules.is_empty() && !policy.denies_by_default).then_some(Self(()))
    }
}

impl Check<'_> {
    /// Clears `ending`, which is as the client would get it; or gives the first denial.
    pub fn clear(self, ending: Ending) -> Result<Cleared, Box<Finding>> {
        if !self.policy.can_deny() {
            return Ok(Cleared(ending));
        }
        match self.judge(&ending).into_iter().find(Finding::denies) {
            Some(finding) => Err(Box::new(finding)),
            None => Ok(Cleared(ending)),
        }
    }

    /// All that the policy denies or observes in `ending`.
    pub fn judge(self, ending: &Ending) -> Vec<Finding> {
        let mut findings = self.judge_calls(ending);
        findings.extend(self.has_stray_call(&ending.closing).then(|| STRAY.into()));
        findings
    }

    /// Makes `ending` that of a turn of text alone.
    pub fn remove_calls(self, ending: &mut Ending) {
        ending.calls.clear();
        ending.closing.held.clear();
        ending.finish = Finish::Stop;
        if self.has_stray_call(&ending.closing) {
            ending.closing = Closing::default();
        }
    }

    fn has_stray_call(self, closing: &Closing) -> bool {
        let is_stray_block =
            |item: &HeldItem| matches!(item, HeldItem::Block(block) if self.holds_call(block));
        closing.held.iter().any(is_stray_block)
            || self.holds_unread_call(&closing.finishing)
            || self.holds_unread_call(&closing.trailing)
    }
}
