//! Drives the markup stage alone, and checks its contract with the relay at every step.

use corrigo::basics::{Api, Channel, Completion};
use corrigo::json::array;
use corrigo::mend::answer::Context;
use corrigo::mend::answer::markup::Markup;
use corrigo::record::Log;
use corrigo::settings::Settings;
use corrigo::turn::{Call, Event, Events, Request, Transcript};
use corrigo::wire::protocol;

use crate::corpus::TOOLBOX;

/// A request that declares every tool of the corpus, and allows every dialect.
pub fn request() -> Request {
    let messages =
        r#"[{"role": "system", "content": "A tool's name may be a tag, as in <bash>."}]"#;
    let body = format!(
        r#"{{"model": "m", "messages": {messages}, "tools": {}}}"#,
        array(TOOLBOX.all())
    );
    protocol(Api::Chat).read(body.into())
}

/// One turn on its way through the stage.
pub struct Run<'a> {
    request: &'a Request,
    settings: Settings,
    markup: Markup,
    given: Transcript,
    pub got: Transcript,
    pub log: Log,
    /// What the model would be told, if the turn ended in an attempt at a call.
    pub correction: Option<String>,
}

impl<'a> Run<'a> {
    pub fn new(request: &'a Request, settings: Settings, whole: bool) -> Self {
        let mut log = Log::default();
        let markup = Markup::new(
            &Context {
                request,
                settings: &settings,
                log: &mut log,
            },
            whole,
        );
        Self {
            request,
            settings,
            markup,
            given: Transcript::default(),
            got: Transcript::default(),
            log,
            correction: None,
        }
    }

    pub fn streamed(request: &'a Request) -> Self {
        Self::new(request, Settings::default(), false)
    }

    /// Pushes `text` in pieces of `size` characters.
    pub fn push(
        mut self,
        channel: Channel,
        mut text: &str,
        mut size: impl FnMut() -> usize,
    ) -> Self {
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(
                text.char_indices()
                    .nth(size())
                    .map_or(text.len(), |(at, _)| at),
            );
            append(&mut self.given, channel, piece);
            self = self.act(|markup, context, out| markup.push(channel, piece, context, out));
        }
        self
    }

    pub fn content(self, text: &str) -> Self {
        self.push(Channel::Content, text, || 1)
    }

    pub fn reasoning(self, text: &str) -> Self {
        self.push(Channel::Reasoning, text, || 1)
    }

    pub fn act(mut self, act: impl FnOnce(&mut Markup, &mut Context<'_>, &mut Events)) -> Self {
        let mut out = Events::default();
        act(
            &mut self.markup,
            &mut Context {
                request: self.request,
                settings: &self.settings,
                log: &mut self.log,
            },
            &mut out,
        );
        for event in out.iter() {
            let Event::Text(channel, text) = event else {
                panic!("{event:?}")
            };
            append(&mut self.got, channel, text);
        }
        if self.log.repairs.is_empty() {
            assert_eq!(
                self.markup.is_holding(),
                self.held() > 0,
                "in {:?}",
                self.given
            );
        }
        self
    }

    /// Bytes that have gone in and not come out.
    pub fn held(&self) -> usize {
        let bytes = |turn: &Transcript| turn.reasoning.len() + turn.content.len();
        bytes(&self.given) - bytes(&self.got)
    }

    pub fn end(self, completion: Completion) -> Self {
        let (mut calls, mut correction): (Vec<Call>, _) = Default::default();
        let mut run = self.act(|markup, context, out| {
            let leaked = markup.finish(completion, &mut calls, context, out);
            correction = leaked.as_ref().and_then(|leaked| leaked.correction.clone());
            leaked.inspect(|leaked| {
                out.text(
                    leaked.channel,
                    if leaked.correction.is_some() {
                        &leaked.as_it_came
                    } else {
                        &leaked.without_calls
                    },
                )
            });
        });
        (run.got.tool_calls, run.correction) = (calls, correction);
        assert!(!run.markup.is_holding(), "text is left in {:?}", run.given);
        assert!(
            !run.log.repairs.is_empty() || run.got == run.given,
            "{:?} changed off the record",
            run.given
        );
        run
    }

    pub fn finish(self) -> Self {
        self.end(Completion::Proven)
    }

    pub fn repairs(&self) -> Vec<&str> {
        self.log
            .repairs
            .iter()
            .map(|repair| &*repair.rule)
            .collect()
    }

    pub fn refusals(&self) -> Vec<&str> {
        self.log
            .refusals
            .iter()
            .map(|refusal| &*refusal.reason)
            .collect()
    }
}

fn append(turn: &mut Transcript, channel: Channel, text: &str) {
    if channel == Channel::Content {
        &mut turn.content
    } else {
        &mut turn.reasoning
    }
    .push_str(text);
}
