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

/// Whether an account of a crash names a signal that is sent to stop a process, and not one of its own making.
pub fn was_stopped(account: &str) -> bool {
    ["SIGTERM", "SIGKILL", "SIGINT", "SIGHUP"].iter().any(|signal| account.contains(signal))
}

struct Process {
    id: Pid,
    name: String,
    dead: bool,
    parent: Pid,
    session: Pid,
}

fn read(id: Pid) -> Option<Process> {
    let stat = String::from_utf8_lossy(&std::fs::read(format!("/proc/{id}/stat")).ok()?).into_owned();
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.splitn(19, ' ').collect();
    let pid_at = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
    // A process whose first thread has ended shows as a zombie, although another is stuck.
    let dead = fields[0] == "Z" && fields.get(17) == Some(&"1");
    Some(Process { id, name: name.into(), dead, parent: pid_at(1)?, session: pid_at(3)? })
}

fn all() -> impl Iterator<Item = Process> {
    let id = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw);
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(id).filter_map(read)
}

/// The process, its parent and so on, each with its name.
pub fn lineage(id: Pid) -> Vec<(Pid, String)> {
    std::iter::successors(read(id), |child| read(child.parent)).map(|it| (it.id, it.name)).collect()
}

/// A process that has outlived SIGKILL.
#[derive(Clone, Debug)]
pub struct Survivor {
    pub id: Pid,
    pub name: String,
    session: Pid,
}

impl Survivor {
    pub fn is_alive(&self) -> bool {
        read(self.id).is_some_and(|process| !process.dead && process.session == self.session)
    }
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

/// Whether this process, which must be a subreaper, has a descendant that is alive.
pub fn has_descendants() -> bool {
    all().any(|process| process.parent == Pid::this() && !process.dead)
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

/// Kills what is left of a worker's session, in case the worker died before it could. Returns what
/// is still there at the deadline.
pub async fn end_session(leader: Pid, deadline: Instant) -> Vec<Survivor> {
    let mut pause = Duration::from_millis(1);
    loop {
        let alive = all().filter(|process| process.session == leader && !process.dead);
        let alive: Vec<_> =
            alive.map(|Process { id, name, session, .. }| Survivor { id, name, session }).collect();
        for process in &alive {
            let _ = kill(process.id, Signal::SIGKILL);
        }
        if alive.is_empty() || Instant::now() >= deadline {
            return alive;
        }
        tokio::time::sleep(pause).await;
        pause = (2 * pause).min(KILL_TIME / 20);
    }
}
