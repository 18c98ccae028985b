//! Signing in by device flow.

use acpd_core::workspace::{AuthStatus, DeviceFlow, StartedFlow};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, action, summary| Operation::new(route, id, action, summary).area(Area::Status);
    let starting = op("POST /workspace/auth/device-flow", "startDeviceFlow", SignIn, "Start a sign-in, or join it")
        .answers(&[200, 201]);
    catalog.add(starting.rpc("qwen/workspace/auth/start").sdk("_qwen/workspace/auth/device_flow/start"), start);
    let getting = op("GET /workspace/auth/device-flow/{id}", "getDeviceFlow", WatchSignIn, "The state of a sign-in");
    catalog.add(getting.rpc("qwen/workspace/auth/flow").sdk("_qwen/workspace/auth/device_flow/get"), get);
    let cancelling =
        op("DELETE /workspace/auth/device-flow/{id}", "cancelDeviceFlow", SignIn, "Cancel a sign-in").answers(&[204]);
    catalog.add(cancelling.rpc("qwen/workspace/auth/cancel").sdk("_qwen/workspace/auth/device_flow/cancel"), cancel);
    let listing = op("GET /workspace/auth/status", "authStatus", WatchSignIn, "The providers and the pending sign-ins");
    catalog.add(listing.rpc("qwen/workspace/auth/status").sdk("_qwen/workspace/auth/status"), status);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Provider {
    provider_id: String,
}

async fn start(call: Call, _: Nothing, Provider { provider_id }: Provider) -> Reply<StartedFlow> {
    let started = call.site.workspace.auth.start(call.context(), &provider_id).await?;
    created_or_ok(!started.attached, started)
}

#[derive(Deserialize, JsonSchema)]
struct Flow {
    #[serde(alias = "deviceFlowId")]
    id: String,
}

async fn get(call: Call, Flow { id }: Flow, _: Nothing) -> Reply<DeviceFlow> {
    ok(call.site.workspace.auth.get(call.context(), &id)?)
}

async fn cancel(call: Call, Flow { id }: Flow, _: Nothing) -> Reply<Nothing> {
    call.site.workspace.auth.cancel(call.context(), &id).await?;
    no_content()
}

#[derive(Serialize, JsonSchema)]
struct SignIns {
    /// Always empty.
    providers: Vec<String>,
    #[serde(flatten)]
    status: AuthStatus,
}

async fn status(call: Call, _: Nothing, _: Nothing) -> Reply<Versioned<SignIns>> {
    versioned(&call, SignIns { providers: Vec::new(), status: call.site.workspace.auth.status(call.context()) })
}
