//! The servers that corrigo can tell apart, and how each is given a larger window.

/// A kind of server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Product {
    Ollama,
    LlamaCpp,
    Vllm,
    Sglang,
    LmStudio,
    #[default]
    Other,
}

impl Product {
    /// The server that writes `owned_by` in its list of models. Ollama writes a model's publisher.
    pub fn of_owner(owned_by: &str) -> Self {
        match owned_by {
            "llamacpp" => Self::LlamaCpp,
            "vllm" => Self::Vllm,
            "sglang" => Self::Sglang,
            "organization_owner" => Self::LmStudio,
            _ => Self::Other,
        }
    }

    /// The server whose [`name`](Self::name) a record has.
    pub fn named(name: &str) -> Self {
        let mut known = [Self::Ollama, Self::LlamaCpp, Self::Vllm].into_iter();
        known
            .find(|product| product.name() == name)
            .unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ollama => "Ollama",
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vLLM",
            Self::Sglang => "SGLang",
            Self::LmStudio => "LM Studio",
            Self::Other => "a model server",
        }
    }

    /// Whether a model's window is chosen anew each time that the server loads it.
    pub fn loads_on_demand(self) -> bool {
        matches!(self, Self::Ollama | Self::LmStudio)
    }

    /// What to do for a window that suits an agent, as a sentence.
    pub fn how_to_widen(self) -> &'static str {
        match self {
            Self::Ollama => {
                "Start Ollama with OLLAMA_CONTEXT_LENGTH=65536, or raise the context length in its app."
            }
            Self::LlamaCpp => {
                "Start llama-server with --ctx-size 65536 for each of its --parallel slots."
            }
            Self::Vllm => "Start vLLM with --max-model-len 65536.",
            Self::Sglang => "Start SGLang with --context-length 65536.",
            Self::LmStudio => "Load the model with `lms load --context-length 65536`.",
            Self::Other => "Give the model a larger window in the server's settings.",
        }
    }
}
