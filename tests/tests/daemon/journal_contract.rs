//! SQLite answers in SQL what the port's own methods work out from the whole list. Both must agree.

use acpd_adapters::SqliteStore;
use acpd_ports::{
    AgentSessionId, Commit, EventBatch, EventJournal, Liveness, SessionId, SessionQuery, SessionRecord, StorageError,
    StoredSession, Timestamp,
};
use serde_json::json;

/// A journal with only the required methods.
struct Plain(SqliteStore);

#[async_trait::async_trait]
impl EventJournal for Plain {
    async fn commit(&self, session: &SessionId, commit: &Commit) -> Result<(), StorageError> {
        self.0.commit(session, commit).await
    }

    async fn read_after(&self, session: &SessionId, after: u64) -> Result<Option<EventBatch>, StorageError> {
        EventJournal::read_after(&self.0, session, after).await
    }

    async fn session(&self, session: &SessionId) -> Result<Option<StoredSession>, StorageError> {
        self.0.session(session).await
    }

    async fn sessions(&self, which: Liveness) -> Result<Vec<(SessionId, SessionRecord)>, StorageError> {
        self.0.sessions(which).await
    }

    async fn delete(&self, session: &SessionId, agent_session: &AgentSessionId) -> Result<(), StorageError> {
        EventJournal::delete(&self.0, session, agent_session).await
    }

    async fn deleted(&self) -> Result<Vec<AgentSessionId>, StorageError> {
        self.0.deleted().await
    }
}

async fn listed(journal: &dyn EventJournal) -> Vec<SessionId> {
    let (mut query, mut ids) = (SessionQuery::first(7), Vec::new());
    loop {
        let page = journal.page(&query).await.unwrap();
        let Some(last) = page.last() else { return ids };
        query.after = Some((last.active_at, last.id.clone()));
        ids.extend(page.into_iter().map(|session| session.id));
    }
}

#[tokio::test]
async fn pages_and_lookups_are_those_of_the_whole_list() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(11));
    let store = SqliteStore::open(&folder.path().join("journal.sqlite")).unwrap();
    let plain = Plain(store.clone());
    for number in 0..100 {
        let mut time = || random.bool().then(|| Timestamp(random.i64(0..20)));
        let record = json!({
            "epoch": "e", "agentSession": format!("a{number}"), "createdAt": Timestamp(5), "updatedAt": time(),
            "closedAt": time(), "firstPrompt": time(), "shared": false, "clients": {}, "openPrompts": [], "openRequests": [],
        });
        let commit = Commit { record: Some(serde_json::from_value(record).unwrap()), ..Commit::default() };
        plain.commit(&format!("s{number}").into(), &commit).await.unwrap();
    }
    plain.delete(&"s1".into(), &"a1".into()).await.unwrap();

    let ids = listed(&store).await;
    assert!(ids.len() > 50 && ids == listed(&plain).await);
    let sorted = |mut ids: Vec<SessionId>| {
        ids.sort();
        ids
    };
    let limit = Timestamp(10);
    assert_eq!(sorted(store.closed_before(limit).await.unwrap()), sorted(plain.closed_before(limit).await.unwrap()));
    let asked = ["a1", "a2", "s3", "other"].map(AgentSessionId::from);
    assert_eq!(store.known_among(&asked).await, plain.known_among(&asked).await);
}
