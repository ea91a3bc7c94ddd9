//! Finds what a `$ref` points to, within the schema's own text and nowhere else.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::schema::tree::Value;
use crate::schema::types::Types;

/// The targets in one schema.
pub(super) struct Targets<'a> {
    root: Value<'a>,
    /// The contents of each container that a pointer has passed through, by its offset.
    steps: HashMap<usize, HashMap<Cow<'a, str>, Value<'a>>>,
    /// The subschemas that have an `$id`, and under `#NAME` those that have an anchor.
    names: OnceCell<HashMap<String, Value<'a>>>,
}

impl<'a> Targets<'a> {
    pub fn new(root: Value<'a>) -> Self {
        Self {
            root,
            steps: HashMap::new(),
            names: OnceCell::new(),
        }
    }

    /// `None` if `reference` points outside the schema, or to nothing.
    pub fn find(&mut self, reference: &str) -> Option<Value<'a>> {
        let (resource, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = if resource.is_empty() {
            self.root
        } else {
            self.named(resource)?
        };
        if fragment.is_empty() {
            return Some(base);
        }
        let Some(pointer) = fragment.strip_prefix('/') else {
            return self.named(&format!("#{fragment}"));
        };
        percent_decode_str(pointer)
            .decode_utf8_lossy()
            .split('/')
            .try_fold(base, |value, step| {
                let contents = self.steps.entry(value.range().start).or_insert_with(|| {
                    let items = value
                        .items()
                        .enumerate()
                        .map(|(index, item)| (index.to_string().into(), item));
                    value
                        .entries()
                        .map(|(key, value)| (key.text(), value))
                        .chain(items)
                        .collect()
                });
                contents
                    .get(&*step.replace("~1", "/").replace("~0", "~"))
                    .copied()
            })
    }

    fn named(&self, name: &str) -> Option<Value<'a>> {
        let names = self.names.get_or_init(|| {
            let mut names = HashMap::new();
            collect_names(self.root, &mut names);
            names
        });
        names.get(name).copied()
    }
}

fn collect_names<'a>(schema: Value<'a>, names: &mut HashMap<String, Value<'a>>) {
    for (key, value) in schema.entries() {
        let name = match (&*key.text(), value.kind()) {
            ("$id" | "id", Types::STRING) => value.text().trim_end_matches('#').to_owned(),
            ("$anchor" | "$dynamicAnchor", Types::STRING) => format!("#{}", value.text()),
            ("default" | "examples" | "const" | "enum", _) => continue,
            _ => {
                collect_names(value, names);
                continue;
            }
        };
        names.entry(name).or_insert(schema);
    }
    schema.items().for_each(|item| collect_names(item, names));
}
