//! What agents have reported of their use, over all workspaces in a view.

use std::{cmp::Reverse, collections::BTreeMap};

use acpd_ports::{DailyUsage, SessionId, Timestamp, UsageSum, WorkspaceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Result, slot::Need, view::View};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Grouping {
    #[default]
    Day,
    Session,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UsageReport {
    pub total: UsageSum,
    /// The latest first.
    pub rows: Vec<UsageRow>,
    /// A workspace cannot be read, or some of its history is not counted yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UsageRow {
    /// In UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    #[serde(flatten)]
    pub sum: UsageSum,
    #[serde(skip)]
    latest: Timestamp,
}

impl View {
    /// Of the turns that ended at `since` or later.
    pub async fn usage(&self, by: Grouping, since: Option<Timestamp>) -> Result<UsageReport> {
        let (since, slots) = (since.unwrap_or(Timestamp(i64::MIN)), self.slots());
        let (mut all, mut incomplete) = (Vec::new(), false);
        for slot in &slots {
            if slot.digest().is_some_and(|digest| digest.latest.is_none_or(|latest| latest < since)) {
                continue;
            }
            let open = match self.registry.visit(slot).await {
                Some(open) => Ok(open),
                None => slot.open(Need::Journal).await,
            };
            match async { Ok(open?.bridge.usage_since(since).await?) }.await {
                Ok((days, is_complete)) => {
                    incomplete |= !is_complete;
                    all.push((slot.id.clone(), days));
                }
                Err(error) if slots.len() == 1 => return Err(error),
                Err(_) => incomplete = true,
            }
        }
        Ok(UsageReport { incomplete, ..crate::pool::on_pool(move || report_of(all, by)).await })
    }
}

fn report_of(all: Vec<(WorkspaceId, Vec<DailyUsage>)>, by: Grouping) -> UsageReport {
    let (mut report, mut rows) = (UsageReport::default(), BTreeMap::<_, UsageRow>::new());
    for (workspace, days) in all {
        for DailyUsage { session, latest, sum, .. } in days {
            let (day, session_id) =
                if by == Grouping::Day { (Some(latest.day()), None) } else { (None, Some(session)) };
            let key = (day.clone(), session_id.clone().map(|id| (id, workspace.clone())));
            let row = rows.entry(key).or_insert_with(|| UsageRow { day, session_id, ..UsageRow::default() });
            row.latest = row.latest.max(latest);
            row.sum.add(&sum);
            report.total.add(&sum);
        }
    }
    report.rows = rows.into_values().collect();
    report.rows.sort_by_key(|row| Reverse(row.latest));
    report
}
