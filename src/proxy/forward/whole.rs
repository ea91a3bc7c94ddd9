//! A forwarded request that is in memory, so that it can be routed, renamed and sent again.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::{Method, Request, Uri};

use super::LONG_BODY;
use crate::config::{Config, Route};
use crate::proxy::Exchange;
use crate::proxy::headers::Outbound;
use crate::proxy::mention::{self, Mention};
use crate::proxy::offload::offload;
use crate::wire::Fault;

/// A request that was read whole, and where it names models.
#[derive(Default)]
pub struct Whole {
    pub body: Bytes,
    pub in_body: Vec<Mention>,
    pub in_target: Vec<Mention>,
}

pub async fn with_mentions(exchange: &Exchange, body: Vec<u8>) -> Whole {
    let content_type = exchange
        .head
        .headers
        .get(CONTENT_TYPE)
        .map(|given| String::from_utf8_lossy(given.as_bytes()));
    let content_type = content_type.unwrap_or_default().into_owned();
    let in_target = mention::in_target(
        &exchange.head.uri.to_string(),
        exchange.head.method == Method::POST,
    );
    offload(body.len() > LONG_BODY, move || Whole {
        in_body: mention::in_body(&content_type, &body),
        body: body.into(),
        in_target,
    })
    .await
}

impl Whole {
    /// The route of the models in the body, or else in the target.
    pub fn route(&self, config: &Config) -> Result<Option<Route>, Fault> {
        let mentions = if self.in_body.is_empty() {
            &self.in_target
        } else {
            &self.in_body
        };
        let mut routes = mentions
            .iter()
            .filter_map(|mention| config.route(&mention.model, None).ok());
        let first_of = |route: &Route| {
            route
                .upstreams
                .first()
                .map(|upstream| Arc::clone(&upstream.name))
        };
        let route = routes.next();
        if routes.any(|other| first_of(&other) != route.as_ref().and_then(first_of)) {
            let message = "the request names models of different upstreams: send one request for each upstream";
            return Err(Fault::rejection(400, "mixed_upstreams", message));
        }
        Ok(route)
    }

    /// The request for `outbound`, in which each model has its name at that upstream.
    pub fn request(
        &self,
        exchange: &Exchange,
        outbound: &Outbound<'_>,
    ) -> Result<Request<Bytes>, Fault> {
        let renamed = |source: &[u8], mentions: &[Mention]| {
            let name_there = |mention: &Mention| {
                let route = exchange.proxy.config.route(&mention.model, None).ok()?;
                route
                    .upstreams
                    .iter()
                    .find(|upstream| upstream.name == outbound.upstream.name)?
                    .model
                    .clone()
            };
            let names: Vec<_> = mentions
                .iter()
                .filter_map(|mention| Some((mention, name_there(mention)?)))
                .collect();
            (!names.is_empty()).then(|| mention::renamed(source, &names))
        };
        let body =
            renamed(&self.body, &self.in_body).map_or_else(|| self.body.clone(), Bytes::from);
        let mut request = outbound.request(exchange, body)?;
        let target = renamed(exchange.head.uri.to_string().as_bytes(), &self.in_target);
        if let Some(target) = target.and_then(|target| Uri::try_from(target).ok()) {
            *request.uri_mut() = outbound.uri(&target)?;
        }
        // hyper states no length for an empty body, and some servers insist on one.
        if request.body().is_empty() && exchange.head.headers.contains_key(CONTENT_LENGTH) {
            request
                .headers_mut()
                .insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        Ok(request)
    }
}
