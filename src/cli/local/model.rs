//! What servers say of one model, read from each server's own JSON.

use serde::Serialize;
use serde_json::Value;

/// Where lists of models give the window: vLLM and SGLang, llama.cpp, OpenRouter, and Groq.
const WINDOWS: [&str; 4] = [
    "/max_model_len",
    "/meta/n_ctx",
    "/context_length",
    "/context_window",
];

/// A model. `None` stands for what its server does not say.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Model {
    #[serde(skip)]
    pub name: String,
    /// The tokens that the server will take, which may be far fewer than the model was trained for.
    #[serde(rename = "context")]
    pub window: Option<u64>,
    #[serde(rename = "tools")]
    pub takes_tools: Option<bool>,
    #[serde(rename = "images")]
    pub takes_images: Option<bool>,
    #[serde(rename = "reasoning")]
    pub reasons: Option<bool>,
    /// It makes embeddings, and cannot chat.
    #[serde(skip)]
    pub is_embedding: bool,
}

impl Model {
    /// Reads an entry of `/v1/models`.
    pub fn listed(entry: &Value) -> Option<Self> {
        Some(Self {
            name: entry["id"].as_str()?.to_owned(),
            window: WINDOWS.iter().find_map(|path| tokens(entry.pointer(path)?)),
            takes_tools: has(&entry["supported_parameters"], "tools"),
            takes_images: has(&entry["architecture"]["input_modalities"], "image"),
            reasons: has(&entry["supported_parameters"], "reasoning"),
            is_embedding: false,
        })
    }

    /// Whether a client means this model by `name`. Ollama lists `qwen3` as `qwen3:latest`.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.name.strip_suffix(":latest") == Some(name)
    }

    /// Reads llama.cpp's `/props`.
    pub fn read_props(&mut self, props: &Value) {
        self.window = tokens(&props["default_generation_settings"]["n_ctx"]).or(self.window);
        self.takes_tools = props["chat_template_caps"]["supports_tools"].as_bool();
        self.takes_images = props["modalities"]["vision"].as_bool();
    }

    /// Reads SGLang's `/get_model_info`.
    pub fn read_model_info(&mut self, info: &Value) {
        self.takes_images = info["has_image_understanding"].as_bool();
    }

    /// Reads LM Studio's `/api/v0/models`.
    pub fn read_studio_list(&mut self, list: &Value) {
        let entry = self.entry_in(&list["data"], "id");
        self.window = tokens(&entry["loaded_context_length"]);
        self.takes_tools = has(&entry["capabilities"], "tool_use");
        self.takes_images = entry["type"].as_str().map(|kind| kind == "vlm");
        self.is_embedding = entry["type"] == "embeddings";
    }

    /// Reads Ollama's `/api/show`. Its `parameters` are lines of text, such as `num_ctx   8192`.
    pub fn read_show(&mut self, show: &Value) {
        let can = |capability| has(&show["capabilities"], capability);
        (self.takes_tools, self.takes_images, self.reasons) =
            (can("tools"), can("vision"), can("thinking"));
        self.is_embedding = can("embedding") == Some(true) && can("completion") == Some(false);
        let mut parameters = show["parameters"].as_str().unwrap_or_default().lines();
        self.window =
            parameters.find_map(|line| line.strip_prefix("num_ctx ")?.trim().parse().ok());
    }

    /// Reads Ollama's `/api/ps`, which has the models that are loaded.
    pub fn read_loaded(&mut self, loaded: &Value) {
        self.window =
            tokens(&self.entry_in(&loaded["models"], "name")["context_length"]).or(self.window);
    }

    fn entry_in<'a>(&self, list: &'a Value, key: &str) -> &'a Value {
        list.as_array()
            .into_iter()
            .flatten()
            .find(|entry| entry[key] == self.name)
            .unwrap_or(&Value::Null)
    }

    /// For example, under the `name` qwen3: `qwen3: 32768 tokens, tools, no images`.
    pub fn describe(&self, name: &str) -> String {
        let abilities = [(self.takes_tools, "tools"), (self.takes_images, "images")].into_iter();
        let abilities = abilities
            .filter_map(|(takes, what)| Some([if takes? { "" } else { "no " }, what].concat()));
        let facts: Vec<_> = self
            .window
            .map(|tokens| format!("{tokens} tokens"))
            .into_iter()
            .chain(abilities)
            .collect();
        if facts.is_empty() {
            name.to_owned()
        } else {
            format!("{name}: {}", facts.join(", "))
        }
    }
}

/// llama.cpp writes 0 for a window that it does not know yet.
fn tokens(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .filter(|tokens| (1..=1_000_000_000).contains(tokens))
}

/// Whether `list` holds `word`, if it is a list.
fn has(list: &Value, word: &str) -> Option<bool> {
    Some(list.as_array()?.iter().any(|item| item == word))
}
