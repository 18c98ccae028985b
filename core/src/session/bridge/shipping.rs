//! What a hub is told of a session.

use acpd_ports::{ClientId, SessionId};

use super::{AcpSessionBridge, Result};
use crate::session::{Description, SessionError, SessionSummary};

impl AcpSessionBridge {
    /// With its last event, which the description is no older than. `None` if the journal lacks the session.
    pub(crate) async fn describe(&self, id: &SessionId) -> Result<Option<(Description, u64)>> {
        let journal = &self.0.ports.journal;
        let Some(stored) = journal.session(id).await? else { return Ok(None) };
        let details = journal.details(id).await?.unwrap_or_default();
        let summary = match self.status(id).await {
            Err(SessionError::NotFound(_) | SessionError::ShuttingDown) => self.0.labelled(SessionSummary {
                is_live: stored.record.closed_at.is_none(),
                has_active_prompt: !stored.record.open_prompts.is_empty(),
                has_turn_error: stored.record.turn_error.is_some(),
                turn_error: stored.record.turn_error.clone(),
                ..SessionSummary::recorded(id.clone(), &self.workspace_text(), &stored.record, &details)
            }),
            live => live?,
        };
        Ok(Some((
            Description { summary, record: stored.record, turns_begun: details.turns_begun },
            stored.last_event_id,
        )))
    }

    /// Gives the session a new epoch.
    pub(crate) async fn renumber(&self, id: &SessionId) -> Result<()> {
        let epoch = self.0.ports.ids.uuid().into();
        self.record(id, |session| session.renumber(epoch)).await
    }

    /// False also if the session is not live.
    #[doc(hidden)]
    pub async fn has_client(&self, id: &SessionId, client: ClientId) -> bool {
        self.run(id, move |session| Ok(session.has_client(&client))).await == Ok(true)
    }
}
