//! The names by which the model asks for a result that it was not sent whole.

use std::collections::HashSet;

use crate::json::{Escaped, Quoted};
use crate::record::OwnTool;
use crate::turn::conversation::{Part, ToolResult};

/// What stands between the texts of one result when it is read back.
pub const TEXT_SEPARATOR: &str = "\n";

/// Names the results of a history, the oldest first. A name depends on no later message, so it is
/// the same in every turn.
#[derive(Default)]
pub struct ResultNames {
    taken: HashSet<String>,
}

impl ResultNames {
    /// The name of the next `result`: the id of its call. Ollama has no ids, and some servers give
    /// every call the same, so such a result is named by its position, as in `result-3`.
    pub fn next(&mut self, result: &ToolResult<'_>) -> String {
        let mut name = result.id.to_string();
        let mut position = self.taken.len();
        while name.is_empty() || !self.taken.insert(name.clone()) {
            position += 1;
            name = format!("result-{position}");
        }
        name
    }
}

/// All the text of `result`, in which offsets count.
pub fn whole_text(result: &Part<'_>) -> String {
    let texts: Vec<_> = result.texts().iter().map(Escaped::decode).collect();
    texts.join(TEXT_SEPARATOR)
}

/// The end of a notice: how to read the result `name` from `offset` on.
pub fn how_to_read(name: &str, offset: usize) -> String {
    format!(
        r#". To read them, call {} with {{"call_id": {}, "offset": {offset}}}"#,
        OwnTool::ReadResult,
        Quoted(name)
    )
}
