//! The rules that say which calls a client may get. `crate::policy` applies them.

use std::sync::Arc;

use regex::Regex;
use wildmatch::WildMatch;

use crate::record::Action;

/// Which calls may reach the client. The default lets all pass unread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The rules, of which the first that allows or denies a call decides.
    pub rules: Vec<Arc<PolicyRule>>,
    /// A call that no rule decides is denied.
    pub denies_by_default: bool,
    /// The tools that the model is not offered, and may not call.
    pub dropped: Vec<ToolPattern>,
}

/// One `[[policy]]` of the file.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyRule {
    /// What records, metrics and messages call it.
    pub name: String,
    /// The tools that it is about.
    pub tools: Vec<ToolPattern>,
    /// What must all hold of the arguments.
    pub when: Vec<Condition>,
    /// What it does with a call that it matches.
    pub action: Action,
    /// What the model and the user are told of a denial.
    pub reason: Option<String>,
}

/// A tool's name, in which `*` and `?` are wildcards and letter case does not count.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolPattern(WildMatch);

/// An expression that must be found in one value of the arguments.
#[derive(Clone, Debug)]
pub struct Condition {
    /// The keys and indexes that lead to the value.
    pub path: Vec<String>,
    /// The expression, which runs in linear time.
    pub expression: Regex,
}

impl Policy {
    /// Whether a rule or the default can deny a call. Then so is every call that cannot be read.
    pub fn fails_closed(&self) -> bool {
        self.denies_by_default || self.rules.iter().any(|rule| rule.action == Action::Deny)
    }

    /// Whether anything can deny a call, `tools_drop` included.
    pub fn can_deny(&self) -> bool {
        self.fails_closed() || !self.dropped.is_empty()
    }

    /// Whether no call needs to be looked at.
    pub fn is_off(&self) -> bool {
        self.rules.is_empty() && !self.can_deny()
    }
}

impl PolicyRule {
    /// Whether this rule is sure to decide every call that a `later` one matches.
    pub fn hides(&self, later: &Self) -> bool {
        // A `?` would match the `*` of the later pattern, and not all that it stands for.
        let covers = |own: &ToolPattern, other: &ToolPattern| {
            own == other || (!own.to_string().contains('?') && own.matches(&other.to_string()))
        };
        self.action != Action::Observe
            && self.when.iter().all(|when| later.when.contains(when))
            && (later.tools.iter()).all(|other| self.tools.iter().any(|own| covers(own, other)))
    }
}

impl ToolPattern {
    /// The pattern that `text` spells.
    pub fn new(text: &str) -> Self {
        Self(WildMatch::new_case_insensitive(text))
    }

    /// Whether it stands for the tool `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl std::fmt::Display for ToolPattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Condition {
    /// Reads a JSON `pointer`, such as `/command`, and an `expression`; or says what is wrong.
    pub fn new(pointer: &str, expression: &str) -> Result<Self, String> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(format!(
                "`{pointer}` is not a JSON pointer; write \"/{pointer}\""
            ));
        }
        let mut escapes = pointer.split('~').skip(1);
        if !escapes.all(|rest| rest.starts_with(['0', '1'])) {
            return Err(format!(
                "`{pointer}` is not a JSON pointer; write `~` as `~0`"
            ));
        }
        let expression = Regex::new(expression).map_err(|error| {
            // The lines before the last draw the expression with a marker under it.
            let error = error.to_string();
            let cause = error.lines().next_back().unwrap_or_default();
            let cause = cause.trim_start_matches("error: ");
            format!("the expression for `{pointer}` does not compile: {cause}")
        })?;
        let unescape = |key: &str| key.replace("~1", "/").replace("~0", "~");
        let path = pointer.split('/').skip(1).map(unescape).collect();
        Ok(Self { path, expression })
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.path.iter()).try_for_each(|key| write!(formatter, "/{key}"))?;
        write!(formatter, " ~ {}", self.expression)
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.expression.as_str() == other.expression.as_str()
    }
}
