//! Reads a finished reply as a client would, repairing nothing but its framing.

use std::sync::Arc;

use super::attempt::Attempt;
use super::outlet::Gate;
use super::verdict::settle_ids;
use crate::basics::Api;
use crate::record::Log;
use crate::settings::{Mode, Settings};
use crate::turn::{Finish, Request, Transcript};
use crate::wire::Fault;

/// The turn in `reply`, streamed or whole; why it ended; and the repairs that its framing would need.
pub fn assemble(api: Api, reply: &[u8]) -> Result<(Transcript, Finish, Log), Fault> {
    let off = Mode::Off;
    let settings = Settings { json: off, leak: off, think: off, loops: off, ..Settings::default() };
    let request = Arc::new(Request::default());
    let mut attempt = Attempt::new(0, api, Arc::clone(&request), Default::default(), Gate::default(), &settings);
    attempt.read(reply, &settings, |_, _| {})?;
    let mut ending = attempt.read_ending(&settings)?;
    settle_ids(&mut ending.calls, &request, &mut fastrand::Rng::with_seed(0), &mut attempt.log);
    let mut turn = Transcript { tool_calls: ending.calls, ..Transcript::default() };
    attempt.ready.iter().for_each(|event| turn.push(event));
    Ok((turn, ending.finish, attempt.log))
}
