//! Ending processes, and saying how one ended.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;

/// SIGKILL may not free a process that is stuck in a driver.
pub const KILL_TIME: Duration = Duration::from_secs(10);

/// `exited with status 3`, `was killed by SIGSEGV`.
pub fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(number) => format!(
            "was killed by {}",
            Signal::try_from(number).map_or(format!("signal {number}"), |it| it.to_string())
        ),
        None => format!("exited with status {}", status.code().unwrap_or(-1)),
    }
}

struct Process {
    id: Pid,
    name: String,
    dead: bool,
    parent: Pid,
    session: Pid,
}

fn all() -> impl Iterator<Item = Process> {
    let read = |entry: std::fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = String::from_utf8_lossy(&std::fs::read(entry.path().join("stat")).ok()?).into_owned();
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.splitn(5, ' ').collect();
        let pid_at = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
        Some(Process {
            id,
            name: name.into(),
            dead: fields[0] == "Z",
            parent: pid_at(1)?,
            session: pid_at(3)?,
        })
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read)
}

/// Kills and reaps every descendant of this process, which must be a subreaper: each orphan then
/// becomes its child, however it detached itself. Returns the names of those that were alive.
pub fn end_descendants() -> Vec<String> {
    let (me, start, mut ended) = (Pid::this(), Instant::now(), std::collections::BTreeMap::new());
    while start.elapsed() < KILL_TIME {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(_) => break,
            Ok(WaitStatus::StillAlive) => {
                for child in all().filter(|process| process.parent == me) {
                    let _ = kill(child.id, Signal::SIGKILL);
                    ended.extend((!child.dead).then_some((child.id, child.name)));
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(_) => {}
        }
    }
    ended.into_values().collect()
}

/// Reaps the orphans that have ended, as init would: a case may be waiting for one to be gone.
pub fn reap_orphans(except: Pid) {
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    while let Some(orphan) =
        waitid(Id::All, peek).ok().and_then(|status| status.pid()).filter(|id| *id != except)
    {
        let _ = waitpid(orphan, None);
    }
}

/// Kills what is left of a worker's session, in case the worker died before it could.
pub fn end_session(leader: Pid) {
    for process in all().filter(|process| process.session == leader) {
        let _ = kill(process.id, Signal::SIGKILL);
    }
}
