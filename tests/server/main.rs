//! Tests that need sockets, SQLite or the binary.
#![cfg(feature = "server")]
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "helpers of tests fail as tests do"
)]

mod chunk_oracle;
mod commands;
mod config;
mod failures;
mod gateway;
mod journal;
mod manual;
mod monitoring;
mod proxy;
#[allow(
    missing_docs,
    reason = "it is public only so that no part of it counts as unused"
)]
pub mod support;
mod upstream;
