//! Whether checking and repairing an answer may take long enough for other streams to notice.

use memchr::memmem;

use crate::turn::Request;

/// Repairing this much text can take a millisecond under any schema.
const LONG_TEXT: usize = 32 << 10;
/// Compiling this much of a schema can take as long.
const LARGE_SCHEMA: usize = 16 << 10;
/// Each value may be tried against each branch of a union, so the work is the product of the two
/// sizes: 12,000 objects under a union of 200, a product of 3 billion, took 300 ms.
const LARGE_PRODUCT: usize = 4 << 20;

/// Whether `text_bytes` of an answer to `request` are heavy work.
pub fn is_heavy(request: &Request, text_bytes: usize) -> bool {
    let format = request.format_schema();
    let mut schemas = request
        .tools
        .iter()
        .filter_map(|tool| tool.parameters())
        .chain(format);
    let is_costly = |schema: &str| {
        schema.len() > LARGE_SCHEMA
            || schema.len() * text_bytes > LARGE_PRODUCT
            || hides_its_cost(schema)
    };
    text_bytes > LONG_TEXT || schemas.any(is_costly)
}

/// A `"$ref"` repeats a part of the schema any number of times, and a regular expression, as in
/// `"pattern": "(a+)+$"`, can backtrack. A property that is named `pattern` is neither.
fn hides_its_cost(schema: &str) -> bool {
    let is_keyword = |at: usize| {
        let rest = &schema[at + 1..];
        let expression = rest
            .strip_prefix("pattern\"")
            .map(|rest| rest.trim_start_matches([':', ' ', '\n', '\t']));
        rest.starts_with("patternProperties\"")
            || expression.is_some_and(|value| value.starts_with('"'))
    };
    schema.contains("$ref\"")
        || (schema.contains("\"pattern")
            && memmem::find_iter(schema.as_bytes(), "\"pattern").any(is_keyword))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::basics::Api;
    use crate::wire::protocol;

    fn with_schema(parameters: Value) -> Request {
        let tools =
            json!([{"type": "function", "function": {"name": "t", "parameters": parameters}}]);
        protocol(Api::Chat).read(json!({"model": "m", "tools": tools}).to_string().into())
    }

    #[test]
    fn the_schema_counts_as_much_as_the_text() {
        let plain = with_schema(json!({"properties": {"pattern": {"type": "string"}}}));
        assert!(!is_heavy(&plain, 8000));
        assert!(is_heavy(&plain, 80_000));

        let union =
            with_schema(json!({"items": {"anyOf": vec![json!({"required": ["key"]}); 200]}}));
        assert!(!is_heavy(&union, 80));
        assert!(is_heavy(&union, 8000));
        let format = json!({"type": "json_schema", "json_schema": {"schema": {"anyOf": vec![json!({"required": ["key"]}); 200]}}});
        let content = protocol(Api::Chat).read(
            json!({"model": "m", "response_format": format})
                .to_string()
                .into(),
        );
        assert!(is_heavy(&content, 8000));
        for small in [
            json!({"items": {"$ref": "#"}}),
            json!({"pattern": "(a+)+$"}),
        ] {
            assert!(is_heavy(&with_schema(small), 80));
        }
    }
}
