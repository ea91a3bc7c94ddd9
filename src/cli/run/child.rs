//! Runs the command, and passes signals on to it.

use anyhow::Context;
use tokio::process::{Child, Command};

/// A limit on open files. The proxy raises its own, and a command that inherited that could
/// overflow `select`, or spend seconds closing every possible descriptor.
#[derive(Clone, Copy)]
pub struct FileLimit(#[cfg(unix)] rustix::process::Rlimit);

impl FileLimit {
    pub fn current() -> Self {
        Self(
            #[cfg(unix)]
            rustix::process::getrlimit(rustix::process::Resource::Nofile),
        )
    }

    fn apply(self) {
        #[cfg(unix)]
        let _the_other_stays =
            rustix::process::setrlimit(rustix::process::Resource::Nofile, self.0);
    }
}

/// Runs `command` to its end, and returns the status that a shell would report.
#[cfg(unix)]
pub async fn run(command: Command, file_limit: FileLimit) -> anyhow::Result<u8> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use tokio::signal::unix::signal;

    let listen = |number: Signal| signal(number.as_raw().into());
    let (mut terminate, mut interrupt, mut quit) = (
        listen(Signal::TERM)?,
        listen(Signal::INT)?,
        listen(Signal::QUIT)?,
    );
    let mut child = spawn(command, file_limit)?;
    // Only now, so that under `nohup` the child starts with it ignored.
    let mut hang_up = listen(Signal::HUP)?;
    loop {
        let received = tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1) as u8);
            }
            _ = terminate.recv() => Signal::TERM,
            _ = hang_up.recv() => Signal::HUP,
            _ = interrupt.recv() => Signal::INT,
            _ = quit.recv() => Signal::QUIT,
        };
        // The terminal sends Ctrl-C to the child too, and harnesses take a second one as the order
        // to quit.
        let has_it_already = [Signal::INT, Signal::QUIT].contains(&received) && is_in_foreground();
        if let Some(pid) = child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .filter(|_| !has_it_already)
        {
            let _it_may_have_just_ended = kill_process(pid, received);
        }
    }
}

#[cfg(unix)]
fn is_in_foreground() -> bool {
    let foreground =
        std::fs::File::open("/dev/tty").and_then(|tty| Ok(rustix::termios::tcgetpgrp(tty)?));
    foreground.is_ok_and(|group| group == rustix::process::getpgrp())
}

/// Runs `command` to its end. The console sends Ctrl-C to the child itself, and the proxy must
/// outlast it.
#[cfg(windows)]
pub async fn run(command: Command, file_limit: FileLimit) -> anyhow::Result<u8> {
    let _outlasted = (
        tokio::signal::windows::ctrl_c()?,
        tokio::signal::windows::ctrl_break()?,
    );
    let status = spawn(command, file_limit)?.wait().await?;
    Ok(status
        .code()
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(1))
}

fn spawn(mut command: Command, file_limit: FileLimit) -> anyhow::Result<Child> {
    let _restored = scopeguard::guard(FileLimit::current(), FileLimit::apply);
    file_limit.apply();
    command
        .spawn()
        .with_context(|| format!("cannot start {}", command.as_std().get_program().display()))
}
