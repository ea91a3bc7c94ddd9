//! What points each harness at the proxy. None of it edits a file of the user's, and all of it
//! outranks those files.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::harness::Harness;
use super::launch::Launch;
use crate::basics::Api;
use crate::cli::local::Model;
use crate::config::{Secret, Upstream};

/// What the harnesses that have named providers call this one.
pub const PROVIDER: &str = "corrigo";
/// Holds the key where a harness wants a variable's name. An argument could be read by other users.
const KEY_VARIABLE: &str = "CORRIGO_HARNESS_KEY";
/// Clients do not start without a key, even if the upstream needs none.
const NO_KEY: &str = "unused";
/// What a harness is told where it must be told something.
const USUAL_CONTEXT: u64 = 128_000;
const USUAL_OUTPUT: u64 = 32_000;

/// What a harness is connected to.
pub struct Connection<'a> {
    /// The proxy's URL, with no path.
    pub origin: &'a str,
    /// The proxy's client token.
    pub token: Option<&'a Secret>,
    /// The first upstream of the model.
    pub upstream: &'a Upstream,
    pub model: Option<String>,
    /// What is known of that model.
    pub known: &'a Model,
}

impl Harness {
    pub fn connect(self, launch: &mut Launch, to: &Connection<'_>) -> anyhow::Result<()> {
        bypass_http_proxy(launch);
        match self {
            Self::ClaudeCode => claude_code(launch, to)?,
            Self::Codex => codex(launch, to),
            Self::OpenCode => opencode(launch, to)?,
            Self::QwenCode => qwen_code(launch, to)?,
            Self::Pi => pi(launch, to)?,
            Self::Other => usual_variables(launch, to),
        }
        Ok(())
    }
}

impl Connection<'_> {
    fn base_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    fn model(&self) -> &str {
        self.model.as_deref().unwrap_or_default()
    }

    /// The model's window and the most that it may write, if either is known. Servers reject a
    /// request whose prompt and token limit together pass the window.
    fn limits(&self) -> Option<(u64, u64)> {
        let context = self
            .known
            .window
            .or(self.upstream.max_output.map(|_| USUAL_CONTEXT))?;
        Some((
            context,
            self.upstream
                .max_output
                .unwrap_or((context / 4).min(USUAL_OUTPUT)),
        ))
    }

    /// The kinds of input. A harness drops images from a model that it does not know, so they are
    /// on unless the server says that the model takes none.
    fn inputs(&self) -> &'static [&'static str] {
        if self.known.takes_images == Some(false) {
            &["text"]
        } else {
            &["text", "image"]
        }
    }

    fn may_reason(&self) -> bool {
        self.known.reasons != Some(false)
    }

    /// The API for a harness that speaks them all.
    fn api(&self) -> Api {
        self.upstream.api.unwrap_or(Api::Chat)
    }

    /// The key that a client of `api` sends: the proxy's token, or the user's own key to pass
    /// through.
    fn key(&self, launch: &Launch, api: Api) -> String {
        let own = launch.inherited.get(if api == Api::Messages {
            "ANTHROPIC_API_KEY"
        } else {
            "OPENAI_API_KEY"
        });
        self.token
            .map(Secret::expose)
            .or(own)
            .unwrap_or(NO_KEY)
            .to_owned()
    }
}

/// `env` in the user's `settings.json` beats a variable, and `--settings` beats both.
fn claude_code(launch: &mut Launch, to: &Connection<'_>) -> anyhow::Result<()> {
    let mut env = json!({
        "ANTHROPIC_BASE_URL": to.origin,
        "CLAUDE_CODE_USE_BEDROCK": "0",
        "CLAUDE_CODE_USE_VERTEX": "0",
        "CLAUDE_CODE_USE_FOUNDRY": "0",
    });
    let has_key = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"]
        .iter()
        .any(|name| launch.inherited.get(name).is_some());
    if let Some(token) = to.token {
        env["ANTHROPIC_AUTH_TOKEN"] = token.expose().into();
    } else if !has_key && (to.upstream.holds_key() || to.upstream.url.host() != "api.anthropic.com")
    {
        // Otherwise Claude Code would send the user's Anthropic login to another provider.
        launch.set("ANTHROPIC_AUTH_TOKEN", NO_KEY);
    }
    if let Some(model) = &to.model {
        launch.option("--model", model);
        // Claude Code's subagents ask for Anthropic's models by size, and another provider has none
        // of them.
        let sizes = ["HAIKU", "SONNET", "OPUS"];
        if !["CLAUDE", "DEFAULT"]
            .iter()
            .chain(&sizes)
            .any(|own| model.to_uppercase().contains(own))
        {
            let unset = sizes.map(|size| format!("ANTHROPIC_DEFAULT_{size}_MODEL"));
            unset
                .iter()
                .filter(|name| launch.inherited.get(name).is_none())
                .for_each(|name| env[name] = json!(model));
        }
    }
    if let Some(tokens) = to.known.window {
        env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = tokens.to_string().into();
        // Claude Code keeps thousands of tokens in reserve, so in a small window it would refuse
        // even a greeting by itself. With this, the server decides what fits.
        if Harness::ClaudeCode.is_cramped_by(tokens) {
            env["CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"] = USUAL_CONTEXT.to_string().into();
        }
    }
    if let Some((_, output)) = to.limits() {
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = output.to_string().into();
    }
    let own = match launch.take(&["--settings"]) {
        Some(json) if json.trim_start().starts_with('{') => object(&json, "--settings")?,
        Some(path) => object_in(Path::new(&path))?,
        None => json!({}),
    };
    let settings = launch.file(
        "settings.json",
        &merged(own, json!({"env": env})).to_string(),
    )?;
    launch.option("--settings", settings);
    launch.set("ANTHROPIC_BASE_URL", to.origin);
    Ok(())
}

/// A provider of its own, since the built-in one tries a WebSocket first.
fn codex(launch: &mut Launch, to: &Connection<'_>) {
    launch.set(KEY_VARIABLE, to.key(launch, Api::Responses));
    let provider = format!(
        r#"{{name="{PROVIDER}",base_url="{}",env_key="{KEY_VARIABLE}"}}"#,
        to.base_url()
    );
    launch.option("-c", format!("model_providers.{PROVIDER}={provider}"));
    launch.option("-c", format!("model_provider={PROVIDER}"));
    if let Some(tokens) = to.known.window {
        launch.option("-c", format!("model_context_window={tokens}"));
    }
    if let Some(model) = &to.model {
        launch.option("-m", model);
    }
}

fn opencode(launch: &mut Launch, to: &Connection<'_>) -> anyhow::Result<()> {
    const VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
    let package = match to.api() {
        Api::Chat | Api::Ollama => "@ai-sdk/openai-compatible",
        Api::Responses => "@ai-sdk/openai",
        Api::Messages => "@ai-sdk/anthropic",
    };
    let mut model = json!({
        "attachment": to.inputs().contains(&"image"),
        "modalities": {"input": to.inputs(), "output": ["text"]},
        "reasoning": to.may_reason(),
    });
    if let Some((context, output)) = to.limits() {
        model["limit"] = json!({"context": context, "output": output});
    }
    let provider = json!({
        "npm": package,
        "options": {"baseURL": to.base_url(), "apiKey": to.key(launch, to.api())},
        "models": {to.model(): model},
    });
    let model = format!("{PROVIDER}/{}", to.model());
    let ours = json!({
        "provider": {PROVIDER: provider},
        "model": model,
        "small_model": model,
        "agent": {"build": {"model": model}, "plan": {"model": model}},
    });
    let own = object(launch.inherited.get(VARIABLE).unwrap_or("{}"), VARIABLE)?;
    launch.set(VARIABLE, merged(own, ours).to_string());
    Ok(())
}

/// A `modelProviders` entry of the user's beats the variables, and only the system's settings beat
/// that. Those may hold an administrator's policy, which is carried over.
fn qwen_code(launch: &mut Launch, to: &Connection<'_>) -> anyhow::Result<()> {
    const SETTINGS: &str = "QWEN_CODE_SYSTEM_SETTINGS_PATH";
    const DEFAULTS: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";
    let system = PathBuf::from(launch.inherited.get(SETTINGS).unwrap_or(
        match std::env::consts::OS {
            "macos" => "/Library/Application Support/QwenCode/settings.json",
            "windows" => r"C:\ProgramData\qwen-code\settings.json",
            _ => "/etc/qwen-code/settings.json",
        },
    ));
    let mut entry = json!({"id": to.model(), "baseUrl": to.base_url(), "envKey": "OPENAI_API_KEY"});
    entry["generationConfig"] = json!({"modalities": {"image": to.inputs().contains(&"image")}});
    if let Some(tokens) = to.known.window {
        entry["generationConfig"]["contextWindowSize"] = tokens.into();
    }
    let policy = if system.exists() {
        object_in(&system)?
    } else {
        json!({})
    };
    let settings = merged(policy, json!({"modelProviders": {"openai": [entry]}}));
    launch.set(
        SETTINGS,
        launch.file("settings.json", &settings.to_string())?,
    );
    if launch.inherited.get(DEFAULTS).is_none() {
        launch.set(DEFAULTS, system.with_file_name("system-defaults.json"));
    }
    launch.set("OPENAI_BASE_URL", to.base_url());
    launch.set("OPENAI_API_KEY", to.key(launch, Api::Chat));
    launch.set("OPENAI_MODEL", to.model());
    launch.take(&["--auth-type", "--openai-base-url"]);
    launch.option("--auth-type", "openai");
    launch.option("--model", to.model());
    Ok(())
}

/// An extension, since a directory of our own would hide the user's settings and history.
fn pi(launch: &mut Launch, to: &Connection<'_>) -> anyhow::Result<()> {
    let (api, base_url) = match to.api() {
        Api::Chat | Api::Ollama => ("openai-completions", to.base_url()),
        Api::Responses => ("openai-responses", to.base_url()),
        Api::Messages => ("anthropic-messages", to.origin.to_owned()),
    };
    let (context, output) = to.limits().unwrap_or((USUAL_CONTEXT, USUAL_OUTPUT));
    // pi would send a model that reasons an effort and the role `developer`, which many servers
    // refuse.
    let sends_effort =
        to.known.reasons == Some(true) || launch.options.iter().any(|arg| arg == "--thinking");
    let model = json!({
        "id": to.model(),
        "name": to.model(),
        "reasoning": to.may_reason(),
        "compat": {"supportsDeveloperRole": false, "supportsReasoningEffort": sends_effort},
        "input": to.inputs(),
        "contextWindow": context,
        "maxTokens": output,
        "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
    });
    let provider = json!({"baseUrl": base_url, "api": api, "apiKey": to.key(launch, to.api()), "models": [model]});
    let extension =
        format!("export default (pi) => pi.registerProvider(\"{PROVIDER}\", {provider});\n");
    launch.take(&["--provider"]);
    launch.option("-e", launch.file("corrigo.js", &extension)?);
    launch.option("--model", format!("{PROVIDER}/{}", to.model()));
    Ok(())
}

fn usual_variables(launch: &mut Launch, to: &Connection<'_>) {
    launch.set("OPENAI_BASE_URL", to.base_url());
    launch.set("OPENAI_API_BASE", to.base_url());
    launch.set("OPENAI_API_KEY", to.key(launch, Api::Chat));
    launch.set("ANTHROPIC_BASE_URL", to.origin);
    for name in [
        "ANTHROPIC_API_BASE",
        "OLLAMA_HOST",
        "OLLAMA_API_BASE",
        "OLLAMA_BASE_URL",
    ] {
        launch.set(name, to.origin);
    }
    if let Some(token) = to.token {
        launch.set("OLLAMA_API_KEY", token.expose());
    }
    if to.token.is_some() || launch.inherited.get("ANTHROPIC_AUTH_TOKEN").is_none() {
        launch.set("ANTHROPIC_API_KEY", to.key(launch, Api::Messages));
    }
    if let Some(model) = &to.model {
        launch.set("OPENAI_MODEL", model);
        launch.set("ANTHROPIC_MODEL", model);
    }
}

/// An HTTP proxy elsewhere could not reach this machine's loopback.
fn bypass_http_proxy(launch: &mut Launch) {
    let either = |name| launch.inherited.get_either_case(name);
    let exempt = either("NO_PROXY");
    if ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
        .into_iter()
        .any(|name| either(name).is_some())
        && exempt != Some("*")
    {
        let exempt = exempt.map_or("127.0.0.1".to_owned(), |hosts| format!("{hosts},127.0.0.1"));
        launch.set("NO_PROXY", &exempt);
        launch.set("no_proxy", &exempt);
    }
}

fn object_in(path: &Path) -> anyhow::Result<Value> {
    let name = path.display().to_string();
    object(
        &std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?,
        &name,
    )
}

/// Harnesses allow comments and trailing commas in their settings.
fn object(text: &str, source: &str) -> anyhow::Result<Value> {
    let strict = crate::library::repair_json(text)
        .ok()
        .and_then(|mended| serde_json::from_str(&mended.text).ok());
    let value: Value = strict.unwrap_or_default();
    ensure!(value.is_object(), "{source} is not a JSON object");
    Ok(value)
}

/// `base` with all of `over` in it.
fn merged(base: Value, over: Value) -> Value {
    match (base, over) {
        (Value::Object(mut base), Value::Object(over)) => {
            for (key, value) in over {
                let slot = base.entry(key).or_insert(Value::Null);
                *slot = merged(slot.take(), value);
            }
            Value::Object(base)
        }
        (_, over) => over,
    }
}
