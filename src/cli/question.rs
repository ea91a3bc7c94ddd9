//! A request of one message, in any API: what `demo` and `doctor` send.

use bytes::Bytes;
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request};
use serde_json::{Value, json};

use crate::basics::Api;
use crate::config::BaseUrl;
use crate::wire::protocol;

/// Room for a model that thinks before it answers.
const TOKEN_LIMIT: u32 = 2048;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub api: Api,
    pub model: &'a str,
    pub prompt: &'a str,
    /// Each has a `name`, a `description` and `parameters`.
    pub tools: &'a [Value],
    /// The schema of an answer in JSON.
    pub format: Option<&'a Value>,
    pub stream: bool,
}

impl Question<'_> {
    pub fn body(&self) -> Value {
        self.body_after(&[])
    }

    /// The body, with a `history` in its API's form before the prompt.
    pub fn body_after(&self, history: &[Value]) -> Value {
        let messages = [history, &[json!({"role": "user", "content": self.prompt})]].concat();
        let mut body = match self.api {
            Api::Chat | Api::Messages => json!({"messages": messages, "max_tokens": TOKEN_LIMIT}),
            Api::Ollama => json!({"messages": messages, "options": {"num_predict": TOKEN_LIMIT}}),
            Api::Responses => {
                json!({"input": messages, "max_output_tokens": TOKEN_LIMIT, "store": false})
            }
        };
        body["model"] = self.model.into();
        body["stream"] = self.stream.into();
        if self.stream && self.api == Api::Chat {
            body["stream_options"] = json!({"include_usage": true});
        }
        if !self.tools.is_empty() {
            body["tools"] = self.tools.iter().map(|tool| self.declare(tool)).collect();
        }
        if let Some(schema) = self.format {
            let (key, format) = match self.api {
                Api::Chat => (
                    "response_format",
                    json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}),
                ),
                Api::Responses => (
                    "text",
                    json!({"format": {"type": "json_schema", "name": "answer", "schema": schema}}),
                ),
                Api::Ollama => ("format", schema.clone()),
                Api::Messages => (
                    "output_config",
                    json!({"format": {"type": "json_schema", "schema": schema}}),
                ),
            };
            body[key] = format;
        }
        body
    }

    fn declare(&self, tool: &Value) -> Value {
        let (name, about, schema) = (&tool["name"], &tool["description"], &tool["parameters"]);
        match self.api {
            Api::Chat | Api::Ollama => json!({"type": "function", "function": tool}),
            Api::Responses => {
                json!({"type": "function", "name": name, "description": about, "parameters": schema})
            }
            Api::Messages => json!({"name": name, "description": about, "input_schema": schema}),
        }
    }
}

/// `body` as a request to the endpoint of `api` at `base`.
pub fn post(base: &BaseUrl, api: Api, body: &impl ToString) -> hyper::http::Result<Request<Bytes>> {
    let request = request(Method::POST, base, api, protocol(api).path)?;
    request
        .header(CONTENT_TYPE, "application/json")
        .body(body.to_string().into())
}

/// A request for the list of models at `base`.
pub fn list_models(base: &BaseUrl, api: Api) -> hyper::http::Result<Request<Bytes>> {
    request(Method::GET, base, api, "/models")?.body(Bytes::new())
}

/// The names in the answer to [`list_models`], if it is such a list.
pub fn model_names(answer: &[u8]) -> Option<Vec<String>> {
    let list: Value = serde_json::from_slice(answer).ok()?;
    Some(
        list["data"]
            .as_array()?
            .iter()
            .filter_map(|model| model["id"].as_str())
            .map(str::to_owned)
            .collect(),
    )
}

fn request(
    method: Method,
    base: &BaseUrl,
    api: Api,
    path: &str,
) -> hyper::http::Result<hyper::http::request::Builder> {
    let uri = base.uri(base.join(path), [])?;
    let request = Request::builder().method(method).uri(uri);
    Ok(if api == Api::Messages {
        request.header("anthropic-version", "2023-06-01")
    } else {
        request
    })
}
