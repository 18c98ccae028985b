//! A hub's store. Its SQL is written once, and runs on an embedded SQLite file or on PostgreSQL.

mod access;
mod changes;
mod embedded;
mod hosts;
mod postgres;
mod reading;
mod sql;
mod store;

pub use store::SqlHubStore;
