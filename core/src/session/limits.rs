use std::time::Duration;

/// What an operator may tune. `None` is no limit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionLimits {
    /// Sessions that the agent holds at once. Parked ones do not count.
    pub max_sessions: Option<usize>,
    /// Running and queued prompts of one session.
    pub max_pending_prompts: Option<usize>,
    /// Events kept in memory for subscribers that lag. Older ones are read from the journal.
    pub cached_events: u64,
    /// The finished turns in a snapshot.
    pub snapshot_bytes: usize,
    pub permission_timeout: Option<Duration>,
    /// From the acceptance of a prompt to its end.
    pub prompt_deadline: Option<Duration>,
    /// For every request to the agent but a prompt and a reload.
    pub agent_timeout: Duration,
    /// Closes a session that has had no stream, turn or heartbeat for this long.
    pub idle_timeout: Option<Duration>,
    /// Ends an agent's process that has held no session for this long.
    pub agent_idle_timeout: Option<Duration>,
}

impl SessionLimits {
    /// Agents replay a whole conversation before they answer a load.
    pub const RESTORE_TIMEOUT: Duration = Duration::from_secs(60);
}

impl Default for SessionLimits {
    fn default() -> Self {
        Self {
            max_sessions: Some(32),
            max_pending_prompts: Some(5),
            cached_events: 8000,
            snapshot_bytes: 4 << 20,
            permission_timeout: None,
            prompt_deadline: None,
            agent_timeout: Duration::from_secs(60),
            idle_timeout: Some(Duration::from_secs(30 * 60)),
            agent_idle_timeout: None,
        }
    }
}
