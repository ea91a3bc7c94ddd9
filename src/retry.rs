//! What to do after an attempt fails: a pure function of the failure, the attempts so far and what
//! the client has seen.

use crate::record::End;

/// What a tactic may know.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    /// How the attempt ended.
    pub end: End,
    /// The same request could succeed elsewhere: 429, 5xx, or a failure of the connection.
    pub transient: bool,
    /// How the attempts before it ended.
    pub earlier: &'a [End],
    /// The most attempts that the turn may make.
    pub budget: usize,
    /// What the client has received.
    pub seen: Seen,
    /// The client asked for a stream.
    pub streamed: bool,
    /// A later upstream can carry the request, which holds nothing that only this one can read.
    pub can_fail_over: bool,
    /// The provider rejected the request for a known cause that it really has.
    pub can_mend: bool,
    /// The provider stores the turn, or it has several choices, or it was denied after signed
    /// reasoning: two attempts cannot be joined into one reply.
    pub indivisible: bool,
    /// The turn is empty for a reason that another attempt would meet too: a stop sequence, a
    /// prefill that was the whole answer, or a tool result that needs no comment.
    pub silence_is_meant: bool,
}

/// What a client has received of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    /// No event.
    Nothing,
    /// The events that open a turn.
    Opening,
    /// Reasoning, and no more.
    Reasoning,
    /// Some of the answer.
    Content,
    /// The start of a call.
    Call,
}

/// What follows a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The turn ends, with the best that the attempts gave.
    Stop,
    /// The same request again.
    Resend,
    /// The client's own request again, without the change that the provider rejected.
    Revert,
    /// The request with one more mend.
    Mend,
    /// The request with other sampling.
    Vary,
    /// The request, the turn, and what was wrong with it.
    Reask,
    /// The client's request to the model's next upstream.
    FailOver,
}

/// A named rule that passes or decides.
#[derive(Clone, Copy, Debug)]
pub struct Tactic {
    /// What the record calls it.
    pub name: &'static str,
    /// One sentence for the manual.
    pub about: &'static str,
    decide: fn(&Situation<'_>) -> Option<Decision>,
}

impl Situation<'_> {
    fn had(&self, end: End) -> bool {
        self.earlier.contains(&end)
    }

    /// The attempts so far that reached a provider, the one that has just failed included.
    fn spent(&self) -> usize {
        let ends = self.earlier.iter().chain([&self.end]);
        ends.filter(|end| !matches!(end, End::Unreachable | End::StaleConnection))
            .count()
    }

    fn wants_reask(&self) -> bool {
        is_reasked(self.end)
    }
}

fn is_reasked(end: End) -> bool {
    matches!(
        end,
        End::InvalidCall | End::Denied | End::Repeat | End::Unfinished
    )
}

/// The name of the tactic that ends a turn which has made all its attempts.
pub const BUDGET: &str = "budget";
/// The name of the tactic that mends a rejected request.
pub const MEND: &str = "mend";

/// The tactics, in the order in which they are asked.
pub const TACTICS: &[Tactic] = &[
    Tactic {
        name: "final",
        about: "A turn that was cancelled, passed a size limit or met a shutdown ends.",
        decide: |now| {
            matches!(now.end, End::Cancelled | End::Shutdown | End::TooLarge)
                .then_some(Decision::Stop)
        },
    },
    Tactic {
        name: "call-sent",
        about: "Once a long call has begun to go out, no other attempt can take its place.",
        decide: |now| (now.seen == Seen::Call).then_some(Decision::Stop),
    },
    Tactic {
        name: MEND,
        about: "A rejected request is mended and sent again, up to four times. That costs no attempt, since nothing was generated.",
        decide: |now| now.can_mend.then_some(Decision::Mend),
    },
    Tactic {
        name: BUDGET,
        about: "The turn ends when it has made `attempts` requests. One that found no connection does not count.",
        decide: |now| (now.spent() >= now.budget).then_some(Decision::Stop),
    },
    Tactic {
        name: "stale-connection",
        about: "A request that met a closed pooled connection is sent again, once.",
        decide: |now| {
            (now.end == End::StaleConnection && !now.had(End::StaleConnection))
                .then_some(Decision::Resend)
        },
    },
    Tactic {
        name: "one-re-ask",
        about: "If a re-ask fails in any way, the client gets the turn before it.",
        decide: |now| {
            now.earlier
                .iter()
                .copied()
                .any(is_reasked)
                .then_some(Decision::Stop)
        },
    },
    Tactic {
        name: "indivisible",
        about: "A turn that the provider stores, that has several choices, or that is denied after signed reasoning, is never joined from two attempts.",
        decide: |now| {
            (now.indivisible && (now.seen > Seen::Nothing || now.wants_reask()))
                .then_some(Decision::Stop)
        },
    },
    Tactic {
        name: "re-ask",
        about: "The model is told what was wrong with its call, why it was denied, or that none came, and asked again.",
        decide: |now| now.wants_reask().then_some(Decision::Reask),
    },
    Tactic {
        name: "content-sent",
        about: "Once some of the answer has gone out, another attempt would repeat or contradict it.",
        decide: |now| (now.seen == Seen::Content).then_some(Decision::Stop),
    },
    Tactic {
        name: "empty-turn",
        about: "A turn with no answer is tried once more, unless a stop sequence, a prefill or a tool result explains it.",
        decide: |now| {
            let is_final = now.had(End::Empty) || now.silence_is_meant;
            if is_final {
                Some(Decision::Stop)
            } else {
                (now.end == End::Empty).then_some(Decision::Resend)
            }
        },
    },
    Tactic {
        name: "loop",
        about: "A loop is tried again with other sampling; an unstreamed one, paid for in full, only once.",
        decide: |now| {
            let is_worth_another = now.streamed || !now.had(End::Loop);
            (now.end == End::Loop).then_some(if is_worth_another {
                Decision::Vary
            } else {
                Decision::Stop
            })
        },
    },
    Tactic {
        name: "sampling-rejected",
        about: "If the provider rejects that sampling, the client's own request is tried again.",
        decide: |now| {
            (!now.transient && now.earlier.last() == Some(&End::Loop)).then_some(Decision::Revert)
        },
    },
    Tactic {
        name: "failover",
        about: "After 429, 5xx, a stall or a lost connection, the model's next upstream is asked.",
        decide: |now| (now.transient && now.can_fail_over).then_some(Decision::FailOver),
    },
    Tactic {
        name: "broken-stream",
        about: "A stream that died is tried again. One that timed out is not: its server may still be at work.",
        decide: |now| (now.end == End::Dead).then_some(Decision::Resend),
    },
    Tactic {
        name: "pass-on",
        about: "Any other failure goes to the client, which has its own retries.",
        decide: |_| Some(Decision::Stop),
    },
];

/// The first decision that a tactic gives, and that tactic's name.
pub fn decide(situation: &Situation<'_>) -> (Decision, &'static str) {
    let decided = TACTICS
        .iter()
        .find_map(|tactic| Some(((tactic.decide)(situation)?, tactic.name)));
    decided.unwrap_or((Decision::Stop, "pass-on"))
}
