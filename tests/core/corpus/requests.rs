//! Plays `corpus/requests/`, whose cases are about what a provider is sent as well.

use std::collections::BTreeSet;
use std::sync::Arc;

use corrigo::basics::Api;
use corrigo::case::Case;
use corrigo::record::Report;
use corrigo::relay::{Answer, Played, Relay, play};
use corrigo::settings::Settings;
use corrigo::wire::protocol;
use kit::apis::ROUTES;
use kit::client::received;
use kit::script::{answer, items, request_in, turn, with};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FILTER, lines_of};

/// Stands in a case's request for half a surrogate pair, which serde_json cannot hold.
const HALF_A_PAIR: &str = "{half a pair}";

/// One line of a file. `corpus/README.md` describes the fields.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    pub id: String,
    about: String,
    api: Option<Api>,
    #[serde(default)]
    also: Vec<Api>,
    #[serde(default)]
    no_bridge: bool,
    #[serde(default)]
    unbend: bool,
    request: Value,
    pub answers: Vec<Value>,
    rules: BTreeSet<String>,
    sent: Option<Value>,
    expect: Value,
}

pub fn exchanges() -> impl Iterator<Item = Exchange> {
    ["rejected", "swallowed", "prompted"]
        .into_iter()
        .flat_map(|name| lines_of(format!("requests/{name}.jsonl")))
}

/// One way in which an exchange is played.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    client: Api,
    provider: Api,
    stream: bool,
}

impl Exchange {
    fn own_api(&self) -> Api {
        self.api.unwrap_or(Api::Chat)
    }

    /// Its own API first, and then every route between that and the APIs of `also`.
    pub fn routes(&self) -> impl Iterator<Item = Route> {
        let holds_in = |api: &Api| *api == self.own_api() || self.also.contains(api);
        let has_frames = self.answers.iter().any(|turn| !turn["frames"].is_null());
        let routes = ROUTES
            .into_iter()
            .filter(move |(client, provider)| holds_in(client) && holds_in(provider))
            .filter(|(client, provider)| client == provider || !self.no_bridge);
        routes
            .flat_map(|(client, provider)| {
                [true, false].map(|stream| Route {
                    client,
                    provider,
                    stream,
                })
            })
            .filter(move |route| route.stream || !has_frames)
    }

    fn request_on(&self, route: Route) -> Value {
        let request = with(
            &json!({"model": "m", "stream": route.stream}),
            self.request.clone(),
        );
        if route.client == self.own_api() {
            request
        } else {
            request_in(route.client, &request).expect(&self.id)
        }
    }

    fn answers_on(&self, route: Route) -> Vec<Answer> {
        let to_answer = |scripted: &Value| match scripted["status"].as_u64() {
            Some(status) => Answer {
                status: status.try_into().unwrap(),
                ..Answer::new(route.provider, scripted["body"].to_string().into())
            },
            None if scripted["frames"].is_array() => {
                let form = self.as_case(scripted).forms().next().unwrap();
                Answer::new(route.provider, form.answer)
            }
            None => answer(route.provider, &turn(scripted.clone()), route.stream, || 7),
        };
        self.answers.iter().map(to_answer).collect()
    }

    fn as_case(&self, upstream: &Value) -> Case {
        let case = json!({"id": self.id, "upstream": upstream, "expect": self.expect});
        serde_json::from_str(&case.to_string()).unwrap()
    }

    fn play(&self, request: &Value, route: Route) -> Played {
        let settings = Settings {
            unbend: self.unbend,
            ..Settings::default()
        };
        let request =
            protocol(route.client).read(request.to_string().replace(HALF_A_PAIR, r"\ud83d").into());
        play(
            Relay::new(request, Arc::new(settings), 1),
            &self.answers_on(route),
            || 61,
        )
    }

    /// Plays it, and says how the result differs from what it expects.
    pub fn check(&self, route: Route) -> Result<Report, String> {
        let request = self.request_on(route);
        let played = self.play(&request, route);
        self.check_rules(&played)?;
        self.check_reply(&played, route)?;

        let sent = last_request(&played);
        let is_own = [route.client, route.provider] == [self.own_api(); 2];
        if let Some(changes) = self.sent.clone().filter(|_| is_own) {
            let mut wanted = with(&request, changes);
            wanted
                .as_object_mut()
                .unwrap()
                .retain(|_, value| !value.is_null());
            if sent != wanted {
                return Err(format!("expected {wanted}\nsent     {sent}"));
            }
        }
        let words = items(&self.request["messages"])
            .iter()
            .filter_map(|message| message["content"].as_str());
        if let Some(lost) = words.into_iter().find(|text| !has_text(&sent, text)) {
            return Err(format!("{lost:?} is missing from {sent}"));
        }
        // A re-ask is for one turn only, and so is what follows a history that ends in an answer.
        let last = items(&self.request["messages"]).last();
        let is_for_one_turn = self.rules.contains("swallowed-call")
            || last.is_some_and(|message| message["role"] == "assistant");
        if self.rules.is_empty() || is_for_one_turn {
            return Ok(played.finished.report);
        }
        let next = last_request(&self.play(&one_turn_later(request), route));
        if next["tools"] != sent["tools"] || !history_of(&next).starts_with(history_of(&sent)) {
            return Err(format!("the next turn {next}\ndoes not begin as {sent}"));
        }
        Ok(played.finished.report)
    }

    fn check_rules(&self, played: &Played) -> Result<(), String> {
        let log = &played.finished.report.log;
        let changes = log
            .repairs
            .iter()
            .chain(&log.notes)
            .map(|repair| &repair.rule);
        let rules = changes.chain(log.refusals.iter().map(|refusal| &refusal.reason));
        let rules: BTreeSet<_> = rules.map(ToString::to_string).collect();
        if rules != self.rules {
            return Err(format!(
                "expected the rules {:?}, got {rules:?}",
                self.rules
            ));
        }
        match played.requests.len() {
            count @ 2.. if rules.is_empty() => Err(format!("{count} requests with no rule")),
            _ => Ok(()),
        }
    }

    fn check_reply(&self, played: &Played, route: Route) -> Result<(), String> {
        let (reply, first) = (String::from_utf8_lossy(&played.output), &self.answers[0]);
        let holds = match (self.expect.as_str(), self.expect["error"].as_str()) {
            (Some("unchanged"), _) if route.client == route.provider => {
                let direct = first["body"].to_string();
                *reply == direct
            }
            (Some("unchanged"), _) => {
                played.finished.error_status.map(u64::from) == first["status"].as_u64()
            }
            (_, Some(words)) => played.finished.fault.is_some() && reply.contains(words),
            _ => {
                let (got, report) = (
                    received(route.client, &played.output),
                    &played.finished.report,
                );
                return self
                    .as_case(&json!({}))
                    .judge(&got, &got, route.provider, false, report);
            }
        };
        holds
            .then_some(())
            .ok_or(format!("expected {}\ngot      {reply}", self.expect))
    }
}

fn last_request(played: &Played) -> Value {
    serde_json::from_slice(played.requests.last().unwrap()).unwrap()
}

fn history_of(request: &Value) -> &[Value] {
    items(request.get("input").unwrap_or(&request["messages"]))
}

fn has_text(request: &Value, text: &str) -> bool {
    let quoted = Value::from(text).to_string();
    request.to_string().contains(&quoted[1..quoted.len() - 1])
}

fn one_turn_later(mut request: Value) -> Value {
    let key = if request["input"].is_null() {
        "messages"
    } else {
        "input"
    };
    request[key].as_array_mut().unwrap().extend([
        json!({"role": "assistant", "content": "Done."}),
        json!({"role": "user", "content": "Thanks."}),
    ]);
    request
}

/// The result of each chosen exchange on each of its routes.
pub fn results() -> Vec<Result<Report, String>> {
    let mut results = Vec::new();
    for exchange in exchanges().filter(|exchange| exchange.id.contains(&*FILTER)) {
        for route in exchange.routes() {
            let Exchange { id, about, .. } = &exchange;
            let describe = |difference| format!("{id} [{route:?}] {about}\n{difference:.1200}");
            results.push(exchange.check(route).map_err(describe));
            if results.last().is_some_and(Result::is_err) {
                break;
            }
        }
    }
    results
}
