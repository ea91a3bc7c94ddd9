//! Reads a finished reply as a client would, repairing nothing but its framing.

use std::sync::Arc;

use super::attempt::Attempt;
use crate::basics::Api;
use crate::mend::answer::give_ids;
use crate::record::Log;
use crate::settings::{Mode, Settings};
use crate::turn::{Events, Finish, Transcript};
use crate::wire::{Fault, protocol};

/// The turn in `reply`, streamed or whole; why it ended; and the repairs that its framing would
/// need.
pub fn assemble(api: Api, reply: &[u8]) -> Result<(Transcript, Finish, Log), Fault> {
    let off = Mode::Off;
    let settings = Arc::new(Settings {
        json: off,
        leak: off,
        think: off,
        loops: off,
        ..Settings::default()
    });
    let request = Arc::new(protocol(api).read("{}".into()));
    let (mut attempt, mut events) = (
        Attempt::new(0, api, Arc::clone(&request), &settings),
        Events::default(),
    );
    let bytes = attempt.start_reading(reply);
    let mut rest = &*bytes;
    while attempt.read_frame(&mut rest, &mut events)?.is_some() {}
    attempt.check_size(api)?;
    let (mut ending, _) = attempt.read_ending(&mut events)?;
    if api != Api::Ollama {
        let random = &mut fastrand::Rng::with_seed(0);
        give_ids(&mut ending.calls, &request, random, &mut attempt.log);
    }
    let turn = Transcript {
        tool_calls: ending.calls,
        ..Transcript::default()
    };
    Ok((turn.with(&events), ending.finish, attempt.log))
}
