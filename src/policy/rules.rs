//! Finds the rule that decides a call.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::arguments::{self, Unreadable};
use super::stray::has_rival_members;
use super::{
    AS_TEXT, BY_DEFAULT, Check, DROPPED, Finding, OwnReason, STRAY, UNDECLARED, UNREADABLE,
};
use crate::basics::Completion;
use crate::quirks::CALL_WRAPPERS;
use crate::record::{Action, Denial};
use crate::settings::PolicyRule;
use crate::turn::{Call, Ending, Tool};

/// More wrappers around one call than any harness opens.
const MOST_WRAPPERS: usize = 4;
const LONGEST_RECORDED_NAME: usize = 128;

/// A call as a rule sees it.
struct Subject {
    name: String,
    arguments: Result<Value, Unreadable>,
}

/// What the policy says of one subject.
enum Ruling<'a> {
    Allowed,
    AllowedByDefault,
    Denied(&'a PolicyRule),
    DeniedFor(OwnReason),
    /// The rule that would decide needs arguments that cannot be read.
    Undecided,
}

impl<'a> Check<'a> {
    pub(super) fn judge_calls(self, ending: &Ending) -> Vec<Finding> {
        let is_cut = ending.completion(self.request.token_limit) == Completion::Cut;
        let mut all = Vec::new();
        for (position, call) in ending.calls.iter().enumerate() {
            let may_be_cut = is_cut && position + 1 == ending.calls.len();
            let source = arguments::source_of(call);
            let hash = format!("{:016x}", xxh3_64(source.as_bytes()));
            for mut finding in self.judge_call(call, may_be_cut) {
                finding.position = Some(position);
                finding.denial.arguments_hash = Some(hash.clone());
                all.push(finding);
            }
        }
        all
    }

    /// What the rules observe in `call`, and then its denial if there is one.
    fn judge_call(self, call: &Call, may_be_cut: bool) -> Vec<Finding> {
        let (mut findings, mut observers) = (Vec::new(), Vec::new());
        let arguments = arguments::read(call, may_be_cut);
        let (mut denial, mut is_undeclared) = (None, false);
        for name in self.names_for(&call.name) {
            let has_form = (self.request.tools.get(name))
                .is_none_or(|tool| arguments::has_form_of(call, tool, self.request.api()));
            let layers = self.unwrapped(Subject {
                name: name.to_owned(),
                arguments: if has_form {
                    arguments.clone()
                } else {
                    Err(Unreadable)
                },
            });
            let Some(inner) = layers.last() else { continue };
            let known = observers.len();
            let ruling = self.ruling(&layers, &mut observers);
            findings.extend(observers[known..].iter().map(|rule| by(rule, &inner.name)));
            let is_unreadable = matches!(ruling, Ruling::Undecided) || inner.arguments.is_err();
            is_undeclared |= matches!(ruling, Ruling::AllowedByDefault) && self.is_undeclared(name);
            denial = match ruling {
                Ruling::Denied(rule) => Some(by(rule, &inner.name)),
                Ruling::DeniedFor(own) => Some(because(own, &inner.name)),
                _ if is_unreadable && self.policy.fails_closed() => {
                    Some(because(UNREADABLE, &inner.name))
                }
                _ => continue,
            };
            break;
        }
        let is_stray = self.policy.can_deny() && has_rival_members(call);
        let own = is_stray
            .then_some(STRAY)
            .or(is_undeclared.then_some(UNDECLARED));
        findings.extend(denial.or_else(|| Some(because(own?, &call.name))));
        findings
    }

    /// Whether the policy fails closed, and the request has tools of which none is called `name`.
    fn is_undeclared(self, name: &str) -> bool {
        let tools = &self.request.tools;
        self.policy.fails_closed()
            && self.may_have_tools()
            && tools.get(name).is_none()
            && !tools.iter().any(|tool| is_short_for(name, tool))
    }

    /// Whether the client may have declared a tool. `tools_drop` can have taken all of them.
    pub(super) fn may_have_tools(self) -> bool {
        !self.request.tools.is_empty() || !self.policy.dropped.is_empty()
    }

    /// The denial of markup that calls `name`, unless any call to that tool would be allowed.
    pub(super) fn judge_name(self, name: &str) -> Option<Finding> {
        let is_allowed = |name: &str| {
            let layers = [Subject {
                name: name.to_owned(),
                arguments: Err(Unreadable),
            }];
            !is_wrapper(name)
                && match self.ruling(&layers, &mut Vec::new()) {
                    Ruling::Allowed => true,
                    Ruling::AllowedByDefault => !self.is_undeclared(name),
                    _ => false,
                }
        };
        (!self.names_for(name).all(is_allowed)).then(|| because(AS_TEXT, name))
    }

    /// `name`, and if no tool has it, each tool that a harness might take it for: `bash` for
    /// `functions.Bash`.
    fn names_for<'n>(self, name: &'n str) -> impl Iterator<Item = &'n str>
    where
        'a: 'n,
    {
        let tools = &self.request.tools;
        let spelled = tools.get(name).is_none().then(|| letters(name));
        let is_meant = move |tool: &&Tool| {
            let own = || letters(tool.split_name().1);
            (spelled.as_ref()).is_some_and(|all| all.contains(&own()) || is_short_for(name, tool))
        };
        let meant = tools.iter().filter(is_meant).map(|tool| &*tool.name);
        std::iter::once(name).chain(meant)
    }

    /// Asks the rules in order about the last of `layers`. A wrapper around it can be denied, but
    /// to allow a wrapper does not allow what it holds. Adds the rules that observe to `observers`.
    fn ruling(self, layers: &[Subject], observers: &mut Vec<&'a PolicyRule>) -> Ruling<'a> {
        let is_dropped = |name| self.drops(name) || self.parts_of(name).any(|it| self.drops(it));
        if layers.iter().any(|layer| is_dropped(&layer.name)) {
            return Ruling::DeniedFor(DROPPED);
        }
        for rule in &self.policy.rules {
            let first = match rule.action {
                Action::Allow => layers.len().saturating_sub(1),
                Action::Deny | Action::Observe => 0,
            };
            let mut results = layers[first..].iter().map(|layer| matches(rule, layer));
            match (results.find(|result| *result != Ok(false)), rule.action) {
                (None, _) | (Some(Err(_)), Action::Observe) => {}
                (Some(Err(_)), _) => return Ruling::Undecided,
                (Some(_), Action::Allow) => return Ruling::Allowed,
                (Some(_), Action::Deny) => return Ruling::Denied(rule),
                (Some(_), Action::Observe) if observers.contains(&&**rule) => {}
                (Some(_), Action::Observe) => observers.push(rule),
            }
        }
        if self.policy.denies_by_default {
            Ruling::DeniedFor(BY_DEFAULT)
        } else {
            Ruling::AllowedByDefault
        }
    }

    /// The names that a harness might cut out of `name`, if no tool has it: `functions` and `bash`
    /// out of `functions.bash`.
    fn parts_of(self, name: &str) -> impl Iterator<Item = &str> {
        let is_declared = self.request.tools.get(name).is_some();
        let parts = name.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
        parts.filter(move |part| !is_declared && *part != name)
    }

    /// `outer`, and then each call inside it: `tool_call {"name": "bash", "arguments": {…}}`.
    fn unwrapped(self, outer: Subject) -> Vec<Subject> {
        let is_tool = |name: &str| {
            let mut tools = self.request.tools.iter();
            tools.any(|tool| tool.name.eq_ignore_ascii_case(name))
        };
        let mut layers = vec![outer];
        while let Some(Subject {
            name,
            arguments: Ok(wrapper),
        }) = layers.last()
            && is_wrapper(name)
        {
            let is_too_deep = layers.len() > MOST_WRAPPERS;
            let (name, arguments) = match arguments::wrapped_call(wrapper) {
                // It could be a deferred tool or the declared one in its name.
                Some((inner, _)) if self.parts_of(&inner).any(is_tool) => (inner, Err(Unreadable)),
                Some(inner) if !is_too_deep => inner,
                _ => (name.clone(), Err(Unreadable)),
            };
            layers.push(Subject { name, arguments });
        }
        layers
    }

    /// Whether `tools_drop` takes the tool `name` from the request.
    pub fn drops(self, name: &str) -> bool {
        let mut patterns = self.policy.dropped.iter();
        patterns.any(|pattern| pattern.matches(name)) && !self.request.choice.names(name)
    }
}

fn matches(rule: &PolicyRule, subject: &Subject) -> Result<bool, Unreadable> {
    if !rule.tools.iter().any(|tool| tool.matches(&subject.name)) {
        return Ok(false);
    }
    for condition in &rule.when {
        let arguments = subject.arguments.as_ref().map_err(|_| Unreadable)?;
        if !arguments::satisfy(arguments, condition)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_wrapper(name: &str) -> bool {
    CALL_WRAPPERS
        .iter()
        .any(|wrapper| wrapper.eq_ignore_ascii_case(name))
}

/// Whether `tool` is built in and its calls go by `name`: a `computer_call` is to
/// `computer_use_preview`.
fn is_short_for(name: &str, tool: &Tool) -> bool {
    tool.freeform && !tool.is_custom && tool.name.starts_with(name)
}

/// `name` in lower case, with nothing but its letters and digits.
fn letters(name: &str) -> String {
    let letters = name.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn by(rule: &PolicyRule, tool: &str) -> Finding {
    Finding {
        denial: Denial {
            rule: rule.name.clone(),
            action: rule.action,
            tool: recorded(tool),
            arguments_hash: None,
            attempt: 0,
        },
        reason: rule.reason.clone(),
        position: None,
    }
}

fn because(own: OwnReason, tool: &str) -> Finding {
    let mut finding = Finding::from(own);
    finding.denial.tool = recorded(tool);
    finding
}

/// `name`, unless it is more than a name. A broken parser can leave arguments in it.
fn recorded(name: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    let fits = (1..=LONGEST_RECORDED_NAME).contains(&name.len());
    (fits && name.chars().all(is_plain)).then(|| name.to_owned())
}
