//! Reads the rules of `[[policy]]`. Any doubt is a mistake, since a rule that is misread lets a
//! call through.

use std::sync::Arc;

use toml::de::DeValue;

use super::FileParser;
use super::key_value::KeyValue;
use crate::config::problem::{did_you_mean, normalize};
use crate::config::{Origin, Problem, Setting, kind};
use crate::policy::OWN_REASONS;
use crate::settings::{Condition, PolicyRule, ToolPattern};

const KEYS: [&str; 5] = ["name", "tool", "when", "action", "reason"];
const LONGEST_NAME: usize = 64;

impl FileParser<'_> {
    pub(super) fn policy(&mut self, entry: &KeyValue<'_>) -> Vec<Arc<PolicyRule>> {
        let misshapen = || {
            entry
                .problem("`policy` holds a list of rules")
                .help("start each rule with [[policy]], in two pairs of brackets")
        };
        let items = self.check(entry.value.as_array().ok_or_else(misshapen));
        let mut rules: Vec<Arc<PolicyRule>> = Vec::new();
        for (index, item) in items.iter().flat_map(|items| items.iter()).enumerate() {
            let origin = self.origin(item.span().start);
            let table = self.check(item.get_ref().as_table().ok_or_else(misshapen));
            let entries = table.map(|table| self.entries(table));
            let Some(rule) = entries.and_then(|entries| self.rule(index, &origin, &entries)) else {
                continue;
            };
            if rules.iter().any(|earlier| earlier.name == rule.name) {
                let message = format!("two rules have the name `{}`", rule.name);
                self.report(Problem::at(&origin, message));
            }
            rules.push(Arc::new(rule));
        }
        rules
    }

    fn rule(
        &mut self,
        index: usize,
        origin: &Origin,
        entries: &[KeyValue<'_>],
    ) -> Option<PolicyRule> {
        let (mut name, mut when) = (format!("rule-{}", index + 1), Vec::new());
        let (mut tools, mut action, mut reason) = (None, None, None);
        let mut keys = Vec::new();
        for entry in entries {
            let key = normalize(entry.key);
            match key.as_str() {
                _ if keys.contains(&key) => {
                    self.report(entry.problem(format!("`{key}` is given twice")));
                }
                "name" => name = self.check(entry.read(rule_name)).unwrap_or(name),
                "tool" => tools = self.check(patterns(entry)),
                "when" => when = self.conditions(entry),
                "action" => action = self.check(entry.read(kind::ACTION.parse)),
                "reason" => reason = self.check(entry.text(entry.value)),
                _ => self.report(unknown(entry)),
            }
            keys.push(key);
        }
        let required = [
            ("tool", "name one, or write tool = \"*\" for all"),
            (
                "action",
                "write action = \"deny\", \"allow\" or \"observe\"",
            ),
        ];
        for (key, help) in required {
            if !keys.iter().any(|given| given == key) {
                let message = format!("the rule `{name}` has no `{key}`");
                self.report(Problem::at(origin, message).help(help));
            }
        }
        Some(PolicyRule {
            name,
            tools: tools?,
            when,
            action: action?,
            reason,
        })
    }

    fn conditions(&mut self, entry: &KeyValue<'_>) -> Vec<Condition> {
        let misshapen = || {
            entry
                .problem("`when` maps JSON pointers to expressions")
                .help("write when = { \"/command\" = 'EXPRESSION' }")
        };
        let read = |inner: &KeyValue<'_>| match inner.value {
            // In double quotes TOML reads `\b` as a backspace, and the rule would never match.
            DeValue::String(expression) if expression.contains('\u{8}') => Err(inner
                .problem("the expression holds a backspace")
                .help("write it in single quotes, so that `\\b` is a word boundary")),
            DeValue::String(expression) => {
                Condition::new(inner.key, expression).map_err(|error| inner.problem(error))
            }
            _ => Err(misshapen()),
        };
        let table = self.check(entry.value.as_table().ok_or_else(misshapen));
        let entries = table.map(|table| self.entries(table)).unwrap_or_default();
        (entries.iter())
            .filter_map(|inner| self.check(read(inner)))
            .collect()
    }
}

fn rule_name(text: &str) -> Result<String, String> {
    if OWN_REASONS.iter().any(|own| own.name == text) {
        return Err(format!("corrigo uses `{text}` for denials of its own"));
    }
    if !(1..=LONGEST_NAME).contains(&text.chars().count()) || text.contains(char::is_control) {
        return Err(format!("use 1 to {LONGEST_NAME} characters on one line"));
    }
    Ok(text.to_owned())
}

/// A pattern that is an expression, as `bash|sh` is, would match no tool.
fn patterns(entry: &KeyValue<'_>) -> Result<Vec<ToolPattern>, Problem> {
    let patterns = entry.list()?;
    let is_wrong = |text: &String| {
        text.is_empty() || text == ".*" || text.contains(|letter| "|,^$()[]{}\\".contains(letter))
    };
    if patterns.is_empty() || patterns.iter().any(is_wrong) {
        let message = "`tool` takes a name, in which only `*` and `?` are special";
        let help = "for several, write tool = [\"bash\", \"mcp__*\"]";
        return Err(entry.problem(message).help(help));
    }
    Ok(patterns.iter().map(|text| ToolPattern::new(text)).collect())
}

fn unknown(entry: &KeyValue<'_>) -> Problem {
    let help = match Setting::named(entry.key) {
        Some(_) => "it belongs at the top of the file, above every section".to_owned(),
        None => {
            did_you_mean(entry.key, KEYS).unwrap_or(format!("a rule takes {}", KEYS.join(", ")))
        }
    };
    entry.unknown_key(help)
}
