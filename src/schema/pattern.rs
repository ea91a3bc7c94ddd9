//! The regular expressions of a schema, and the options under which it compiles.

use std::sync::Arc;

use jsonschema::{Draft, PatternCache, PatternOptions, Retrieve, ValidationOptions, Validator};
use serde_json::json;

use super::instance::JsonText;

/// The bytes that one compiled expression may take, and as many again for its cache.
pub(super) const MAX_BYTES: usize = 256 << 10;

/// Compiles the parts of one schema, and each of its expressions once.
#[derive(Debug, Default)]
pub(super) struct Compiler(PatternCache);

impl Compiler {
    /// Nothing is fetched, `format` is not checked, and a match takes linear time.
    pub fn options(&self) -> ValidationOptions<'static, Arc<dyn Retrieve>, JsonText> {
        jsonschema::options_for::<JsonText>()
            .offline()
            .with_draft(Draft::Draft202012)
            .should_validate_formats(false)
            .with_pattern_options(
                PatternOptions::regex()
                    .size_limit(MAX_BYTES)
                    .dfa_size_limit(MAX_BYTES),
            )
            .with_pattern_cache(self.0.clone())
    }

    /// `None` if `source` needs backtracking, is too large, or is no expression.
    pub fn pattern(&self, source: &str) -> Option<Pattern> {
        self.options()
            .build(&json!({ "pattern": source }))
            .ok()
            .map(Pattern)
    }
}

/// Whether `source` is an expression at all, if only to an engine that backtracks. It is parsed,
/// and never run.
pub(super) fn is_expression(source: &str) -> bool {
    fancy_regex::Expr::parse_tree(source).is_ok()
}

/// An expression that matches in linear time.
#[derive(Debug)]
pub(super) struct Pattern(Validator<JsonText>);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        <JsonText as jsonschema::json::Json>::with_string_node(&mut (), text, |value| {
            self.0.is_valid(value)
        })
    }
}
