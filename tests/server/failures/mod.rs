//! Clients, providers and shutdowns that go wrong.

mod access;
mod clients;
mod providers;
mod shutdown;
