//! Whole turns through the relay: attempts, faults and settings.

mod live;
mod local_servers;
mod never_worse;
mod own_tools;
mod policy;
mod properties;
mod recovery;
mod settings;
mod simulation;
mod unfinished;
