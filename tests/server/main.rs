//! Tests that need sockets, SQLite or the binary.
#![cfg(feature = "server")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod admin;
mod chunk_oracle;
mod chunks;
mod cli;
mod config;
mod demo;
mod doctor;
mod export;
mod failure_access;
mod failure_clients;
mod failure_providers;
mod failure_shutdown;
mod filter;
mod journal_commands;
mod journal_faults;
mod journal_support;
mod manual;
mod memory;
mod metrics;
mod proxy_headers;
mod proxy_paths;
mod proxy_turns;
mod report;
mod run;
#[allow(missing_docs, reason = "it is public only so that no part of it counts as unused")]
pub mod support;
mod tls_upstreams;
