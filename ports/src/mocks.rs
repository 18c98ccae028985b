//! The mocks of the ports that have provided methods. They mock the required ones, and the others keep their defaults.

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use mockall::mock;

use crate::*;

mock! {
    pub AgentLauncher {}

    #[async_trait]
    impl AgentLauncher for AgentLauncher {
        async fn launch(&self) -> Result<AgentProcess, AgentError>;
    }
}

mock! {
    pub ChildChannel {}

    #[async_trait]
    impl ChildChannel for ChildChannel {
        fn send(&self, message: ToAgent) -> Result<(), AgentError>;
        fn stderr_tail(&self) -> String;
        async fn terminate(&self, grace: Duration);
    }
}

mock! {
    pub AgentOutput {}

    #[async_trait]
    impl AgentOutput for AgentOutput {
        async fn next(&mut self) -> Result<Vec<FromAgent>, AgentExit>;
    }
}

mock! {
    pub EventJournal {}

    #[async_trait]
    impl EventJournal for EventJournal {
        async fn commit(&self, session: &SessionId, commit: &Commit) -> Result<(), StorageError>;
        async fn read_after(&self, session: &SessionId, after: u64) -> Result<Option<EventBatch>, StorageError>;
        async fn session(&self, session: &SessionId) -> Result<Option<StoredSession>, StorageError>;
        async fn sessions(&self, which: Liveness) -> Result<Vec<(SessionId, SessionRecord)>, StorageError>;
        async fn delete(&self, session: &SessionId, agent_session: &AgentSessionId) -> Result<(), StorageError>;
        async fn deleted(&self) -> Result<Vec<AgentSessionId>, StorageError>;
    }
}

mock! {
    pub AuditLog {}

    #[async_trait]
    impl AuditLog for AuditLog {
        async fn append(&self, record: AuditRecord) -> Result<AuditKey, StorageError>;
        async fn finish(&self, key: AuditKey, outcome: &str) -> Result<(), StorageError>;
        async fn read(&self, view: AuditView, after: u64, limit: usize) -> Result<Vec<AuditEntry>, StorageError>;
    }
}

mock! {
    pub FileSystemFactory {}

    impl FileSystemFactory for FileSystemFactory {
        fn for_request(&self, ctx: &WorkspaceRequestContext) -> Arc<dyn WorkspaceFileSystem>;
        fn host(&self) -> Arc<dyn WorkspaceFileSystem>;
    }
}

mock! {
    pub WorkspaceFileSystem {}

    #[async_trait]
    impl WorkspaceFileSystem for WorkspaceFileSystem {
        fn root(&self) -> &Path;
        async fn resolve(&self, path: &str, last: LastLink) -> Result<WorkspacePath, FileError>;
        async fn stat(&self, path: &WorkspacePath) -> Result<FileStat, FileError>;
        async fn read(&self, path: &WorkspacePath, offset: u64, max: usize) -> Result<FileSlice, FileError>;
        async fn list(&self, path: &WorkspacePath, ignored: Ignored, max: usize) -> Result<Vec<DirEntry>, FileError>;
        async fn glob(&self, folder: &WorkspacePath, pattern: &str, ignored: Ignored, max: usize) -> Result<Vec<String>, FileError>;
        async fn ignore_match(&self, path: &WorkspacePath) -> Option<IgnoreMatch>;
        async fn write(&self, path: &WorkspacePath, bytes: Vec<u8>, options: WriteOptions) -> Result<(), FileError>;
        async fn remove(&self, path: &WorkspacePath) -> Result<(), FileError>;
    }
}

mock! {
    pub GitRepository {}

    #[async_trait]
    impl GitRepository for GitRepository {
        async fn status(&self) -> Result<GitStatus, GitError>;
        async fn changes(&self) -> Result<Vec<ChangedFile>, GitError>;
        async fn hunks(&self, path: &WorkspacePath, old: Option<WorkspacePath>) -> Result<Option<Vec<Hunk>>, GitError>;
    }
}

mock! {
    pub AgentControl {}

    #[async_trait]
    impl AgentControl for AgentControl {
        fn is_running(&self) -> bool;
        async fn query_status(&self, method: &str, limit: Duration) -> Result<Option<RawObject>, AgentError>;
        async fn invoke_command(&self, method: &str, params: RawJson, limit: Duration) -> Result<RawJson, AgentError>;
    }
}

mock! {
    pub TokenStore {}

    #[async_trait]
    impl TokenStore for TokenStore {
        async fn all(&self) -> Result<Vec<StoredToken>, StorageError>;
        async fn insert(&self, token: StoredToken) -> Result<(), StorageError>;
        async fn remove(&self, name: &TokenName) -> Result<(), StorageError>;
    }
}
