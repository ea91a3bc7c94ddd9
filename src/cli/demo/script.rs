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

    /// A streamed request for `scene`, to the one of its models that `pick` selects.
    pub fn question<'a>(&'a self, scene: &'a Scene, api: Api, pick: usize) -> Question<'a> {
        let model = &scene.models[pick % scene.models.len()];
        Question {
            api,
            model,
            prompt: &scene.prompt,
            tools: &self.tools,
            format: None,
            stream: true,
        }
    }
}

fn once() -> usize {
    1
}
