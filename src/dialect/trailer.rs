//! What may follow a turn's last call: closers, special tokens, and a result that no tool gave.

use super::calls::{END_TOKENS, Patterns};
use super::pattern::{Cursor, More};
use super::rows::{Rows, longest};

/// Closers of any spelling, as in `</function_invocation>`, surplus brackets, a semicolon and
/// special tokens. Other closers, such as `</pre>`, show that the call stood in a document.
const TRAILERS: Patterns = &[
    "</(tool;func;invo;call;think;answer;response)($W;)>",
    "(];})",
    ";",
    "<|$W|>",
];

/// The openers of a tool's result.
const RESULTS: Patterns = &[
    "(<|im_start|> user ;)<(tool;function)_(response;result;output)(s;)(>; $W=)",
    "<(observation;start_function_response;seed:tool_response)>",
    "<|(tool_response_start;tool_response;tool_result;START_TOOL_RESULT;im_system)|>",
    "<|im_start|> (tool;observation)",
    "<|start_header_id|>(ipython;tool)",
    "<|start|>functions.",
    "<｜tool▁output(s;)▁begin｜>",
    "[TOOL_RESULT(S;)]",
    "✿RESULT✿",
    "```tool_output",
];

/// End tokens that open a result if anything follows them.
const RESULT_TOKENS: [&str; 2] = ["<|observation|>", "<|tool_response>"];

/// Where the closer or special token at `cursor` ends. The opener of another call is neither.
pub(crate) fn after_trailer(cursor: Cursor<'_>) -> Result<Option<Cursor<'_>>, More> {
    let Some(after) = cursor
        .after_any(TRAILERS)?
        .or(cursor.after_any(END_TOKENS)?)
    else {
        return Ok(None);
    };
    Ok(longest(cursor, Rows::STRONG, |row| row.open)?
        .is_none()
        .then_some(after))
}

/// Whether a tool's result starts at `cursor`, which follows the markup `block`.
pub(crate) fn starts_result(block: &str, cursor: Cursor<'_>) -> Result<bool, More> {
    Ok(RESULT_TOKENS.iter().any(|token| block.ends_with(token))
        || cursor.after_any(RESULTS)?.is_some())
}
