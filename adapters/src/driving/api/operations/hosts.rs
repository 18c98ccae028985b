//! A hub's hosts and join keys.

use acpd_core::hub::HostEntry;
use acpd_ports::hub::JoinKey;

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let manage = |route, id, summary| Operation::new(route, id, ManageHosts, summary).of_server();
    catalog.add(Operation::new("GET /hosts", "listHosts", Read, "The daemons that have joined").of_server(), list);
    catalog.add(
        manage("DELETE /hosts/{hostId}", "removeHost", "Forget an offline host and its history").answers(&[204]),
        remove,
    );
    catalog.add(manage("GET /join-keys", "listJoinKeys", "The join keys, without their secrets"), list_keys);
    catalog.add(
        manage("POST /join-keys", "createJoinKey", "Create a key; it is shown only here").answers(&[201]),
        create_key,
    );
    catalog.add(
        manage("DELETE /join-keys/{name}", "revokeJoinKey", "Revoke a key; its hosts go offline").answers(&[204]),
        revoke_key,
    );
}

#[derive(Serialize, JsonSchema)]
struct Hosts {
    hosts: Vec<HostEntry>,
}

async fn list(call: HubCall, _: Nothing, _: Nothing) -> Reply<Hosts> {
    ok(Hosts { hosts: call.view.hosts().await? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OneHost {
    /// Its id, or its name.
    host_id: String,
}

async fn remove(call: HubCall, OneHost { host_id }: OneHost, _: Nothing) -> Reply<Nothing> {
    call.view.remove_host(&host_id).await?;
    no_content()
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct JoinKeys {
    join_keys: Vec<JoinKey>,
}

async fn list_keys(call: HubCall, _: Nothing, _: Nothing) -> Reply<JoinKeys> {
    ok(JoinKeys { join_keys: call.view.join_keys().await? })
}

#[derive(Deserialize, JsonSchema)]
struct KeyName {
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct NewJoinKey {
    key: String,
}

async fn create_key(call: HubCall, _: Nothing, KeyName { name }: KeyName) -> Reply<NewJoinKey> {
    created_or_ok(true, NewJoinKey { key: call.view.create_join_key(name).await? })
}

async fn revoke_key(call: HubCall, KeyName { name }: KeyName, _: Nothing) -> Reply<Nothing> {
    call.view.revoke_join_key(name).await?;
    no_content()
}
