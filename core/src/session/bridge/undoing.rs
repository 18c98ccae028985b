//! What a session's turns have changed, and taking that back.

use acpd_ports::{ChangeErrorKind, ChangeReport, PromptId, RawJson, SessionId};
use serde::Serialize;

use super::{
    AcpSessionBridge, Result,
    subject::{Subject, note},
};
use crate::{
    access::Caller,
    changes::{Restoration, Rewind, RewindPoints, Undo},
    session::{SessionError, machine::Session, roots::require_kept},
};

#[derive(Serialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Event<'a> {
    SessionRewound {
        session_id: &'a SessionId,
        prompt_id: &'a PromptId,
        target_turn_index: u64,
        #[serde(flatten)]
        files: &'a Restoration,
    },
    FilesRestored {
        session_id: &'a SessionId,
        #[serde(flatten)]
        files: &'a Restoration,
    },
}

impl AcpSessionBridge {
    /// Those of its worktree, or else of its listed turns. `only` is a path from the top of the repository.
    pub async fn session_changes(&self, id: &SessionId, only: Option<String>) -> Result<ChangeReport> {
        let subject = self.subject(id).await?;
        let Some(worktree) = &subject.details.worktree else {
            return Ok(self.undo(id, &subject).await?.report(None, only).await?);
        };
        require_kept(worktree)?;
        Ok(self.0.roots.worktrees()?.changes(worktree, only).await?)
    }

    pub async fn turn_changes(&self, id: &SessionId, prompt: &PromptId, only: Option<String>) -> Result<ChangeReport> {
        let subject = self.subject(id).await?;
        let undo = self.undo(id, &subject).await?;
        if !undo.has_turn(prompt) {
            return Err(SessionError::PromptNotFound(prompt.clone()));
        }
        Ok(undo.report(Some(prompt), only).await?)
    }

    pub async fn rewind_points(&self, id: &SessionId) -> Result<RewindPoints> {
        let subject = self.subject(id).await?;
        let turn_count = self.turn_count(id, &subject).await?;
        match &self.0.roots.checkpoints {
            Some(store) => Ok(Undo::of(&**store, id, &subject.root).await?.points(turn_count).await?),
            None => Ok(RewindPoints { turn_count, ..RewindPoints::default() }),
        }
    }

    /// Puts back the files that this turn and the later ones have changed. `force` also replaces others' changes to them.
    pub async fn rewind(&self, caller: &Caller, id: &SessionId, prompt: &PromptId, force: bool) -> Result<Rewind> {
        let (subject, mut exclusive) = self.admit_change(caller, id).await?;
        self.0.roots.require_present(&subject.details)?;
        self.require_idle(&mut exclusive, &subject.root).await?;
        let undo = self.undo(id, &subject).await?;
        undo.turns_from(prompt)?;
        // A turn may have ended since the first look.
        let turn_count = self.turn_count(id, &self.subject(id).await?).await?;
        let rewind = self.audited(caller, id, "rewind", undo.rewind(prompt, turn_count, force)).await?;

        let Rewind { rewound, target_turn_index, files, .. } = &rewind;
        if *rewound {
            let event = Event::SessionRewound {
                session_id: id,
                prompt_id: prompt,
                target_turn_index: *target_turn_index,
                files,
            };
            let news = format!(
                "The user has undone turn {} and all later ones. These files are as they were before it:",
                target_turn_index + 1
            );
            self.tell(caller, id, event, note(&news, &files.files_changed)).await?;
        } else {
            self.tell_of_files(
                caller,
                id,
                files,
                "The user has undone a part of your recent changes. These files are as they were before:",
            )
            .await?;
        }
        Ok(rewind)
    }

    /// Takes back the latest rewind. It is done once no file is left.
    pub async fn redo(&self, caller: &Caller, id: &SessionId) -> Result<Restoration> {
        let (subject, mut exclusive) = self.admit_change(caller, id).await?;
        self.0.roots.require_present(&subject.details)?;
        self.require_idle(&mut exclusive, &subject.root).await?;
        let undo = self.undo(id, &subject).await?;
        undo.last_rewind()?;
        let files = self.audited(caller, id, "redo", undo.redo()).await?;
        self.tell_of_files(
            caller,
            id,
            &files,
            "The user has taken back the last undo. These files are as they were before that undo:",
        )
        .await?;
        Ok(files)
    }

    /// Counts the turns of a session that was stored without their number, before it gets another.
    pub(super) async fn learn_turn_count(&self, id: &SessionId) -> Result<()> {
        let if_unknown =
            |session: &mut Session| Ok(session.details().turns_begun.is_none().then(|| session.last_event_id()));
        if self.0.roots.checkpoints.is_none() {
            return Ok(());
        }
        let Some(last) = self.run(id, if_unknown).await? else { return Ok(()) };
        let count = self.history(id, last).count_turns(last).await?;
        let learn = move |session: &mut Session| {
            session.learn_turn_count(count);
            Ok(())
        };
        self.run(id, learn).await
    }

    async fn turn_count(&self, id: &SessionId, subject: &Subject) -> Result<u64> {
        match subject.details.turns_begun {
            Some(count) => Ok(count),
            None => Ok(self.history(id, subject.last_event_id).count_turns(subject.last_event_id).await?),
        }
    }

    /// What is stored can be used even if the repository is gone.
    async fn undo<'a>(&'a self, id: &'a SessionId, subject: &'a Subject) -> Result<Undo<'a>> {
        let unavailable =
            |cause| ChangeErrorKind::NoCheckpoints.because(format!("there are no checkpoints, as {cause}"));
        let store = self.0.roots.checkpoints.as_deref().ok_or_else(|| unavailable("they are turned off"))?;
        let undo = Undo::of(store, id, &subject.root).await?;
        if undo.is_empty() && !store.applies_to(&subject.root) {
            return Err(unavailable("the folder is in no git repository").into());
        }
        Ok(undo)
    }

    async fn tell_of_files(&self, caller: &Caller, id: &SessionId, files: &Restoration, news: &str) -> Result<()> {
        let note = (!files.files_changed.is_empty()).then(|| note(news, &files.files_changed));
        self.tell(caller, id, Event::FilesRestored { session_id: id, files }, note).await
    }

    /// Clients get the event now, and the agent gets the note with its next prompt.
    async fn tell(
        &self,
        caller: &Caller,
        id: &SessionId,
        event: Event<'_>,
        note: impl Into<Option<String>>,
    ) -> Result<()> {
        let (event, by, note) = (RawJson::of(&event), caller.actor().clone(), note.into());
        let tell = move |session: &mut Session| {
            session.publish(&event, &by);
            if let Some(note) = note {
                session.add_note(note);
            }
        };
        self.record(id, tell).await
    }
}
