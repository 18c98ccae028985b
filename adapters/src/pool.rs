use std::any::Any;

type Outcome = Box<dyn Any + Send>;

/// Runs work that would hold up the daemon's one thread on another.
pub(crate) async fn on_pool<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    *run(Box::new(|| Box::new(work()))).await.downcast().expect("it is what the work has returned")
}

/// It is not generic, since tokio's task code would else be compiled once for each caller.
async fn run(work: Box<dyn FnOnce() -> Outcome + Send>) -> Outcome {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
