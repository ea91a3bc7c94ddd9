//! The setting `tools_drop`. It depends on nothing but the request, so a prompt cache holds.

use crate::policy::Check;
use crate::settings::Policy;
use crate::turn::Request;
use crate::turn::conversation::{Conversation, Parameter, Part, retain_tools};
use crate::wire::protocol;

/// `asked` as if its client had never declared the tools that `policy` drops.
pub fn without_dropped_tools(asked: Request, policy: &Policy) -> Request {
    let check = Check {
        policy,
        request: &asked,
    };
    if policy.dropped.is_empty() || !asked.tools.iter().any(|tool| check.drops(&tool.name)) {
        return asked;
    }
    let mut conversation = Conversation::new(&asked);
    let tools = conversation.tools();
    retain_tools(tools, |name, _| !check.drops(name));
    // Servers refuse these beside no tools.
    if tools.is_empty() {
        *conversation.choice = None;
        conversation.parameters.remove(Parameter::ParallelToolCalls);
    }
    // Anthropic refuses a reference to a tool that is not declared.
    conversation.replace_parts(|part| match &**part {
        Part::ToolReference(name) if check.drops(name) => {
            Some(Part::text("This tool is not available.").into())
        }
        _ => None,
    });
    let protocol = protocol(asked.api());
    Request {
        refers_by_id: asked.refers_by_id,
        ..protocol.read(protocol.write(&conversation).into())
    }
}
