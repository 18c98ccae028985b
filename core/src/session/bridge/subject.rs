//! A session whose files are shown or changed. It need not be live, and no agent is started for it.

use std::{path::Path, sync::Arc};

use acpd_ports::{ChangeError, ChangeErrorKind, SessionDetails, SessionId};

use super::{AcpSessionBridge, Result};
use crate::{
    access::{Action, Caller},
    locks::KeyGuard,
    session::{SessionError, machine::Session, mailbox::Mail},
};

/// Of a note to the agent.
const MAX_NAMED_FILES: usize = 50;

pub(super) struct Subject {
    pub details: SessionDetails,
    pub root: Arc<Path>,
    pub name: Option<String>,
    pub last_event_id: u64,
}

/// While it lives, no other change of many files runs, and prompts in the roots that it holds wait.
pub(super) struct Exclusive(Vec<KeyGuard>);

impl AcpSessionBridge {
    /// Where a session's agent works.
    pub(crate) async fn root_of(&self, id: &SessionId) -> Result<Arc<Path>> {
        let subject = self.subject(id).await?;
        self.0.roots.require_present(&subject.details)?;
        Ok(subject.root)
    }

    pub(super) async fn subject(&self, id: &SessionId) -> Result<Subject> {
        let stored = self.stored(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        let details = self.0.ports.journal.details(id).await?.unwrap_or_default();
        let root = self.0.roots.of(&details);
        Ok(Subject { details, root, name: stored.record.display_name, last_event_id: stored.last_event_id })
    }

    /// Checks the caller and the trust, and waits for the changes before this one.
    pub(super) async fn admit_change(&self, caller: &Caller, id: &SessionId) -> Result<(Subject, Exclusive)> {
        caller.may(Action::ChangeWorkspace)?;
        self.0.gate.require_trust().map_err(SessionError::Untrusted)?;
        let exclusive = self.exclusive().await;
        Ok((self.subject(id).await?, exclusive))
    }

    pub(super) async fn exclusive(&self) -> Exclusive {
        Exclusive(vec![self.0.roots.lock_changes().await])
    }

    /// Refuses while a prompt is pending at `root`. One that comes later waits.
    pub(super) async fn require_idle(&self, exclusive: &mut Exclusive, root: &Path) -> Result<()> {
        exclusive.0.push(self.0.roots.block_prompts(root).await);
        let (shared, root) = (self.0.clone(), root.to_owned());
        let is_at_work = move |session: &mut Session| {
            (session.is_busy() && *shared.roots.of(session.details()) == *root).then(|| session.id().clone())
        };
        match self.ask_all(is_at_work).await?.first() {
            Some(id) => Err(ChangeErrorKind::Busy
                .because(format!("the session {id} is at work on these files; wait, or cancel its turn"))
                .into()),
            None => Ok(()),
        }
    }

    /// One entry of the audit trail.
    pub(super) async fn audited<T>(
        &self,
        caller: &Caller,
        id: &SessionId,
        action: &str,
        change: impl Future<Output = std::result::Result<T, ChangeError>>,
    ) -> Result<T> {
        let mut ctx = caller.context.clone();
        ctx.session = Some(id.clone());
        Ok(self.0.gate.audited_as(&ctx, action, change).await??)
    }

    /// Changes a session in the journal. A closed one stays closed.
    pub(super) async fn record(
        &self,
        id: &SessionId,
        change: impl FnOnce(&mut Session) + Send + 'static,
    ) -> Result<()> {
        let _guard = self.0.opening.lock(id.clone()).await;
        let change = move |session: &mut Session| {
            change(session);
            Ok(())
        };
        if let Some(live) = self.find_live(id).await? {
            return live.run(change).await;
        }
        let parked = self.park(id).await?.ok_or_else(|| SessionError::NotFound(id.clone()))?;
        let outcome = parked.run(change).await;
        parked.mailbox.stop(Mail::Discard).await;
        outcome
    }
}

/// `news` is a sentence that ends with a colon.
pub(super) fn note(news: &str, files: &[String]) -> String {
    let named = files.iter().take(MAX_NAMED_FILES).map(|file| format!("\n- {file:?}"));
    let more = files.len().checked_sub(MAX_NAMED_FILES + 1).map(|more| format!("\nand {} more", more + 1));
    let list = if files.is_empty() { " none".to_owned() } else { named.chain(more).collect() };
    format!("[A note from acpd, which hosts this session. {news}{list}]")
}
