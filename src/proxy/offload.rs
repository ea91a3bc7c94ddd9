//! Work that is too long for the thread that streams share. One slow step there would delay the
//! tokens of every other stream.

use tokio::sync::Semaphore;

/// Each piece of heavy work has a thread's stack, and copies that `max_memory` does not count.
static AT_ONCE: Semaphore = Semaphore::const_new(16);

/// Runs `work` here, or, if it `is_heavy`, where it holds up no other stream.
pub async fn offload<T: Send + 'static>(
    is_heavy: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if !is_heavy {
        return work();
    }
    // Boxed, or every open stream would carry the state of this wait.
    let permit = Box::pin(AT_ONCE.acquire()).await;
    let yield_then_work = move || {
        let _until_done = permit;
        // A thread that wakes may take the core of one that has tokens to pass on, and keep it for
        // milliseconds.
        std::thread::yield_now();
        work()
    };
    match tokio::task::spawn_blocking(yield_then_work)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_stopping)) => std::future::pending().await,
    }
}

/// Lets streams go before the work of this thread. Only Linux has a priority for each thread. The
/// idle class would go further, but beside busy programs such a thread crawls for seconds, and it
/// may hold a lock that the streams need.
pub(super) fn lower_priority() {
    #[cfg(target_os = "linux")]
    let _keeps_its_priority = rustix::process::nice(10);
}
