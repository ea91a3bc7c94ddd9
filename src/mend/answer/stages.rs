//! All that one attempt's answer passes through: the loop detector, the repairs, and the last word
//! on the turn as a whole.

use super::loops::Loops;
use super::{Context, Judgement, Pipeline, give_ids};
use crate::basics::Channel;
use crate::record::{Log, Loop};
use crate::settings::{Mode, Settings};
use crate::turn::{Call, Ending, Event, Events, Request, Transcript};

/// The stages of one attempt.
#[derive(Debug)]
pub struct Stages {
    /// The loop detector.
    pub loops: Loops,
    /// Whether text is shown to it.
    pub watches_loops: bool,
    found_loop: Option<Box<Loop>>,
    pipeline: Pipeline,
    rehearsal: Option<Box<Rehearsal>>,
}

/// A second pipeline, in which the stages that are set to `observe` are on. Only its findings are
/// kept, so no stage needs to know of that mode.
#[derive(Debug)]
struct Rehearsal {
    settings: Settings,
    pipeline: Pipeline,
    log: Log,
    released: Events,
}

impl Stages {
    /// The stages for an answer to `request`.
    pub fn new(request: &Request, settings: &Settings) -> Self {
        let pipeline_for = |settings: &Settings| {
            Pipeline::new(
                &Context {
                    request,
                    settings,
                    log: &mut Log::default(),
                },
                !request.stream,
            )
        };
        let rehearsal = settings.rehearsal().map(|settings| {
            let pipeline = pipeline_for(&settings);
            Box::new(Rehearsal {
                settings,
                pipeline,
                log: Log::default(),
                released: Events::default(),
            })
        });
        Self {
            loops: Loops::default(),
            watches_loops: settings.loops != Mode::Off && !request.several_choices,
            found_loop: None,
            pipeline: pipeline_for(settings),
            rehearsal,
        }
    }

    /// Reads an event, and appends what can be released.
    pub fn push(&mut self, event: Event<'_>, context: &mut Context<'_>, released: &mut Events) {
        let text = match event {
            Event::Text(channel, text) => Some((channel, text)),
            Event::CallPiece { text, .. } => Some((Channel::Arguments, text)),
            _ => None,
        };
        if let Some((channel, text)) =
            text.filter(|_| self.watches_loops && self.found_loop.is_none())
        {
            self.found_loop = self
                .loops
                .push(channel, text, context.request, context.settings)
                .map(Box::new);
        }
        self.pipeline.push(event, context, released);
        if let Some(Rehearsal {
            settings,
            pipeline,
            log,
            released,
        }) = self.rehearsal.as_deref_mut()
        {
            pipeline.push(
                event,
                &mut Context {
                    request: context.request,
                    settings,
                    log,
                },
                released,
            );
            released.clear();
        }
    }

    /// Whether a stage holds text.
    pub fn is_holding(&self) -> bool {
        self.pipeline.is_holding()
    }

    /// Whether the turn's calls are whole, and all that the model still writes is a result that it
    /// invented.
    pub fn has_invented_result(&self) -> bool {
        self.pipeline.has_invented_result()
    }

    /// The token limit ended the turn that the provider `sent`. Repetition that was still going on
    /// is a loop.
    pub fn find_loop_at_token_limit(
        &mut self,
        sent: &Transcript,
        request: &Request,
        settings: &Settings,
    ) {
        if self.found_loop.is_none() {
            self.found_loop = self
                .loops
                .at_token_limit(sent, request, settings)
                .map(Box::new);
        }
    }

    /// The loop that was found, unless loops are only observed.
    pub fn loop_to_cut(&self, settings: &Settings) -> Option<&Loop> {
        self.found_loop
            .as_deref()
            .filter(|_| settings.loops == Mode::On)
    }

    /// Hands over the loop that was found.
    pub fn take_loop(&mut self) -> Option<Loop> {
        self.found_loop.take().map(|found| *found)
    }

    /// The provider has finished the turn with `ending`, of whose calls `sent` is a copy.
    /// `has_answered` says that the client has some of the turn's content.
    pub fn finish(
        &mut self,
        mut ending: Ending,
        sent: &[Call],
        has_answered: bool,
        random: &mut fastrand::Rng,
        context: &mut Context<'_>,
        released: &mut Events,
    ) -> Judgement {
        let Context {
            request, settings, ..
        } = *context;
        if let Some(mut rehearsal) = self.rehearsal.take() {
            let Rehearsal {
                settings: rehearsed,
                pipeline,
                log,
                released,
            } = &mut *rehearsal;
            pipeline.finish(
                &mut ending.clone(),
                sent,
                &mut Context {
                    request,
                    settings: rehearsed,
                    log,
                },
                released,
            );
            let observed = log
                .repairs
                .drain(..)
                .filter(|repair| settings.mode(repair.stage) == Mode::Observe);
            context.log.notes.extend(observed);
        }
        let mut refused = self.pipeline.finish(&mut ending, sent, context, released);
        give_ids(&mut ending.calls, request, random, context.log);
        if let Some(refused) = &mut refused {
            give_ids(&mut refused.calls, request, random, &mut Log::default());
        }
        let has_answered =
            has_answered || request.several_choices || released.iter().any(Event::is_answer);
        Judgement::new(ending, refused, has_answered, context)
    }
}
