//! Tests of the synchronous core.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
mod api_bridge;
mod api_client;
mod api_corpus;
mod api_keep_alive;
mod api_native;
mod api_providers;
mod api_script;
mod conversation;
mod corpus;
mod loops;

mod coerce_calls;
mod coerce_properties;
mod coerce_schemas;
mod coerce_support;
mod layers;
mod never_worse;
mod relay_properties;
mod relay_recovery;
mod relay_settings;
mod simulation;
mod turns;

mod dialect_properties;
mod dialect_prose;
mod dialect_rows;
mod dialect_support;
#[allow(dead_code, reason = "the benchmarks use the rest")]
mod json_damage;
mod json_format;
mod json_properties;
mod json_repair;
