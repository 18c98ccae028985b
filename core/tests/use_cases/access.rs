use std::{sync::Arc, time::Duration};

use acpd_core::access::*;
use acpd_ports::*;
use async_trait::async_trait;
use tokio::time::{Instant, advance};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Takes every token, and keeps none.
struct Forgetful;

#[async_trait]
impl TokenStore for Forgetful {
    async fn all(&self) -> Result<Vec<StoredToken>, StorageError> {
        Ok(Vec::new())
    }

    async fn insert(&self, _: StoredToken) -> Result<(), StorageError> {
        Ok(())
    }

    async fn remove(&self, _: &TokenName) -> Result<(), StorageError> {
        Ok(())
    }

    async fn insert_limited(&self, _: StoredToken, _: TokenLimits) -> Result<(), StorageError> {
        Ok(())
    }
}

/// Its clock follows the runtime's paused time.
async fn access(store: impl TokenStore + 'static) -> (Access, Principal) {
    let (mut clock, mut ids, start) = (MockClock::new(), MockIdSource::new(), Instant::now());
    clock.expect_now().returning(move || Timestamp(0).plus(start.elapsed()));
    let mut count = 0;
    ids.expect_secret().returning(move || {
        count += 1;
        [count; 32]
    });
    ids.expect_uuid().return_const("id");
    let access = Access::load(Some("owner"), Arc::new(store), Arc::new(clock), Arc::new(ids)).await.unwrap();
    let owner = access.authenticate(Some(b"owner")).unwrap();
    (access, owner)
}

#[tokio::test(start_paused = true)]
async fn a_code_ends_in_time_and_with_the_token_that_made_it() {
    let (access, owner) = access(Forgetful).await;
    let secret = access.create(NewToken { name: "lead".into(), role: Role::Admin }).await.unwrap();
    let lead = access.authenticate(Some(secret.as_bytes())).unwrap();
    let mut codes = Vec::new();
    for (maker, seconds) in [(&owner, 1), (&lead, 600), (&owner, 600)] {
        codes.push(access.create_code(maker, Role::Watch, Some(seconds)).await.unwrap().code);
    }
    advance(Duration::from_secs(1)).await;
    access.revoke("lead".into()).await.unwrap();
    for (code, holds) in codes.iter().zip([false, false, true]) {
        assert_eq!(access.redeem(code).await.is_ok(), holds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_login_and_its_streams_end_after_30_days() {
    let (access, owner) = access(Forgetful).await;
    let grant = access.redeem(&access.create_code(&owner, Role::Watch, None).await.unwrap().code).await.unwrap();
    let token = access.log_in(&TokenChange::default(), grant).await.unwrap().token;
    let start = Instant::now();
    access.authenticate(Some(token.as_bytes())).unwrap().revoked().await;
    assert_eq!(start.elapsed(), 30 * DAY);
    assert!(access.authenticate(Some(token.as_bytes())).is_none() && access.list().is_empty());
}

#[tokio::test]
async fn a_store_that_knows_no_limits_is_never_given_a_limited_token() {
    let mut store = MockTokenStore::new();
    store.expect_all().returning(|| Ok(Vec::new()));
    let (access, mut limits) = (access(store).await.0, TokenLimits::default());
    limits.workspaces = Some(vec!["one".into()]);
    let token = NewToken { name: "guest".into(), role: Role::Admin };
    assert!(matches!(access.create_with(&TokenChange::default(), token, limits).await, Err(TokenError::Storage(_))));
    assert!(access.list().is_empty());
}
