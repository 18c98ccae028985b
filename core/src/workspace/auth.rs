//! Signing in by device flow (RFC 8628). The device code, the PKCE verifier and the tokens never leave this file's tasks.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use acpd_ports::{
    Actor, ClientId, DeviceFlowProvider, FileError, FileMode, LastLink, PollAnswer, RawJson, Timestamp, TokenGrant,
    WriteOptions,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    Ctx, Result, WorkspaceError,
    shared::{Workspace, require},
};
use crate::locks::{KeyedLock, lock};

const MAX_PENDING: usize = 4;
/// How long the outcome of a flow can be read.
const KEPT_FOR: Duration = Duration::from_secs(5 * 60);
const SLOW_DOWN_MS: u64 = 5000;
const MAX_INTERVAL_MS: u64 = 60_000;

#[derive(Clone)]
pub struct AuthProvider {
    pub id: String,
    pub pkce: bool,
    /// Absolute.
    pub credentials_path: String,
    pub client: Arc<dyn DeviceFlowProvider>,
}

#[derive(Clone)]
pub struct AuthService(Arc<Flows>);

struct Flows {
    workspace: Arc<Workspace>,
    providers: Vec<Arc<AuthProvider>>,
    flows: Mutex<BTreeMap<String, Flow>>,
    /// Starts for one provider take turns, so that the second joins the first.
    starting: KeyedLock<String>,
}

struct Flow {
    view: DeviceFlow,
    initiator: Actor,
    ended_at: Option<Instant>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceFlow {
    pub device_flow_id: String,
    pub provider_id: String,
    pub status: FlowStatus,
    pub created_at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_polled_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_ms: Option<u64>,
    #[serde(flatten)]
    pub code: Option<UserCode>,
    #[serde(flatten)]
    pub failure: Option<FlowFailure>,
}

/// Shown only to the client that started the flow.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserCode {
    pub user_code: String,
    pub verification_uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification_uri_complete: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initiator_client_id: Option<ClientId>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlowFailure {
    pub error_kind: &'static str,
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FlowStatus {
    Pending,
    Authorized,
    Error,
    Expired,
    Cancelled,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StartedFlow {
    #[serde(flatten)]
    pub flow: DeviceFlow,
    /// Whether the flow was already under way.
    pub attached: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthStatus {
    pub pending_device_flows: Vec<PendingFlow>,
    pub supported_device_flow_providers: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingFlow {
    pub device_flow_id: String,
    pub provider_id: String,
    pub expires_at: i64,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all_fields = "camelCase")]
enum Event<'a> {
    #[serde(rename = "auth_device_flow_started")]
    Started { device_flow_id: &'a str, provider_id: &'a str, expires_at: i64 },
    #[serde(rename = "auth_device_flow_throttled")]
    Throttled { device_flow_id: &'a str, interval_ms: u64 },
    #[serde(rename = "auth_device_flow_authorized")]
    Authorized {
        device_flow_id: &'a str,
        provider_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        expires_at: Option<i64>,
    },
    #[serde(rename = "auth_device_flow_failed")]
    Failed {
        device_flow_id: &'a str,
        #[serde(flatten)]
        failure: &'a FlowFailure,
    },
    #[serde(rename = "auth_device_flow_cancelled")]
    Cancelled { device_flow_id: &'a str },
}

/// The task of one pending flow.
struct Poller {
    flows: Arc<Flows>,
    id: String,
    provider: Arc<AuthProvider>,
    device_code: String,
    verifier: Option<String>,
    initiator: Actor,
}

impl AuthService {
    pub(super) fn new(workspace: Arc<Workspace>, providers: Vec<AuthProvider>) -> Self {
        let providers = providers.into_iter().map(Arc::new).collect();
        Self(Arc::new(Flows { workspace, providers, flows: Mutex::default(), starting: KeyedLock::new() }))
    }

    /// Whether no sign-in is under way, and no outcome of one can still be read.
    pub(crate) fn is_idle(&self) -> bool {
        lock(&self.0.flows).values().all(|flow| flow.ended_at.is_some_and(|ended_at| ended_at.elapsed() > KEPT_FOR))
    }

    pub async fn start(&self, ctx: &Ctx, provider_id: &str) -> Result<StartedFlow> {
        require(!provider_id.is_empty(), "providerId", "the id of a provider")?;
        let provider = self.0.providers.iter().find(|provider| provider.id == provider_id);
        let provider =
            provider.ok_or_else(|| WorkspaceError::UnsupportedProvider { supported: self.provider_ids() })?;
        let _guard = self.0.starting.lock(provider.id.clone()).await;
        let pending = self.status(ctx).pending_device_flows;
        if let Some(flow) = pending.iter().find(|flow| flow.provider_id == provider_id) {
            return Ok(StartedFlow { flow: self.get(ctx, &flow.device_flow_id)?, attached: true });
        }
        if pending.len() >= MAX_PENDING {
            return Err(WorkspaceError::TooManyFlows);
        }
        let workspace = &self.0.workspace;
        let verifier = provider.pkce.then(|| BASE64_URL_SAFE_NO_PAD.encode(workspace.ports.ids.secret()));
        let challenge =
            verifier.as_ref().map(|verifier| BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())));
        let grant = provider.client.authorize(challenge).await?;

        let lifetime = Duration::from_secs_f64(grant.expires_in.unwrap_or(600.0).clamp(30.0, 3600.0));
        let (id, now) = (workspace.ports.ids.uuid(), self.0.now());
        let flow = DeviceFlow {
            device_flow_id: id.clone(),
            provider_id: provider.id.clone(),
            status: FlowStatus::Pending,
            created_at: now.0,
            last_polled_at: None,
            expires_at: Some(now.plus(lifetime).0),
            interval_ms: Some((grant.interval.unwrap_or(5.0).clamp(1.0, 60.0) * 1000.0) as u64),
            code: Some(UserCode {
                user_code: grant.user_code,
                verification_uri: grant.verification_uri,
                verification_uri_complete: grant.verification_uri_complete,
                initiator_client_id: ctx.actor.client.clone(),
            }),
            failure: None,
        };
        self.0.current().insert(id.clone(), Flow { view: flow.clone(), initiator: ctx.actor.clone(), ended_at: None });
        let started = Event::Started { device_flow_id: &id, provider_id, expires_at: now.plus(lifetime).0 };
        workspace.publish(started, &ctx.actor).await;
        let (flows, provider, initiator) = (self.0.clone(), provider.clone(), ctx.actor.clone());
        tokio::spawn(
            Poller { flows, id, provider, device_code: grant.device_code, verifier, initiator }
                .run(Instant::now() + lifetime),
        );
        Ok(StartedFlow { flow, attached: false })
    }

    pub fn get(&self, ctx: &Ctx, id: &str) -> Result<DeviceFlow> {
        let flows = self.0.current();
        let Flow { view, initiator, .. } = flows.get(id).ok_or_else(|| WorkspaceError::FlowNotFound(id.to_owned()))?;
        Ok(DeviceFlow { code: view.code.clone().filter(|_| *initiator == ctx.actor), ..view.clone() })
    }

    /// False if the flow had already ended.
    pub async fn cancel(&self, ctx: &Ctx, id: &str) -> Result<bool> {
        self.get(ctx, id)?;
        let was_pending = self.0.end(id, FlowStatus::Cancelled, None);
        if was_pending {
            self.0.workspace.publish(Event::Cancelled { device_flow_id: id }, &ctx.actor).await;
        }
        Ok(was_pending)
    }

    pub fn status(&self, _: &Ctx) -> AuthStatus {
        let pending = |Flow { view, .. }: &Flow| {
            let (device_flow_id, provider_id) = (view.device_flow_id.clone(), view.provider_id.clone());
            Some(PendingFlow { device_flow_id, provider_id, expires_at: view.expires_at? })
        };
        let pending_device_flows = self.0.current().values().filter_map(pending).collect();
        AuthStatus { pending_device_flows, supported_device_flow_providers: self.provider_ids() }
    }

    fn provider_ids(&self) -> Vec<String> {
        self.0.providers.iter().map(|provider| provider.id.clone()).collect()
    }
}

impl Flows {
    fn now(&self) -> Timestamp {
        self.workspace.gate.ports.clock.now()
    }

    fn current(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Flow>> {
        let mut flows = lock(&self.flows);
        flows.retain(|_, flow| flow.ended_at.is_none_or(|ended_at| ended_at.elapsed() < KEPT_FOR));
        flows
    }

    /// `None` if the flow is no longer pending.
    fn if_pending<T>(&self, id: &str, change: impl FnOnce(&mut Flow) -> T) -> Option<T> {
        self.current().get_mut(id).filter(|flow| flow.ended_at.is_none()).map(change)
    }

    fn end(&self, id: &str, status: FlowStatus, failure: Option<FlowFailure>) -> bool {
        let end = |flow: &mut Flow| {
            flow.view =
                DeviceFlow { status, failure, expires_at: None, interval_ms: None, code: None, ..flow.view.clone() };
            flow.ended_at = Some(Instant::now());
        };
        self.if_pending(id, end).is_some()
    }
}

impl Poller {
    async fn run(self, expiry: Instant) {
        let failure = |error_kind, hint: &str| FlowFailure { error_kind, hint: hint.to_owned() };
        let (status, failure) = match timeout_at(expiry, self.poll()).await {
            Ok(None) => return,
            Ok(Some(Ok(PollAnswer::Granted(grant)))) => match self.save(grant).await {
                Ok(expires_at) => {
                    let authorized =
                        Event::Authorized { device_flow_id: &self.id, provider_id: &self.provider.id, expires_at };
                    return self.finish(FlowStatus::Authorized, None, authorized).await;
                }
                Err(error) => (
                    FlowStatus::Error,
                    failure("persist_failed", &format!("the credentials could not be saved: {error}")),
                ),
            },
            Ok(Some(Ok(PollAnswer::AccessDenied))) => {
                (FlowStatus::Error, failure("access_denied", "the sign-in was refused"))
            }
            Ok(Some(Ok(PollAnswer::ExpiredToken))) => {
                (FlowStatus::Error, failure("expired_token", "the code has expired; start again"))
            }
            Ok(Some(Ok(_))) => {
                (FlowStatus::Error, failure("invalid_grant", "the provider does not accept the code; start again"))
            }
            Ok(Some(Err(error))) => (FlowStatus::Error, failure("upstream_error", &error.0)),
            Err(_) => (FlowStatus::Expired, failure("expired_token", "nobody entered the code in time; start again")),
        };
        self.finish(status, Some(failure.clone()), Event::Failed { device_flow_id: &self.id, failure: &failure }).await;
    }

    /// The provider's last word; `None` if the flow was cancelled first.
    async fn poll(&self) -> Option<std::result::Result<PollAnswer, acpd_ports::UpstreamError>> {
        let Self { flows, id, .. } = self;
        loop {
            sleep(Duration::from_millis(flows.if_pending(id, |flow| flow.view.interval_ms)??)).await;
            flows.if_pending(id, |flow| flow.view.last_polled_at = Some(flows.now().0))?;
            let answer = self.provider.client.poll(&self.device_code, self.verifier.clone()).await;
            let interval_ms = flows.if_pending(id, |flow| flow.view.interval_ms)??;
            match answer {
                Ok(PollAnswer::Pending) => {}
                Ok(PollAnswer::SlowDown) => {
                    let interval_ms = MAX_INTERVAL_MS.min(interval_ms + SLOW_DOWN_MS);
                    flows.if_pending(id, |flow| flow.view.interval_ms = Some(interval_ms))?;
                    flows
                        .workspace
                        .publish(Event::Throttled { device_flow_id: id, interval_ms }, &self.initiator)
                        .await;
                }
                last => return Some(last),
            }
        }
    }

    /// Gives the token's expiry. The file is the user's, not the workspace's, so the gate has no say.
    async fn save(&self, grant: TokenGrant) -> std::result::Result<Option<i64>, FileError> {
        #[derive(Serialize)]
        struct Credentials {
            access_token: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            refresh_token: Option<String>,
            token_type: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            resource_url: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            expiry_date: Option<i64>,
        }
        let TokenGrant { access_token, refresh_token, token_type, resource_url, expires_in } = grant;
        let expiry_date = expires_in
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .map(|span| self.flows.now().plus(span).0);
        let token_type = token_type.unwrap_or_else(|| "Bearer".to_owned());
        let json = RawJson::of(&Credentials { access_token, refresh_token, token_type, resource_url, expiry_date });
        let fs = self.flows.workspace.gate.ports.filesystems.host();
        let path = fs.resolve(&self.provider.credentials_path, LastLink::Follow).await?;
        fs.write(
            &path,
            json.as_str().into(),
            WriteOptions { overwrite: true, make_folders: true, mode: FileMode::Secret },
        )
        .await?;
        Ok(expiry_date)
    }

    async fn finish(&self, status: FlowStatus, failure: Option<FlowFailure>, event: Event<'_>) {
        if self.flows.end(&self.id, status, failure) {
            self.flows.workspace.publish(event, &self.initiator).await;
        }
    }
}
