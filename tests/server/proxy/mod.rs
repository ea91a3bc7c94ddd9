//! What passes through the proxy, and how.

mod clients;
mod headers;
mod memory;
mod mends;
mod ollama;
mod paths;
mod policy;
mod turns;
