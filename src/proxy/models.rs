//! `/v1/models`: the first upstream's list, and the names in the configuration.

use std::time::Duration;

use bytes::Bytes;
use hyper::body::Incoming;

use super::endpoint::Endpoint;
use super::headers::Outbound;
use super::{Exchange, forward, json_response};
use crate::json::{Object, Raw, array};
use crate::wire::Fault;

const LONGEST_LIST: usize = 16 << 20;
/// The configured names are worth having by themselves, so a slow upstream is left out.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub async fn list(exchange: &mut Exchange, body: Incoming) -> Result<(), Fault> {
    if exchange.proxy.config.models.is_empty() {
        return forward::pass(exchange, body).await;
    }
    let config = &exchange.proxy.config;
    let theirs = upstream_list(exchange).await.unwrap_or_default();
    let theirs = Raw::parse(&theirs).unwrap_or(Raw::NULL);
    let listed: Vec<_> = theirs.get("data").items().collect();
    let unlisted = config.models.iter().filter(|name| !listed.iter().any(|model| model.get("id").text() == ***name));
    let all = unlisted.map(|name| entry(name)).chain(listed.iter().map(|model| model.source().to_owned()));
    let list = Object::from_members(theirs, &["object", "data"]).with_text("object", "list").with("data", array(all));
    exchange.writer.whole(json_response(200, list.to_string()));
    Ok(())
}

async fn upstream_list(exchange: &Exchange) -> Option<String> {
    let (upstream, api) = (exchange.proxy.config.upstreams.first()?, Endpoint::Models.api(&exchange.head.headers));
    let is_bridged = upstream.api.is_some_and(|own| own != api);
    let outbound =
        Outbound { upstream, is_first: true, api: upstream.api.unwrap_or(api), is_bridged, endpoint: Some("/models") };
    let answer =
        exchange.client.fetch(outbound.request(exchange, Bytes::new()).ok()?, LONGEST_LIST, MAX_WAIT).await.ok()?;
    answer.status().is_success().then(|| String::from_utf8_lossy(answer.body()).into_owned())
}

/// A model with the fields that OpenAI's clients need, and those that Anthropic's do.
fn entry(name: &str) -> String {
    let openai = Object::new().with_text("id", name).with_text("object", "model").with("created", 0);
    let openai = openai.with_text("owned_by", "corrigo");
    let both = openai.with_text("type", "model").with_text("display_name", name);
    both.with_text("created_at", "1970-01-01T00:00:00Z").to_string()
}
