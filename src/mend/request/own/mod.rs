//! The tools that corrigo answers itself: `read_back`, `feedback` and `tools_keep`.
//!
//! Their declarations follow the client's from the first request on, always in the same bytes,
//! since a tool that came only when needed would break the prompt cache. Every answer is made out
//! of the request in hand, so nothing is stored and any replica gives the same one. `relay::rounds`
//! joins the rounds into one reply.

mod discovery;
mod read_back;

use std::sync::Arc;

use super::FollowUp;
use crate::basics::Api;
use crate::json::{Escaped, Raw};
use crate::record::OwnTool;
use crate::settings::Settings;
use crate::turn::conversation::{Conversation, Declaration, Declarations, ToolKind};
use crate::turn::{HiddenTool, Offer, Request, ToolChoice};
pub use discovery::declaration_of;

const READ_RESULT: &str = r#"{"type":"object","properties":{"call_id":{"type":"string","description":"As the notice in the result gives it."},"offset":{"type":"integer","description":"The first byte to read."},"length":{"type":"integer","description":"How many bytes to read."},"find":{"type":"string","description":"Get the lines that hold this text instead."}},"required":["call_id"]}"#;
const REPORT_PROBLEM: &str = r#"{"type":"object","properties":{"tool":{"type":"string","description":"The tool's name."},"problem":{"type":"string","description":"What was confusing or wrong, in a sentence."}},"required":["tool","problem"]}"#;
const DESCRIBE_TOOL: &str =
    r#"{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}"#;
const USE_TOOL: &str = r#"{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object","additionalProperties":true}},"required":["name","arguments"]}"#;

/// A turn of the model that called only corrigo's tools, with their results.
#[derive(Clone, Debug)]
pub struct Round {
    /// The calls and the results.
    pub exchange: FollowUp,
    /// It came in answer to the plan's re-ask, and so follows that in the history.
    pub follows_reask: bool,
}

/// The own tools that `settings` turn on, or none if what the client `asked` of an upstream of this
/// `api` leaves no room for a round.
pub fn wanted(asked: &Request, api: Api, settings: &Settings) -> Vec<OwnTool> {
    let discovers = !settings.tools_keep.is_empty();
    let switches = [
        (OwnTool::ReadResult, settings.read_back),
        (OwnTool::ReportProblem, settings.feedback),
        (OwnTool::DescribeTool, discovers),
        (OwnTool::UseTool, discovers),
    ];
    let mut tools: Vec<_> = switches
        .into_iter()
        .filter_map(|(tool, is_on)| is_on.then_some(tool))
        .collect();
    let is_stored_upstream = asked.stored && api == asked.api();
    let has_room = !tools.is_empty()
        && asked.tools.iter().any(|tool| !tool.freeform || tool.is_custom)
        && matches!(asked.choice, ToolChoice::Auto | ToolChoice::None)
        && !is_stored_upstream
        && !asked.several_choices
        && !asked.logprobs
        && tools.iter().all(|tool| asked.tools.get(tool.name()).is_none())
        // A signature can be bound to all the messages before it.
        && !asked.history.is_signed();
    if !has_room {
        tools.clear();
    }
    tools
}

/// About the bytes that the client's declarations will take once the tools `own` are declared.
pub fn roster_bytes(
    conversation: &mut Conversation<'_>,
    own: &[OwnTool],
    settings: &Settings,
) -> usize {
    let hides = own.contains(&OwnTool::UseTool);
    let kept = conversation
        .tools()
        .iter()
        .filter(|tool| !hides || settings.keeps_tool(&tool.name));
    kept.map(|tool| tool.source().source().len()).sum()
}

/// The own tools of a request, once they are declared.
pub struct Declared {
    declarations: Declarations<'static>,
    own: Vec<OwnTool>,
    hidden: Vec<HiddenTool>,
}

/// Declares the tools `own`, and hides those of the client's that discovery stands in for.
pub fn declare(
    conversation: &mut Conversation<'_>,
    mut own: Vec<OwnTool>,
    settings: &Settings,
) -> Option<Declared> {
    let hidden = if own.contains(&OwnTool::UseTool) {
        discovery::hide(conversation, settings)
    } else {
        Vec::new()
    };
    if hidden.is_empty() {
        own.retain(|tool| !matches!(tool, OwnTool::DescribeTool | OwnTool::UseTool));
    }
    // Responses enforces a schema unless told not to, and then allows no optional parameter.
    let strict = if conversation.api() == Api::Responses {
        Raw::new("false")
    } else {
        Raw::NULL
    };
    let declaration = |&tool: &OwnTool| {
        let (description, parameters) = match tool {
            OwnTool::ReadResult => (read_back::description(settings), READ_RESULT),
            OwnTool::ReportProblem => (
                "Tells the developers that a tool is confusing or misbehaves. It does nothing for your task.".to_owned(),
                REPORT_PROBLEM,
            ),
            OwnTool::DescribeTool => (
                format!("Gives the parameters of a tool that {} lists.", OwnTool::UseTool),
                DESCRIBE_TOOL,
            ),
            OwnTool::UseTool => (discovery::description(&hidden), USE_TOOL),
        };
        Declaration {
            name: tool.name().into(),
            description: Escaped::new(&description),
            kind: ToolKind::function(Raw::new(parameters), strict),
        }
        .into()
    };
    let declarations: Declarations<'static> = own.iter().map(declaration).collect();
    (!own.is_empty()).then(|| {
        conversation.tools().extend(declarations.iter().cloned());
        Declared {
            declarations,
            own,
            hidden,
        }
    })
}

impl Declared {
    /// The request `offered` with these tools too. The hidden ones stay in it, since calls to them
    /// are judged by their real schemas.
    pub fn add_to(self, offered: &Request) -> Request {
        Request {
            tools: Arc::new(offered.tools.with(&self.declarations)),
            offer: Some(Arc::new(Offer {
                own: self.own,
                hidden: self.hidden,
                clients_tools: Arc::clone(&offered.tools),
            })),
            ..offered.clone()
        }
    }
}

/// The result of a call to `tool` with these `arguments`, in an answer to `offered`.
pub fn answer(tool: OwnTool, arguments: &str, offered: &Request, settings: &Settings) -> String {
    let declared = offered.tools.get(tool.name());
    let is_valid = Raw::parse_object(arguments).is_some()
        && declared
            .and_then(|tool| tool.schema())
            .is_some_and(|schema| schema.accepts(arguments));
    let given = Raw::new(arguments);
    match tool {
        // Nothing is gained by a second try at a complaint.
        OwnTool::ReportProblem => "Noted.".to_owned(),
        OwnTool::ReadResult if is_valid => read_back::answer(given, offered, settings),
        OwnTool::DescribeTool if is_valid => {
            discovery::describe(&given.get("name").text(), offered)
        }
        _ => format!(
            "Error: the arguments of {tool} must be JSON that fits this schema: {}",
            declared
                .and_then(|tool| tool.parameters())
                .unwrap_or_default()
        ),
    }
}
