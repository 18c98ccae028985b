//! The product, through its real binary. One program, so that it is linked once.
#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod access;
mod agents;
mod approvals;
mod background;
mod commands;
mod connect;
mod deployment;
mod device_flow;
mod durability;
mod editors;
mod filesystem;
mod git;
mod history;
mod hub;
mod hub_editors;
mod hub_store_contract;
mod journal_contract;
mod keeper;
mod login;
mod notices;
mod questions;
mod recovery;
mod rules;
mod run;
mod sandbox;
mod search;
mod sessions;
mod starting;
mod steering;
mod storage;
mod tasks;
mod usage;
mod workspace;
mod workspaces;
