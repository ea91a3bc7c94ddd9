//! Connections to providers.

mod chunks;
mod tls;
