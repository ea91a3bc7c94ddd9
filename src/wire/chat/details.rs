//! OpenRouter's `reasoning_details`, which the provider behind it wants back whole.

use crate::json::{Object, Raw, array};

/// The details of one answer. A signature covers the whole of a text, so its fragments are joined.
#[derive(Debug, Default)]
pub struct Details(Vec<Detail>);

#[derive(Debug, Default)]
struct Detail {
    /// All members but the text.
    head: String,
    /// The member that holds the text, if this type of detail has one.
    key: Option<&'static str>,
    text: String,
}

/// Whether any of `details` has a signature, or is encrypted.
pub fn are_signed(details: Raw<'_>) -> bool {
    details.items().any(|detail| {
        detail
            .fields(["signature", "data"])
            .iter()
            .any(|seal| !seal.is_blank())
    })
}

impl Details {
    /// Adds the `fragments` of one delta.
    pub fn extend(&mut self, fragments: Raw<'_>) {
        for fragment in fragments.items() {
            let [kind, index] = fragment.fields(["type", "index"]);
            let key = match &*kind.text() {
                "reasoning.text" => Some("text"),
                "reasoning.summary" => Some("summary"),
                _ => None,
            };
            let is_continued = |last: &mut Detail| {
                let [its_index, signature] = Raw::new(&last.head).fields(["index", "signature"]);
                key.is_some() && last.key == key && its_index == index && signature.is_blank()
            };
            let mut detail = self.0.pop_if(is_continued).unwrap_or(Detail {
                key,
                ..Detail::default()
            });
            let given = fragment
                .members()
                .filter(|(name, value)| Some(&**name) != key && !value.is_null());
            detail.head = Object::merged(Raw::new(&detail.head), Object::from_iter(given)).finish();
            detail.text.extend(key.map(|key| fragment.get(key).text()));
            self.0.push(detail);
        }
    }

    /// The JSON of all details if any is signed, or else nothing: plain reasoning says the same.
    pub fn signed(&self) -> String {
        let whole = |Detail { head, key, text }: &Detail| {
            key.iter()
                .fold(Object::from_members(Raw::new(head), &[]), |detail, key| {
                    detail.with_text(key, text)
                })
        };
        (!self.0.is_empty())
            .then(|| array(self.0.iter().map(whole)))
            .filter(|all| are_signed(Raw::new(all)))
            .unwrap_or_default()
    }
}
