//! Named access tokens, and signing in with a code.

use acpd_core::access::{ListedToken, Login, LoginCode, NewToken, Principal, TokenChange, TokenError};
use acpd_ports::{Role, TokenLimits, TokenName};

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, summary| Operation::new(route, id, ManageTokens, summary).of_server();
    catalog.add(op("GET /tokens", "listTokens", "The named tokens, without their secrets"), list);
    catalog.add(
        op("POST /tokens", "createToken", "Create a token; its secret is shown only here").answers(&[201]),
        create,
    );
    catalog
        .add(op("DELETE /tokens/{name}", "revokeToken", "Revoke a token and end its streams").answers(&[204]), revoke);
    catalog
        .add(op("POST /login-codes", "createLoginCode", "Create a code for one sign-in").answers(&[201]), create_code);
    catalog.add(Operation::new("POST /login", "logIn", Read, "Exchange a code for a token").of_server(), log_in);
    let leaving = Operation::new("POST /logout", "logOut", Read, "Revoke the caller's token, if it came from a code");
    catalog.add(leaving.of_server().answers(&[204]), log_out);
}

#[derive(Serialize, JsonSchema)]
struct Tokens {
    tokens: Vec<ListedToken>,
}

async fn list(call: DaemonCall, _: Nothing, _: Nothing) -> Reply<Tokens> {
    call.visitor.daemon.access.catch_up().await.map_err(TokenError::from)?;
    ok(Tokens { tokens: call.visitor.daemon.access.list_with_limits() })
}

#[derive(Serialize, JsonSchema)]
struct Secret {
    token: String,
}

#[derive(Deserialize, JsonSchema)]
struct Reach {
    /// Limits the token to these ids or paths. The first is its primary workspace.
    workspaces: Option<Vec<String>>,
}

async fn create(call: DaemonCall, _: Nothing, body: Halves<NewToken, Reach>) -> Reply<Secret> {
    let (token, Reach { workspaces }) = body.parse()?;
    let mut limits = TokenLimits::default();
    if let Some(selectors) = workspaces {
        let ids = limits.workspaces.insert(Vec::new());
        for selector in selectors {
            let id = call.visitor.id_of(&selector).await?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
    }
    let change = change_by(&call, &call.visitor.principal).await;
    created_or_ok(true, Secret { token: call.visitor.daemon.access.create_with(&change, token, limits).await? })
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: TokenName,
}

async fn revoke(call: DaemonCall, Named { name }: Named, _: Nothing) -> Reply<Nothing> {
    call.visitor.daemon.access.revoke_with(&change_by(&call, &call.visitor.principal).await, name).await?;
    no_content()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct NewCode {
    /// `admin` by default.
    role: Option<Role>,
    /// 120 by default.
    #[schemars(range(min = 1, max = 600))]
    ttl_seconds: Option<u64>,
}

async fn create_code(call: DaemonCall, _: Nothing, NewCode { role, ttl_seconds }: NewCode) -> Reply<LoginCode> {
    let (access, maker) = (&call.visitor.daemon.access, &call.visitor.principal);
    created_or_ok(true, access.create_code(maker, role.unwrap_or(Role::Admin), ttl_seconds).await?)
}

#[derive(Deserialize, JsonSchema)]
struct Code {
    code: String,
}

async fn log_in(call: DaemonCall, _: Nothing, Code { code }: Code) -> Reply<Login> {
    let access = &call.visitor.daemon.access;
    let grant = access.redeem(&code).await?;
    ok(access.log_in(&change_by(&call, grant.maker()).await, grant).await?)
}

async fn log_out(call: DaemonCall, _: Nothing, _: Nothing) -> Reply<Nothing> {
    let principal = &call.visitor.principal;
    call.visitor.daemon.access.log_out(&change_by(&call, principal).await, principal).await?;
    no_content()
}

/// It is recorded in the trail of the primary workspace. While that is unavailable, the daemon's own takes it.
async fn change_by(call: &DaemonCall, principal: &Principal) -> TokenChange {
    let primary = call.visitor.daemon.workspaces.view(principal).site(Need::Journal).await;
    TokenChange::new(
        principal.actor(call.client.clone()),
        call.route.clone(),
        primary.ok().map(|site| site.audit_log()),
    )
}
