//! What the hub's ports guarantee, on each of its stores.

use std::time::Duration;

use acpd_adapters::SqlHubStore;
use acpd_ports::{AuditView, EventBatch, RawJson, Role, SessionQuery, Timestamp, hub::*};
use acpd_tests::new_database;

const LEASE: Duration = Duration::from_secs(600);

macro_rules! on_each_store {
    ($($case:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(&super::SqlHubStore::embedded(&folder.path().join("hub.sqlite")).unwrap()).await;
            }
        )*}
        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $case() {
                super::$case(&super::SqlHubStore::postgres(&super::new_database().await).await.unwrap()).await;
            }
        )*}
    };
}

on_each_store!(
    only_the_present_link_writes,
    events_have_no_gap_and_no_splice,
    pages_are_in_order_and_complete,
    a_trail_is_numbered_in_both_views,
    a_code_works_once,
);

fn arrival(link: &str) -> Arrival {
    let route = Route { link: link.into(), hub_url: "http://hub".into(), process: "p".into() };
    Arrival {
        host: "host".into(),
        name: "laptop".into(),
        version: "1".into(),
        role: Role::Admin,
        key_hash: "hash".into(),
        route,
    }
}

/// A host with the link `one`, and the workspace `w`.
async fn join(store: &dyn HubStore) {
    assert!(store.add_join_key("key", "hash").await.unwrap());
    assert!(store.begin_link(&arrival("one"), None, LEASE).await.unwrap());
    let served = ServedWorkspace { id: "w".into(), own_id: "own".into(), cwd: "/code".into(), entry: RawJson::of(&()) };
    assert!(apply(store, CopyChange::Workspaces(vec![served])).await);
}

async fn apply(store: &dyn HubStore, change: CopyChange) -> bool {
    store.apply(&tenure("one", 0), vec![change]).await.unwrap()
}

fn tenure(link: &str, shipments: u64) -> Tenure {
    Tenure { host: "host".into(), link: link.into(), shipments }
}

fn address(id: &str) -> SessionAddress {
    SessionAddress { workspace: "w".into(), id: id.into() }
}

/// The events after `after` up to `last`, each a line with its epoch and id.
fn session(id: &str, epoch: &str, after: u64, last: u64) -> CopyChange {
    let lines: String = (after + 1..=last).map(|id| format!("{epoch}{id}\n")).collect();
    let row = SessionRow {
        description: RawJson::of("a\0b"),
        digest: "digest".into(),
        active_at: Timestamp(id.len() as i64),
        busyness: Some(Busyness::Waiting),
        source: None,
        open_requests: vec![format!("asked-{id}").into()],
    };
    let events = Some((EventBatch::new(after + 1, last, lines), format!("digest {last}")));
    let change =
        SessionChange { session: address(id), epoch: epoch.into(), after, events, host_head: last, row: Some(row) };
    CopyChange::Session(Box::new(change))
}

async fn only_the_present_link_writes(store: &dyn HubStore) {
    join(store).await;
    let host = "host".into();
    assert!(!store.begin_link(&arrival("two"), None, LEASE).await.unwrap());
    assert!(!store.remove_host(&host).await.unwrap());
    // A link that has stored more than the store knows of has met a restored backup.
    assert!(store.renew_link(&tenure("one", 1), LEASE).await.unwrap());
    assert!(!store.renew_link(&tenure("one", 2), LEASE).await.unwrap());
    assert!(store.begin_link(&arrival("two"), Some(&"one".into()), LEASE).await.unwrap());

    store.end_link(&host, &"one".into()).await.unwrap();
    assert!(!store.renew_link(&tenure("one", 0), LEASE).await.unwrap());
    assert!(!apply(store, session("s", "e", 0, 1)).await);
    assert!(store.sessions_named(&"s".into()).await.unwrap().is_empty());
    assert_eq!(store.hosts(Some("laptop")).await.unwrap()[0].route, Some(arrival("two").route));

    assert!(store.remove_join_key("key").await.unwrap());
    assert!(!store.renew_link(&tenure("two", 0), LEASE).await.unwrap());
    assert!(!store.begin_link(&arrival("three"), None, LEASE).await.unwrap());
    assert!(store.remove_host(&host).await.unwrap());
    assert_eq!(store.workspaces(None).await.unwrap(), []);
}

async fn events_have_no_gap_and_no_splice(store: &dyn HubStore) {
    join(store).await;
    let read = async |epoch: &str, event, reading| {
        let batch = store.events(&address("s"), &epoch.into(), event, reading).await.unwrap()?;
        Some(String::from_utf8_lossy(batch.bytes()).replace('\n', " "))
    };
    assert!(apply(store, session("s", "a", 0, 2)).await && apply(store, session("s", "a", 2, 3)).await);
    for misfit in [session("s", "a", 2, 3), session("s", "a", 4, 5), session("s", "b", 3, 4)] {
        assert!(!apply(store, misfit).await);
    }
    assert_eq!(read("a", 2, Reading::Forward).await.unwrap(), "a1 a2 a3 ");
    assert_eq!(read("a", 3, Reading::Forward).await.unwrap(), "a3 ");
    assert_eq!(read("a", 1, Reading::Backward).await.unwrap(), "a1 a2 ");
    assert_eq!(store.holdings(&"w".into()).await.unwrap().sessions[0].1.event_digest, "digest 3");

    assert!(apply(store, session("s", "b", 0, 1)).await);
    assert_eq!(
        (read("a", 1, Reading::Forward).await, read("b", 1, Reading::Forward).await),
        (None, Some("b1 ".into()))
    );
    assert!(!store.remove_session(&address("s")).await.unwrap());
    assert!(apply(store, CopyChange::Lacking(address("s"))).await);
    assert_eq!(store.progress(&address("s")).await.unwrap().unwrap().route, None);
    assert!(store.remove_session(&address("s")).await.unwrap());
    assert_eq!(read("b", 1, Reading::Forward).await, None);
}

async fn pages_are_in_order_and_complete(store: &dyn HubStore) {
    join(store).await;
    for id in ["a", "B", "cc", "_"] {
        assert!(apply(store, session(id, "e", 0, 1)).await);
    }
    let mut query = CopyQuery {
        page: SessionQuery::first(1),
        after_workspace: "w".into(),
        workspaces: None,
        host: None,
        only: Some(Busyness::Waiting),
    };
    let mut ids = Vec::new();
    while let Some(copy) = store.session_page(&query).await.unwrap().pop() {
        query.page.after = Some((Timestamp(copy.id.as_str().len() as i64), copy.id.clone()));
        ids.push(copy.id.to_string());
    }
    assert_eq!(ids, ["cc", "B", "_", "a"]);
    assert_eq!(store.sessions_asking(&"asked-B".into()).await.unwrap()[0].description, RawJson::of("a\0b"));
    assert!(store.sessions_named(&"a\0".into()).await.unwrap().is_empty());
    assert_eq!(store.loads().await.unwrap(), [("w".into(), 4, 4)]);

    store.end_link(&"host".into(), &"one".into()).await.unwrap();
    query.page.after = None;
    assert!(store.session_page(&query).await.unwrap().is_empty());
}

async fn a_trail_is_numbered_in_both_views(store: &dyn HubStore) {
    join(store).await;
    let entry = |seq, is_change, text: &str| TrailEntry {
        seq,
        is_change,
        is_finished: text != "open",
        digest: text.into(),
        json: RawJson::of(text),
    };
    let trail = |starts_over, entries| CopyChange::Trail { workspace: "w".into(), starts_over, entries };
    let read = async |view| {
        let entries = store.audit(&"w".into(), view, 0, 10).await.unwrap();
        Vec::from_iter(entries.iter().map(|(seq, json)| format!("{seq} {}", json.parse::<&str>().unwrap())))
    };
    assert!(apply(store, trail(false, vec![entry(1, false, "vote"), entry(2, true, "open")])).await);
    assert_eq!(store.holdings(&"w".into()).await.unwrap().trail.unfinished, [2]);
    assert!(!apply(store, trail(false, vec![entry(4, true, "gap")])).await);
    assert!(apply(store, trail(false, vec![entry(2, true, "done"), entry(3, true, "next")])).await);
    assert_eq!(read(AuditView::ChangesAndPermissions).await, ["1 vote", "2 done", "3 next"]);
    assert_eq!(read(AuditView::Changes).await, ["1 done", "2 next"]);
    assert!(apply(store, trail(true, vec![entry(1, true, "anew")])).await);
    assert_eq!(read(AuditView::ChangesAndPermissions).await, ["1 anew"]);
}

async fn a_code_works_once(store: &dyn HubStore) {
    store.put_code("fresh", Role::Watch, LEASE, None).await.unwrap();
    store.put_code("old", Role::Watch, Duration::ZERO, None).await.unwrap();
    store.put_code("orphan", Role::Watch, LEASE, Some(&"revoked".into())).await.unwrap();
    let mut taken = Vec::new();
    for hash in ["fresh", "fresh", "old", "orphan"] {
        taken.push(store.take_code(hash).await.unwrap());
    }
    assert_eq!(taken, [Some(Role::Watch), None, None, None]);
}
