//! The demo's tools and scenes.

use serde::Deserialize;
use serde_json::Value;

use crate::basics::Api;
use crate::case;
use crate::cli::question::Question;

#[derive(Deserialize)]
pub struct Script {
    tools: Vec<Value>,
    pub scenes: Vec<Scene>,
}

/// A prompt, and what the provider answers to it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    /// The stage that it shows, if it is printed.
    pub stage: Option<String>,
    pub title: String,
    pub models: Vec<String>,
    /// How often it comes in a round of traffic.
    #[serde(default = "once")]
    pub weight: usize,
    pub prompt: String,
    /// The messages before the prompt, in the form of Chat Completions.
    #[serde(default)]
    pub history: Vec<Value>,
    /// The provider's error for past arguments that do not parse.
    pub rejection: Option<String>,
    /// The first answer, and the one to a further attempt.
    pub turns: Vec<case::Upstream>,
    /// Upstreams that answer 503.
    #[serde(default)]
    pub down: Vec<String>,
    /// The wait between two chunks.
    #[serde(default)]
    pub pause_ms: u64,
}

impl Script {
    pub fn load() -> anyhow::Result<Self> {
        // By way of JSON, since a case may hold raw JSON, which only that deserialiser knows.
        let script: Value = toml::from_str(include_str!("script.toml"))?;
        Ok(serde_json::from_str(&script.to_string())?)
    }

    /// A request for `scene`, to the one of its models that `pick` selects, and its API. That is
    /// `api`, unless the scene has a history.
    pub fn request(&self, scene: &Scene, api: Api, pick: usize, stream: bool) -> (Api, Value) {
        let question = Question {
            api: if scene.history.is_empty() {
                api
            } else {
                Api::Chat
            },
            model: &scene.models[pick % scene.models.len()],
            prompt: &scene.prompt,
            tools: &self.tools,
            format: None,
            stream,
        };
        (question.api, question.body_after(&scene.history))
    }
}

fn once() -> usize {
    1
}
