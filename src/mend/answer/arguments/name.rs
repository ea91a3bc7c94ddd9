//! Finds the declared tool that an undeclared name stands for. A name that is merely near one
//! stands for none.

use crate::basics::Completion;
use crate::dialect;
use crate::json::Raw;
use crate::record::Rule;
use crate::schema::{Node, Schema, folds_like, without_closing_tags};
use crate::turn::{Call, Request, Tool};

crate::rules! {
    /// The repairs of tool names.
    RULES: Coerce {
        NAME_MARKUP = "name-markup", "A tool's name loses the prefix, counter or markup that stuck to it.";
        NAME_SPELLING = "name-spelling", "A name that differs from one tool's only in case or separators becomes that name.";
        NAME_SERVER = "name-server", "The name of exactly one server's tool gets its full prefix, unless it is that of a common built-in tool.";
    }
}

crate::rules! {
    /// The reasons to refuse a name.
    REFUSALS: Coerce {
        UNKNOWN_TOOL = "unknown-tool", "The name stands for no tool that may be called with these arguments.";
        RIVAL_TOOLS = "rival-tools", "The name could stand for two tools.";
    }
}

/// More layers of markup than any server leaves on a name.
const MAX_LAYERS: usize = 16;
const PREFIXES: [&str; 3] = ["functions.", "tools.", "default_api."];
const CHANNEL: &str = "<|channel|>";
/// All that a Harmony header holds, apart from the recipient.
const HEADER_WORDS: [&str; 8] = [
    CHANNEL,
    "<|constrain|>",
    "<|message|>",
    "commentary",
    "analysis",
    "final",
    "json",
    "code",
];

/// The tools that harnesses have built in. A model that calls one means the local machine, and no
/// MCP server.
const BUILT_IN: &str = "agent apply_patch bash cat cmd computer create_file delete_file edit edit_file exec \
    exec_command execute execute_bash execute_command fetch find glob grep list list_dir list_directory list_files \
    local_shell ls move_file multi_edit notebook_edit patch powershell python read read_file read_many_files replace \
    replace_in_file run run_command run_shell_command run_terminal_cmd search search_files sh shell shell_command \
    str_replace str_replace_based_edit_tool str_replace_editor task terminal todo_write view web_fetch web_search \
    write write_file write_to_file";

/// Whether a declared name matches what is left of a call's.
type Matches = fn(&str, &str) -> bool;

const STEPS: [(Rule, Matches); 4] = [
    (NAME_MARKUP, |declared, bare| declared == bare),
    (NAME_SPELLING, folds_like),
    // Ollama joins a namespace and its member with a dot: `notes.find` for `notes__find`.
    (NAME_SPELLING, |declared, bare| {
        bare.rsplit_once('.')
            .is_some_and(|joined| declared.rsplit_once("__") == Some(joined))
    }),
    (NAME_SERVER, is_server_tool),
];

/// The tool that a name stands for.
pub(super) struct Found<'a> {
    pub tool: &'a Tool,
    pub rules: Vec<Rule>,
    /// The arguments, if they stuck to the name.
    pub arguments: Option<String>,
}

pub(super) struct Unresolved<'a> {
    pub reason: Rule,
    /// The tools that matched.
    pub tools: Vec<&'a Tool>,
}

/// The tool that `call` means, along with any arguments that the server left in its name.
pub(super) fn resolve<'a>(
    call: &Call,
    completion: Completion,
    request: &'a Request,
) -> Result<Found<'a>, Unresolved<'a>> {
    // In a turn that was cut, more pairs may have been coming.
    let pairs = || with_pairs(call, request).filter(|_| completion != Completion::Cut);
    find(&call.name, request).or_else(|unresolved| pairs().ok_or(unresolved))
}

/// Reads a name that whole argument pairs follow, in a call with no other arguments.
fn with_pairs<'a>(call: &Call, request: &'a Request) -> Option<Found<'a>> {
    if !call.arguments.trim().is_empty()
        && !Raw::parse_object(&call.arguments).is_some_and(Raw::is_blank)
    {
        return None;
    }
    let (name, pairs) = call.name.split_at(call.name.find('<')?);
    let mut found = find(name, request).ok()?;
    found.arguments = Some(dialect::argument_pairs(
        pairs,
        &found.tool.schema().map_or(Node::ANY, Schema::root),
    )?);
    if !found.rules.contains(&NAME_MARKUP) {
        found.rules.insert(0, NAME_MARKUP);
    }
    Some(found)
}

/// Takes the rules in order, and stops at the first that matches any tool.
fn find<'a>(written: &str, request: &'a Request) -> Result<Found<'a>, Unresolved<'a>> {
    let is_declared = |name: &&str| request.tools.get(name).is_some();
    let bare = std::iter::successors(Some(written), |name| {
        Some(name)
            .filter(|name| !is_declared(name))
            .and_then(|name| peel(name))
    })
    .take(MAX_LAYERS)
    .last()
    .unwrap_or_default();
    for (rule, matches) in STEPS {
        let tools: Vec<_> = request
            .tools
            .iter()
            .filter(|tool| matches(&tool.name, bare))
            .collect();
        let Some(first) = tools.first() else { continue };
        if tools.iter().any(|tool| tool.name != first.name) {
            return Err(Unresolved {
                reason: RIVAL_TOOLS,
                tools,
            });
        }
        let Some(tool) = request.callable(&first.name) else {
            return Err(Unresolved {
                reason: UNKNOWN_TOOL,
                tools,
            });
        };
        let peeled = (rule != NAME_MARKUP && bare != written).then_some(NAME_MARKUP);
        return Ok(Found {
            tool,
            rules: peeled.into_iter().chain([rule]).collect(),
            arguments: None,
        });
    }
    Err(Unresolved {
        reason: UNKNOWN_TOOL,
        tools: Vec::new(),
    })
}

/// `name` less one layer of markup, if it has any.
fn peel(name: &str) -> Option<&str> {
    let is_counter =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some(without_closing_tags(name))
        .filter(|rest| rest.len() < name.len())
        .or_else(|| without_header(name))
        // `list_dir json`: a server has dropped the tokens of the header, and left its content
        // type.
        .or_else(|| {
            name.strip_suffix("json")
                .filter(|rest| rest.ends_with(char::is_whitespace))
        })
        .or_else(|| {
            name.rsplit_once(':')
                .filter(|(_, counter)| is_counter(counter))
                .map(|(rest, _)| rest)
        })
        .or_else(|| PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)))
}

/// The recipient in a Harmony header, which stands before the channel or after `to=`. A server may
/// leave a no-break space for the special tokens. A plain space is not enough: `read json` may mean
/// `read_json`.
fn without_header(name: &str) -> Option<&str> {
    let is_header = |mut text: &str| {
        while let Some(rest) = HEADER_WORDS
            .iter()
            .find_map(|word| text.trim_start().strip_prefix(word))
        {
            text = rest;
        }
        text.trim().is_empty()
    };
    if name.starts_with(CHANNEL) {
        return name
            .split_once("to=")
            .filter(|(header, _)| is_header(header))
            .map(|(_, recipient)| recipient);
    }
    let (recipient, header) = name.split_at(name.find("<|").or_else(|| name.find('\u{a0}'))?);
    is_header(header).then_some(recipient)
}

/// Whether `written` is the `NAME` of a `declared` `mcp__SERVER__NAME`, or names its server another
/// way: `SERVER:NAME`.
fn is_server_tool(declared: &str, written: &str) -> bool {
    let unprefixed = declared.strip_prefix("mcp__");
    let Some((server, name)) = unprefixed.unwrap_or(declared).split_once("__") else {
        return false;
    };
    if written == name {
        return unprefixed.is_some()
            && !BUILT_IN
                .split(' ')
                .any(|built_in| folds_like(built_in, name));
    }
    let separator = written
        .strip_prefix(server)
        .and_then(|rest| rest.strip_suffix(name));
    matches!(separator, Some(":" | "/" | "." | "__"))
}
