//! Named access tokens.

use acpd_core::access::{NewToken, TokenSummary};
use acpd_ports::TokenName;

use super::*;

pub(super) fn declare(catalog: &mut Catalog) {
    let op = |route, id, summary| Operation::new(route, id, ManageTokens, summary).area(Area::Daemon);
    catalog.add(op("GET /tokens", "listTokens", "The named tokens, without their secrets"), list);
    catalog.add(
        op("POST /tokens", "createToken", "Create a token; its secret is shown only here").answers(&[201]),
        create,
    );
    catalog
        .add(op("DELETE /tokens/{name}", "revokeToken", "Revoke a token and end its streams").answers(&[204]), revoke);
}

#[derive(Serialize, JsonSchema)]
struct Tokens {
    tokens: Vec<TokenSummary>,
}

async fn list(call: Call, _: Nothing, _: Nothing) -> Reply<Tokens> {
    ok(Tokens { tokens: call.app.access.list() })
}

#[derive(Serialize, JsonSchema)]
struct Secret {
    token: String,
}

async fn create(call: Call, _: Nothing, token: NewToken) -> Reply<Secret> {
    created_or_ok(true, Secret { token: call.app.access.create_as(&call.caller, token).await? })
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    name: TokenName,
}

async fn revoke(call: Call, Named { name }: Named, _: Nothing) -> Reply<Nothing> {
    call.app.access.revoke_as(&call.caller, name).await?;
    no_content()
}
