//! A Chat Completions server that says what the script has it say.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::script::Script;
use crate::{case, proxy};

/// Characters in a chunk: about a token.
const PIECE: usize = 5;

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// Starts serving on a free port of loopback, and returns its origin. The first segment of a path
/// names an upstream.
pub async fn start(script: Arc<Script>) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let origin = format!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        loop {
            let (stream, script) = (proxy::accept(&listener).await, Arc::clone(&script));
            let service = service_fn(move |request| answer(Arc::clone(&script), request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(origin)
}

async fn answer(script: Arc<Script>, request: Request<Incoming>) -> hyper::Result<Reply> {
    let upstream = request
        .uri()
        .path()
        .split('/')
        .nth(1)
        .unwrap_or_default()
        .to_owned();
    let request: Value =
        serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap_or_default();
    let messages = request["messages"].to_string();
    let scene = script
        .scenes
        .iter()
        .find(|scene| messages.contains(&scene.prompt));
    if scene.is_some_and(|scene| scene.down.contains(&upstream)) {
        let error =
            json!({"error": {"message": "The model is overloaded.", "type": "server_error"}});
        return Ok(whole(StatusCode::SERVICE_UNAVAILABLE, error.to_string()));
    }
    let rejection = scene.and_then(|scene| scene.rejection.as_ref());
    if let Some(message) = rejection.filter(|_| has_broken_arguments(&request)) {
        let error = json!({"error": {"message": message, "type": "server_error"}});
        return Ok(whole(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
    }

    // Like a greedy model, it answers otherwise only if the conversation or the sampling has
    // changed.
    let has_changed = request["temperature"].is_number() || request["messages"].get(1).is_some();
    let scripted = scene.and_then(|scene| {
        if has_changed {
            scene.turns.last()
        } else {
            scene.turns.first()
        }
    });
    let turn = scripted.map_or_else(unscripted, case::Upstream::unrolled);
    if request["stream"] != true {
        return Ok(whole(StatusCode::OK, turn.whole()));
    }
    let events = String::from_utf8_lossy(&turn.stream(|| PIECE)).into_owned();
    let pause = Duration::from_millis(scene.map_or(0, |scene| scene.pause_ms));
    let chunks = if pause.is_zero() {
        vec![events]
    } else {
        events.split_inclusive("\n\n").map(Into::into).collect()
    };
    let paced = stream::iter(chunks).then(move |chunk| async move {
        tokio::time::sleep(pause).await;
        Ok(Frame::data(Bytes::from(chunk)))
    });
    Ok(proxy::typed_response(
        StatusCode::OK,
        "text/event-stream",
        StreamBody::new(paced).boxed_unsync(),
    ))
}

fn has_broken_arguments(request: &Value) -> bool {
    let messages = request["messages"].as_array().into_iter().flatten();
    let calls = messages.filter_map(|message| message["tool_calls"].as_array());
    let mut arguments = calls
        .flatten()
        .filter_map(|call| call["function"]["arguments"].as_str());
    arguments.any(|text| text.parse::<Value>().is_err())
}

fn unscripted() -> case::Upstream {
    let content = "<think>This prompt is not in the script.</think>This is the demo's provider, and no model.";
    case::Upstream {
        content: Some(content.to_owned()),
        ..case::Upstream::default()
    }
}

fn whole(status: StatusCode, json: String) -> Reply {
    proxy::typed_response(status, "application/json", Full::from(json).boxed_unsync())
}
