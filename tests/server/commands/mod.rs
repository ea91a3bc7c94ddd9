//! The command line.

mod basics;
mod demo;
mod doctor;
mod repair;
mod run;
