//! Sends a live call as it grows. `relay::live` says when a call streams, and how much of it.

use super::{Client, Queue};
use crate::relay::attempt::Attempt;
use crate::relay::live::{LiveCall, Liveness, is_first_piece};
use crate::retry::Seen;
use crate::turn::{Call, Ending, Event, Finish};
use crate::wire::{OpenBlock, Position, protocol};

impl Client {
    /// Sends the safe part of the call that `attempt` is reading, up to its current frame.
    pub(super) fn stream_call(
        &mut self,
        attempt: &mut Attempt,
        queue: &mut Queue,
        out: &mut Vec<u8>,
    ) {
        let has_piece = attempt.last_events().iter().any(is_first_piece);
        let is_of_call = |event| is_first_piece(event) || matches!(event, Event::Foreign(_));
        queue.liveness = match std::mem::take(&mut queue.liveness) {
            Liveness::Due if has_piece => {
                let can_stream =
                    protocol(self.asked.api()).streams_calls && !queue.filter.drops_reasoning;
                let live = LiveCall::start(attempt, |call| {
                    can_stream.then(|| self.head_of(attempt, call))?
                });
                live.filter(|_| attempt.release_text(&mut queue.events))
                    .map_or(Liveness::Stuck, Liveness::Live)
            }
            Liveness::Live(mut live) if attempt.last_events().iter().all(is_of_call) => {
                if let Some(position) = live.safe_position.filter(|_| has_piece) {
                    self.send_live(&live, position, attempt, queue, out);
                }
                live.extend(attempt);
                Liveness::Live(live)
            }
            Liveness::Live(_) => Liveness::Stuck,
            waiting => waiting,
        };
    }

    /// The client's name and id for the provider's `call`, unless the client wants its arguments in
    /// another form, or must not get it at all.
    fn head_of(&self, attempt: &Attempt, call: &Call) -> Option<Call> {
        if attempt
            .offered()
            .offer
            .as_ref()
            .is_some_and(|offer| offer.aimed_at(&call.name).is_some())
        {
            return None;
        }
        let calls = vec![Call {
            arguments: "{}".into(),
            ..call.clone()
        }];
        let mut ending = Ending {
            calls,
            ..Ending::new(Finish::Calls, true)
        };
        self.translate(attempt, &mut ending).ok()?;
        ending
            .calls
            .pop()
            .filter(|head| !head.freeform)
            .map(|head| Call {
                arguments: String::new(),
                ..head
            })
    }

    /// Sends all of `live`, which the provider's frames had brought at `position`.
    fn send_live(
        &mut self,
        live: &LiveCall,
        position: Position,
        attempt: &Attempt,
        queue: &mut Queue,
        out: &mut Vec<u8>,
    ) {
        let unsent = &live.call.arguments[self.sent_arguments().map_or(0, str::len)..];
        if self.has_other_tools(attempt) {
            queue.drop_frames();
        }
        if let Some(frames) = &mut queue.frames {
            self.latch.forward(frames, &[], out);
            self.latch.advance(
                Position {
                    open: Some(OpenBlock::Call),
                    ..position
                },
                &mut queue.decoded,
            );
            self.note_forwarded(attempt.sent(), &mut queue.events);
        } else {
            if self.live_call.is_none() {
                self.encode(attempt, queue, out);
                self.encoder(Some(attempt)).open_call(&live.head, out);
            }
            self.encoder(Some(attempt)).extend_call(unsent, out);
        }
        self.live_call
            .get_or_insert_with(|| live.head.clone())
            .arguments
            .push_str(unsent);
        self.seen = Seen::Call;
    }

    /// The arguments that the client has of a call that streams.
    pub fn sent_arguments(&self) -> Option<&str> {
        self.live_call.as_ref().map(|call| &*call.arguments)
    }
}
