//! What is wrong with a configuration, all of it at once.

use std::fmt;

use super::Origin;

/// One mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where it was made.
    pub origin: Option<Origin>,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub help: Option<String>,
}

/// Every mistake that was found, those of the file in the order of its lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problem {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self {
            origin: None,
            message: message.into(),
            help: None,
        }
    }

    pub(super) fn at(origin: &Origin, message: impl Into<String>) -> Self {
        Self {
            origin: Some(origin.clone()),
            ..Self::new(message)
        }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

impl Problems {
    pub(super) fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// The value of `result`, or `None` with its problem noted.
    pub(super) fn take<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// `value`, if nothing was wrong.
    pub(super) fn or<T>(mut self, value: T) -> Result<T, Self> {
        self.0.sort_by_key(|problem| match problem.origin {
            Some(Origin::File { line, .. }) => line,
            _ => usize::MAX,
        });
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(Problem::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

impl std::error::Error for Problems {}

/// A name as it is compared: letter case and the choice of `-` or `_` do not count.
pub(super) fn normalize(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('-', "_")
}

/// Offers the one of `names` that `typed` is a likely slip for.
pub(crate) fn did_you_mean(
    typed: &str,
    names: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<String> {
    let typed = normalize(typed);
    let scored = names
        .into_iter()
        .map(|name| (strsim::jaro(&typed, &normalize(name.as_ref())), name));
    let (_, name) = scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{}`?", name.as_ref()))
}
