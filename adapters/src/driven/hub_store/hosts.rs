//! Join keys, hosts and their links. A host is online until its lease runs out, by the database's clock.

use std::time::Duration;

use acpd_ports::{
    HostId, LinkId, RawJson, Timestamp,
    hub::{Arrival, Host, HostStore, JoinKey, Route, Tenure},
};
use async_trait::async_trait;

use super::{
    sql::{Result, Row, sql},
    store::SqlHubStore,
};

/// Of `hosts h`, as [`route_of`] and [`host_of`] take them.
pub(super) const ROUTE_COLUMNS: &str = "h.online_until > {now}, h.link, h.hub_url, h.process";
pub(super) const HOST_COLUMNS: &str =
    "h.id, h.name, h.version, h.role, h.join_key, h.seen_at, h.online_until > {now}, h.link, h.hub_url, h.process";
/// The tables that hold a workspace's history.
pub(super) const HISTORY_TABLES: [&str; 4] = ["requests", "sessions", "events", "audit"];

#[async_trait]
impl HostStore for SqlHubStore {
    async fn join_keys(&self) -> Result<Vec<JoinKey>> {
        let rows = self.database.query(sql!("SELECT name, created_at FROM join_keys ORDER BY name")).await?;
        rows.into_iter()
            .map(|mut row| Ok(JoinKey { name: row.text()?, created_at: Timestamp(row.number()?) }))
            .collect()
    }

    async fn add_join_key(&self, name: &str, hash: &str) -> Result<bool> {
        let insert = sql!("INSERT INTO join_keys VALUES ($1, $2, {now}) ON CONFLICT DO NOTHING", name, hash);
        self.database.transact(vec![insert.guarding()]).await
    }

    async fn remove_join_key(&self, name: &str) -> Result<bool> {
        let statements = vec![
            sql!("DELETE FROM join_keys WHERE name = $1", name).guarding(),
            sql!("UPDATE hosts SET link = '', online_until = 0 WHERE join_key = $1", name),
        ];
        self.database.transact(statements).await
    }

    async fn has_join_key(&self, hash: &str) -> Result<bool> {
        Ok(!self.database.query(sql!("SELECT name FROM join_keys WHERE hash = $1", hash)).await?.is_empty())
    }

    async fn hosts(&self, selector: Option<&str>) -> Result<Vec<Host>> {
        let select = |filter| format!("SELECT {HOST_COLUMNS} FROM hosts h {filter} ORDER BY h.name, h.id");
        let statement = match selector {
            Some(selector) => sql!(select("WHERE h.id = $1 OR h.name = $1"), selector),
            None => sql!(select("")),
        };
        self.database.query(statement).await?.iter_mut().map(host_of).collect()
    }

    async fn begin_link(&self, arrival: &Arrival, replaced: Option<&LinkId>, lease: Duration) -> Result<bool> {
        let Arrival { host, name, version, role, key_hash, route } = arrival;
        let claim = sql!(
            "INSERT INTO hosts SELECT $1, $2, $3, $4, name, hash, $6, $7, $8, {now}, {now} + $9, 0 FROM join_keys WHERE hash = $5
             ON CONFLICT (id) DO UPDATE SET
               name = excluded.name, version = excluded.version, role = excluded.role, join_key = excluded.join_key,
               key_hash = excluded.key_hash, link = excluded.link, hub_url = excluded.hub_url, process = excluded.process,
               seen_at = excluded.seen_at, online_until = excluded.online_until, shipments = 0
             WHERE hosts.online_until <= {now} OR hosts.link = $10",
            host.as_str(),
            name.as_str(),
            version.as_str(),
            RawJson::of(role),
            key_hash.as_str(),
            route.link.as_str(),
            route.hub_url.as_str(),
            route.process.as_str(),
            lease,
            replaced.map_or("", LinkId::as_str),
        );
        self.database.transact(vec![claim.guarding()]).await
    }

    async fn renew_link(&self, Tenure { host, link, shipments }: &Tenure, lease: Duration) -> Result<bool> {
        let renewal = sql!(
            "UPDATE hosts SET seen_at = {now}, online_until = {now} + $3
             WHERE id = $1 AND link = $2 AND shipments >= $4 AND key_hash IN (SELECT hash FROM join_keys)",
            host.as_str(),
            link.as_str(),
            lease,
            *shipments,
        );
        self.database.transact(vec![renewal.guarding()]).await
    }

    async fn end_link(&self, host: &HostId, link: &LinkId) -> Result<()> {
        let end = sql!(
            "UPDATE hosts SET link = '', online_until = 0 WHERE id = $1 AND link = $2",
            host.as_str(),
            link.as_str()
        );
        self.database.transact(vec![end]).await.map(drop)
    }

    async fn remove_host(&self, host: &HostId) -> Result<bool> {
        let host = host.as_str();
        let mut statements = vec![sql!("DELETE FROM hosts WHERE id = $1 AND online_until <= {now}", host).guarding()];
        for table in HISTORY_TABLES {
            statements.push(sql!(
                format!("DELETE FROM {table} WHERE workspace IN (SELECT id FROM workspaces WHERE host = $1)"),
                host
            ));
        }
        statements.push(sql!("DELETE FROM workspaces WHERE host = $1", host));
        self.database.transact(statements).await
    }
}

pub(super) fn host_of(row: &mut Row) -> Result<Host> {
    Ok(Host {
        id: row.text()?,
        name: row.text()?,
        version: row.text()?,
        role: row.json()?,
        join_key: row.text()?,
        last_seen_at: Timestamp(row.number()?),
        route: route_of(row)?,
    })
}

pub(super) fn route_of(row: &mut Row) -> Result<Option<Route>> {
    let is_online = row.flag()?;
    let route = Route { link: row.text()?, hub_url: row.text()?, process: row.text()? };
    Ok(is_online.then_some(route))
}
