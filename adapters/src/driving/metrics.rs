//! Figures for Prometheus. No label names a session, so their number is bounded.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use acpd_core::session::Activity;
use acpd_ports::Telemetry;
use hyper::StatusCode;
use prometheus_client::{
    encoding::{EncodeLabelSet, text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub struct Metrics {
    turns: Family<[(&'static str, &'static str); 1], Counter>,
    turn_seconds: Histogram,
    commits: Counter,
    failed_commits: Counter,
    events: Counter,
    agent_starts: Counter,
    agent_restarts: Counter,
    requests: Family<RequestLabels, Counter>,
    /// The longest that the one thread was late in this minute, and in the one before, in microseconds.
    lags: [AtomicU64; 2],
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RequestLabels {
    method: &'static str,
    route: &'static str,
    status: u16,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            turns: Family::default(),
            turn_seconds: Histogram::new(exponential_buckets(0.25, 2.0, 15)),
            commits: Counter::default(),
            failed_commits: Counter::default(),
            events: Counter::default(),
            agent_starts: Counter::default(),
            agent_restarts: Counter::default(),
            requests: Family::default(),
            lags: Default::default(),
        }
    }
}

impl Metrics {
    pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// `route` is a pattern, such as `/session/{sessionId}`.
    pub(crate) fn request_served(&self, method: &'static str, route: &'static str, status: StatusCode) {
        self.requests.get_or_create(&RequestLabels { method, route, status: status.as_u16() }).inc();
    }

    /// Measures how late timers fire, which shows work that holds up the one thread. It never ends.
    pub(crate) async fn watch_lag(&self) {
        const INTERVAL: Duration = Duration::from_millis(250);
        const SAMPLES_A_MINUTE: usize = 240;
        let [this_minute, last_minute] = &self.lags;
        loop {
            for _ in 0..SAMPLES_A_MINUTE {
                let due = tokio::time::Instant::now() + INTERVAL;
                tokio::time::sleep_until(due).await;
                this_minute.fetch_max(due.elapsed().as_micros() as u64, Ordering::Relaxed);
            }
            last_minute.store(this_minute.swap(0, Ordering::Relaxed), Ordering::Relaxed);
        }
    }

    pub(crate) fn render(&self, now: &Activity) -> String {
        let mut registry = Registry::with_prefix("acpd");
        for (name, help, value) in [
            ("sessions", "Live sessions", now.sessions as u64),
            ("active_turns", "Turns that are running", now.active_prompts as u64),
            ("waiting_permissions", "Permission requests that wait for a person", now.pending_permissions as u64),
            ("subscribers", "Open event streams", now.subscriber_lags.len() as u64),
            (
                "subscriber_lag_events",
                "Events that the slowest subscriber has yet to read",
                now.subscriber_lags.iter().copied().max().unwrap_or(0),
            ),
            ("agent_running", "Whether the agent's process runs", now.is_agent_running.into()),
            ("tasks", "The daemon's own tasks", tokio::runtime::Handle::current().metrics().num_alive_tasks() as u64),
            ("resident_memory_bytes", "The daemon's own memory", crate::platform::resident_bytes().unwrap_or(0)),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        let lag = self.lags.iter().map(|lag| lag.load(Ordering::Relaxed)).max().unwrap_or(0) as f64 / 1e6;
        registry.register(
            "loop_lag_seconds",
            "The longest that work waited for the thread, in the last two minutes",
            ConstGauge::new(lag),
        );
        registry.register("turns", "Turns that have ended", self.turns.clone());
        registry.register("turn_duration_seconds", "From the start of a turn to its end", self.turn_seconds.clone());
        registry.register("journal_commits", "Commits to the journal", self.commits.clone());
        registry.register("journal_failures", "Commits that the journal refused", self.failed_commits.clone());
        registry.register("journal_events", "Events in those commits", self.events.clone());
        registry.register("agent_starts", "Starts of the agent", self.agent_starts.clone());
        registry.register("agent_restarts", "Starts of the agent after the first", self.agent_restarts.clone());
        registry.register("http_requests", "Requests that were answered", self.requests.clone());
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("writing to a string cannot fail");
        page
    }
}

impl Telemetry for Metrics {
    fn turn_ended(&self, outcome: &'static str, took: Duration) {
        self.turns.get_or_create(&[("outcome", outcome)]).inc();
        self.turn_seconds.observe(took.as_secs_f64());
    }

    fn journal_committed(&self, events: u64) {
        self.commits.inc();
        self.events.inc_by(events);
    }

    fn journal_failed(&self) {
        self.failed_commits.inc();
    }

    fn agent_started(&self) {
        if self.agent_starts.inc() > 0 {
            self.agent_restarts.inc();
        }
    }
}
