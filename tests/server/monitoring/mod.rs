//! What an operator sees of a running proxy.

mod admin;
mod export;
mod metrics;
