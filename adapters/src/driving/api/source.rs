//! Where a session's history is read: a daemon's journal, or a hub's copy.

use acpd_core::{
    daemon::Site,
    hub::HubView,
    session::{Archive, ItemReader, SessionSummary, Subscriber, Subscription, TranscriptPage, TranscriptRequest},
};
use acpd_ports::SessionId;

use super::failure::Failure;

#[derive(Clone)]
pub(crate) enum Source {
    Here(Site),
    Hub(HubView),
}

impl Source {
    pub(crate) async fn archive(&self, session: &SessionId) -> Result<Archive, Failure> {
        Ok(match self {
            Self::Here(site) => site.bridge.archive(session).await?,
            Self::Hub(view) => view.archive(session).await?,
        })
    }

    pub(crate) async fn subscribe(&self, session: &SessionId, kind: Subscriber) -> Result<Subscription, Failure> {
        Ok(match self {
            Self::Here(site) => site.bridge.subscribe(session, kind).await?,
            Self::Hub(view) => view.subscribe(session, kind).await?,
        })
    }

    pub(super) async fn status(&self, session: &SessionId) -> Result<SessionSummary, Failure> {
        Ok(match self {
            Self::Here(site) => site.bridge.status(session).await?,
            Self::Hub(view) => view.status(session).await?,
        })
    }

    /// With the path of its workspace. A daemon also asks its agent for a session that it lacks.
    pub(super) async fn transcript(
        &self,
        session: &SessionId,
        request: TranscriptRequest,
    ) -> Result<(TranscriptPage, String), Failure> {
        if let Self::Here(site) = self {
            return Ok((site.bridge.transcript(session, request).await?, site.root_text()));
        }
        let archive = self.archive(session).await?;
        let cwd = archive.cwd().to_owned();
        Ok((archive.transcript(request).await?, cwd))
    }

    pub(super) async fn read_conversation(&self, session: &SessionId) -> Result<ItemReader, Failure> {
        Ok(match self {
            Self::Here(site) => site.bridge.read_conversation(session).await?,
            Self::Hub(view) => view.archive(session).await?.read_conversation()?,
        })
    }
}
