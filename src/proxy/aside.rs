//! Work that is too long for the thread that streams share. Only on Linux has each thread a priority of its own.

use tokio::runtime::Handle;

/// With this many tasks, a thread nearly always has some stream's token to pass on.
const CROWD: usize = 100;

/// Runs `work` here, or, if it `is_heavy`, where it holds up no other stream.
pub async fn aside<T: Send + 'static>(is_heavy: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if !is_heavy {
        return work();
    }
    let is_crowded = Handle::current().metrics().num_alive_tasks() >= CROWD;
    let politely = move || {
        if is_crowded {
            take_spare_time();
        }
        // A thread that wakes may take the core of one that has tokens to pass on, and keep it for milliseconds.
        std::thread::yield_now();
        work()
    };
    match tokio::task::spawn_blocking(politely).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_runtime_is_stopping)) => std::future::pending().await,
    }
}

/// Lets streams go before the work of this thread.
pub(super) fn give_way() {
    #[cfg(target_os = "linux")]
    let _keeps_its_priority = rustix::process::nice(10);
}

/// Makes the kernel count this thread's core as free, until the thread ends ten seconds after its last work. Beside
/// busy programs such a thread crawls, so a proxy with few streams, as on a laptop that compiles, never asks for it.
fn take_spare_time() {
    #[cfg(target_os = "linux")]
    {
        use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};
        let (thread, idle) = (thread_priority::thread_native_id(), NormalThreadSchedulePolicy::Idle);
        let _keeps_its_class = thread_priority::set_thread_priority_and_policy(
            thread,
            ThreadPriority::Min,
            ThreadSchedulePolicy::Normal(idle),
        );
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use thread_priority::{NormalThreadSchedulePolicy, ThreadSchedulePolicy, thread_schedule_policy};

    use super::*;

    #[tokio::test]
    async fn only_heavy_work_beside_a_crowd_takes_spare_time() {
        let is_idle =
            || thread_schedule_policy().unwrap() == ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
        assert!(!aside(true, is_idle).await);
        (0..CROWD).for_each(|_| drop(tokio::spawn(std::future::pending::<()>())));
        assert!(aside(true, is_idle).await);
        assert!(!aside(false, is_idle).await);
    }
}
