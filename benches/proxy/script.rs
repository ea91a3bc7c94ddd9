//! One request, the provider's answer to it, and the turn that the client must end up with.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use serde_json::json;

use crate::assemble::Turn;
use crate::frames::{self, Written};
use crate::prompt::Prompt;
use crate::text::{Kind, noise, pieces, text, tokens};
use crate::workload::{Defect, Fault, Pace, TOOL, Workload};

/// Random words could end in "writes", which reports a call and does not make it.
const LEAD_IN: &str = ". Now the file.";

pub struct Script {
    pub workload: Workload,
    pub prompt: Prompt,
    /// The provider's events, or its one body.
    pub frames: Vec<Bytes>,
    /// Those, joined.
    pub answer: Vec<u8>,
    /// The call's arguments as the model wrote them.
    pub arguments: String,
    pub expected: Turn,
}

impl Script {
    /// Several scripts of one workload, so that no proxy gains by seeing the same bytes again and
    /// again.
    pub fn variants(workload: Workload) -> Arc<[Arc<Self>]> {
        let count = (workload.requests / 50).clamp(1, 16) as u64;
        (0..count)
            .map(|seed| Arc::new(Self::new(workload, &mut Rng::with_seed(seed))))
            .collect()
    }

    fn new(workload: Workload, rng: &mut Rng) -> Self {
        let mut written = Written {
            text: tokens(workload.text, rng.fork())
                .take(workload.tokens)
                .collect(),
            call: None,
        };
        if workload.fault == Some(Fault::Loops) {
            // The ticket's number reads as a request for copies, which allows a cycle up to 16 KB.
            written.text.extend(std::iter::repeat_n(
                "Let me run the tests again. ".repeat(40),
                30,
            ));
        }
        let mut expected = Turn {
            text: written.text.concat(),
            finished: true,
            ..Turn::default()
        };

        let mut arguments = String::new();
        if let Some(call) = workload.call {
            let (path, content) = (
                format!("src/{}.rs", noise(8, rng)),
                text(Kind::Code, call.bytes, rng) + "\n",
            );
            let sound = json!({"path": path, "content": content, "mode": 420});
            arguments = match workload.defect {
                Some(Defect::Json) => {
                    let content = json!(content).to_string().replace("\\n", "\n");
                    format!(r#"{{"path":"{path}","content":{content},"mode":420,}}"#)
                }
                Some(Defect::Type) => {
                    json!({"path": path, "content": content, "mode": "420"}).to_string()
                }
                _ => sound.to_string(),
            };
            if workload.defect == Some(Defect::Leak) {
                let leak = format!(
                    "{LEAD_IN}\n<tool_call>\n{{\"name\": \"{TOOL}\", \"arguments\": {arguments}}}\n</tool_call>"
                );
                expected.text.push_str(LEAD_IN);
                written.text.extend(pieces(&leak, call.pieces));
            } else {
                written.call = Some(pieces(&arguments, call.pieces));
            }
            expected.calls.push((TOOL.to_owned(), sound.to_string()));
        }
        if workload.defect == Some(Defect::Think) {
            let thought: Vec<_> = written.text.drain(..workload.tokens / 2).collect();
            (expected.reasoning, expected.text) = (thought.concat(), written.text.concat());
            written.text = [
                vec!["<think>".to_owned()],
                thought,
                vec!["</think>".to_owned()],
                written.text,
            ]
            .concat();
        }

        let frames = match workload.pace {
            Pace::Whole => vec![frames::whole(workload.style, &written)],
            _ => frames::stream(workload.style, &written, rng),
        };
        Self {
            workload,
            prompt: Prompt::new(&workload, rng),
            answer: frames.concat(),
            frames,
            arguments,
            expected,
        }
    }
}
