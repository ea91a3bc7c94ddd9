//! The harnesses that `run` knows, and what it can tell from a command before it starts it.

use std::ffi::OsStr;
use std::path::Path;

use super::connect::PROVIDER;
use super::launch::Launch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    ClaudeCode,
    Codex,
    OpenCode,
    QwenCode,
    Pi,
    Other,
}

/// Arguments with which a harness goes to another server, whatever `run` has set.
const OVERRIDING_OPTIONS: [(Harness, &str); 4] = [
    (Harness::Codex, "--oss"),
    (Harness::Codex, "--remote"),
    (Harness::OpenCode, "attach"),
    (Harness::OpenCode, "--attach"),
];
/// Agents that speak another API, or only to their maker's service.
const UNPOINTABLE: [&str; 5] = ["gemini", "cursor-agent", "amp", "auggie", "kiro-cli"];
/// Commands that start another, which then gets none of the arguments that `run` adds.
const WRAPPERS: [&str; 12] = [
    "sh", "bash", "zsh", "env", "sudo", "nohup", "timeout", "npm", "pnpm", "yarn", "docker", "ssh",
];

impl Harness {
    /// Goes by the program's name, or by the package's under `npx` and its like.
    pub fn of(launch: &Launch) -> Self {
        let mut name = name_of(&launch.program);
        if ["npx", "pnpx", "bunx"].contains(&name.as_str()) {
            let package = launch
                .options
                .iter()
                .find(|arg| !arg.as_encoded_bytes().starts_with(b"-"));
            name = package.map(|package| name_of(package)).unwrap_or_default();
        }
        Self::named(&name)
    }

    fn named(name: &str) -> Self {
        match name.split('@').next().unwrap_or_default() {
            "claude" | "claude-code" => Self::ClaudeCode,
            "codex" => Self::Codex,
            "opencode" | "opencode-ai" => Self::OpenCode,
            "qwen" | "qwen-code" => Self::QwenCode,
            "pi" | "pi-coding-agent" => Self::Pi,
            _ => Self::Other,
        }
    }

    /// Why this command may not come to the proxy, if that can be told beforehand.
    pub fn obstacle(self, launch: &Launch) -> Option<String> {
        let program = name_of(&launch.program);
        let words = || {
            launch
                .options
                .iter()
                .filter_map(|arg| arg.to_str()?.split([' ', '=']).next())
        };
        if self != Self::Other {
            let option = words().find(|word| OVERRIDING_OPTIONS.contains(&(self, word)))?;
            return Some(format!(
                "with `{option}`, {program} chooses its own server, and corrigo cannot change that"
            ));
        }
        if UNPOINTABLE.contains(&program.as_str()) {
            return Some(format!(
                "corrigo cannot point {program} at the proxy: it reads no base URL that `run` sets"
            ));
        }
        let inner = words().find(|word| Self::named(&name_of(word.as_ref())) != Self::Other)?;
        WRAPPERS.contains(&program.as_str()).then(|| {
            format!("corrigo cannot point {inner} at the proxy through {program}: write `corrigo run -- {inner}`")
        })
    }

    /// About how many tokens its instructions and tools take, at four bytes a token.
    pub fn first_request_tokens(self) -> u64 {
        match self {
            Self::QwenCode => 19_000,
            Self::ClaudeCode => 12_000,
            Self::Codex => 10_000,
            Self::OpenCode => 9_000,
            Self::Pi => 1_400,
            Self::Other => 0,
        }
    }

    /// Whether its first request half fills `window`, which leaves no room for the work.
    pub fn is_cramped_by(self, window: u64) -> bool {
        window < 2 * self.first_request_tokens()
    }

    /// Takes the model out of the harness's own arguments. [`Self::connect`] puts it back.
    pub fn take_model(self, launch: &mut Launch) -> Option<String> {
        let model = launch.take(match self {
            Self::Codex | Self::OpenCode | Self::QwenCode => &["-m", "--model"],
            Self::ClaudeCode | Self::Pi => &["--model"],
            Self::Other => &[],
        })?;
        Some(
            model
                .strip_prefix(&format!("{PROVIDER}/"))
                .unwrap_or(&model)
                .to_owned(),
        )
    }

    pub fn model_of_environment(self, launch: &Launch) -> Option<String> {
        let variable = match self {
            Self::ClaudeCode => "ANTHROPIC_MODEL",
            Self::QwenCode => "OPENAI_MODEL",
            _ => return None,
        };
        launch.inherited.get(variable).map(str::to_owned)
    }

    /// Whether its base URL is set for one model at a time.
    pub fn needs_model(self) -> bool {
        matches!(self, Self::OpenCode | Self::QwenCode | Self::Pi)
    }
}

/// The name of a program or a package, as in `claude` for `/usr/bin/Claude.exe`.
fn name_of(path: &OsStr) -> String {
    Path::new(path)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}
