//! Hubs, their databases, and daemons that join them.

use serde_json::{Value, json};

use crate::{Daemon, Setup, until};

/// The URL of an empty database in the cluster that `.ci/with-postgres` has started.
pub async fn new_database() -> String {
    let cluster = std::env::var("ACPD_TEST_DATABASE_URL").expect("this test runs under .ci/with-postgres");
    let (client, connection) = tokio_postgres::connect(&cluster, tokio_postgres::NoTls).await.expect("the cluster");
    tokio::spawn(connection);
    let name = format!("hub_{}", fastrand::u64(..));
    client.batch_execute(&format!("CREATE DATABASE {name}")).await.expect("a new database");
    format!("{}/{name}", cluster.rsplit_once('/').expect("it names a database").0)
}

impl Daemon {
    /// Starts a daemon that joins this hub, and gives the hub's id for its workspace too.
    pub async fn join(&self, name: &str, setup: Setup) -> (Daemon, String) {
        let key = self.post("/join-keys", json!({ "name": name })).await.text_at("key");
        let host = setup.flags(["--hub", &self.url, "--host-name", name]).env("ACPD_HUB_KEY", &key).start().await;
        (host, self.workspace_of(name, true).await)
    }

    /// Waits until that host is online or offline on this hub, and gives the id of its workspace.
    pub async fn workspace_of(&self, host: &str, online: bool) -> String {
        let find = async || {
            let workspaces = self.get("/capabilities").await.body["workspaces"].take();
            let is_it = |workspace: &&Value| workspace["host"] == host && workspace["online"] == online;
            Some(workspaces.as_array()?.iter().find(is_it)?["id"].as_str()?.to_owned())
        };
        until("a host's workspace", find).await
    }
}
