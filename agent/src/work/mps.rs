//! NVIDIA's Multi-Process Service, through which the shared processes of a device run kernels at the
//! same time. Without it they take turns.
//!
//! A GPU fault in one client breaks the others. The server's log names the process that made it,
//! which is the evidence for voiding what the others did. Killing a client can bring on a fault too,
//! and then the log may name a bystander.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;
use hipfarm_proto::wire::{ServeMps, Stop};
use hipfarm_proto::{Backend, Case, Device, Isolation};
use tempfile::TempDir;

use super::Host;
use super::pool::Hired;
use crate::worker::{MPS_FOLDER_VARIABLE, Worker, keeper};

const CONTROL: &str = "nvidia-cuda-mps-control";
const START_TIME: Duration = Duration::from_secs(10);
const QUIT_TIME: Duration = Duration::from_secs(3);
const IDLE_TIME: Duration = Duration::from_secs(2);
/// After a server could not be started.
const REST: Duration = Duration::from_secs(600);

/// A device's place for a server.
pub struct Slot {
    control: Option<PathBuf>,
    state: tokio::sync::Mutex<State>,
}

enum State {
    Empty,
    /// With when it was last seen to have a client.
    Serving(Arc<Server>, Instant),
    Failed(Instant),
}

pub struct Server {
    /// Taken only to end them.
    parts: Mutex<Option<(Hired, TempDir)>>,
    pub folder: PathBuf,
    log: Mutex<Log>,
    clients: Mutex<HashSet<u32>>,
    /// One was killed before there was any fault.
    has_lost_client: AtomicBool,
}

impl Slot {
    /// `chosen` is the operator's control program, or `none`.
    pub fn new(chosen: Option<&Path>, device: &Device) -> Slot {
        let control = match chosen {
            Some(chosen) => (chosen != "none").then(|| chosen.into()),
            None if device.backend() == Backend::Cuda => {
                std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                    .map(|folder| folder.join(CONTROL))
                    .find(|path| path.is_file())
            }
            None => None,
        };
        Slot { control, state: State::Empty.into() }
    }

    /// Built-in cases need few processes, and are meant to test the plain runtime.
    pub fn would_serve(&self, case: &Case) -> bool {
        self.control.is_some() && case.isolation() == Isolation::Shared && !case.is_built_in()
    }

    /// Lets the server go once its clients have.
    pub async fn empty(&self) {
        let mut state = self.state.lock().await;
        if let State::Serving(..) = *state {
            *state = State::Empty;
        }
    }

    pub fn empty_if_idle(&self) {
        let Ok(mut state) = self.state.try_lock() else { return };
        match &mut *state {
            State::Serving(server, used) if Arc::strong_count(server) > 1 => *used = Instant::now(),
            State::Serving(_, used) if used.elapsed() >= IDLE_TIME => *state = State::Empty,
            _ => {}
        }
    }
}

impl Host {
    /// The device's server, which is started if need be. The caller has a place on the device.
    pub(super) async fn mps_server(&self, device: usize) -> Option<Arc<Server>> {
        let (control, mut state) = (self.mps[device].control.as_ref()?, self.mps[device].state.lock().await);
        let server = match &*state {
            State::Serving(server, _) if server.is_sound() => Ok(server.clone()),
            State::Failed(at) if at.elapsed() < REST => return None,
            _ => self.start_mps(control, device).await.map(Arc::new),
        };
        *state = match &server {
            Ok(server) => State::Serving(server.clone(), Instant::now()),
            Err(error) => {
                tracing::warn!("{} goes without MPS: {error:#}", self.devices.all[device].uuid);
                State::Failed(Instant::now())
            }
        };
        server.ok()
    }

    async fn start_mps(&self, control: &Path, device: usize) -> Result<Server> {
        // The path of a socket may have only 107 bytes, which the scratch folder may use up.
        let folder = tempfile::Builder::new().prefix("hipfarm-mps-").tempdir_in("/tmp")?;
        keeper::offer(&self.place.scratch, folder.path())?;
        self.place.keep_for_cases(folder.path())?;
        let request = ServeMps {
            control: control.to_string_lossy().into(),
            folder: folder.path().to_string_lossy().into(),
        };
        let mut hired = self.pool.spawn(&self.devices, None, &[device], true).await?;
        match hired.worker().ask(Request::ServeMps(request), START_TIME).await.context("it did not start")? {
            Some(Event::Started(_)) => {}
            Some(Event::Error(error)) => {
                bail!("{error}. {}", String::from_utf8_lossy(&hired.worker().printed_since(0)).trim())
            }
            _ => bail!("its worker {}", hired.end().await.describe()),
        }
        let server = Server {
            folder: folder.path().into(),
            parts: Mutex::new(Some((hired, folder))),
            log: Mutex::default(),
            clients: Mutex::default(),
            has_lost_client: AtomicBool::new(false),
        };
        // The control program starts a server only for its first client, and that may yet fail.
        let mut masks = self.devices.narrow_to(&[device]);
        masks.push((MPS_FOLDER_VARIABLE.into(), server.folder.clone().into()));
        let mut client = Worker::spawn(&self.place, &masks, None)?;
        let found = client.run_canary(&self.devices.all[device]).await;
        client.end().await;
        found.context("the canary failed under it").map(|_| server)
    }
}

/// What a server's log has said so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Log {
    bytes_read: u64,
    has_faulted: bool,
    /// The first process to be blamed. Older drivers name none.
    culprit: Option<u32>,
}

impl Log {
    /// Takes in the whole lines of what follows.
    fn read(&mut self, more: &[u8]) {
        let whole = &more[..more.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)];
        self.bytes_read += whole.len() as u64;
        let blamed = |line: &str| {
            let client = line.split_once("Client ")?.1.split_once(" encountered a fatal")?.0;
            client.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
        };
        for line in String::from_utf8_lossy(whole).lines().filter(|line| line.contains("fatal GPU error")) {
            (self.has_faulted, self.culprit) = (true, self.culprit.or_else(|| blamed(line)));
        }
    }
}

impl Server {
    fn log(&self) -> Log {
        let mut log = self.log.lock().unwrap();
        if let Some((hired, _)) = &mut *self.parts.lock().unwrap() {
            let more = hired.worker().printed_since(log.bytes_read);
            log.read(&more);
        }
        *log
    }

    pub fn is_sound(&self) -> bool {
        !self.has_lost_client.load(Ordering::Relaxed) && !self.log().has_faulted
    }
}

/// A job's process.
pub struct Client<'a> {
    server: &'a Server,
    process: u32,
    /// It had failed before the server did.
    has_own_failure: bool,
}

impl<'a> Client<'a> {
    pub fn new(server: &'a Server, process: u32) -> Self {
        server.clients.lock().unwrap().insert(process);
        Client { server, process, has_own_failure: false }
    }

    /// It has failed, and is about to be killed. The server then gets no more clients.
    pub fn doom(&mut self) {
        if !self.server.log().has_faulted {
            self.has_own_failure = true;
            self.server.has_lost_client.store(true, Ordering::Relaxed);
        }
    }

    /// Whether the server has broken through another's doing. A culprit that is not known might be this one's child.
    pub fn is_victim(&self) -> bool {
        let (Client { server, process, has_own_failure }, log) = (self, self.server.log());
        let is_another = |culprit| culprit != *process && server.clients.lock().unwrap().contains(&culprit);
        let is_explained =
            server.has_lost_client.load(Ordering::Relaxed) || log.culprit.is_some_and(is_another);
        log.has_faulted && is_explained && !has_own_failure
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some((mut hired, folder)) = self.parts.get_mut().unwrap().take() else { return };
        hired.ending().spawn(async move {
            let _ = hired.worker().ask(Request::Stop(Stop {}), QUIT_TIME).await;
            drop((hired, folder));
        });
    }
}

#[test]
fn the_log_names_who_faulted_first() {
    let handling = "[2027-01-04 18:02:53.067 Server  12] Server is handling a fatal GPU error.\n";
    let blames = |client| {
        format!("[2027-01-04 18:02:53.068 Server  12] Client {client} encountered a fatal GPU error.\n")
    };
    let (first, second) = (blames("{PID: 345, Context ID: 1}"), blames("678"));
    let said = |parts: &[&str]| {
        let (mut log, mut text) = (Log::default(), String::new());
        for part in parts {
            text += part;
            log.read(&text.as_bytes()[log.bytes_read as usize..]);
        }
        (log.has_faulted, log.culprit)
    };
    assert_eq!(
        said(&["[2027-01-04 Server  12] Client {PID: 345, Context ID: 1} connected\n"]),
        (false, None)
    );
    assert_eq!(said(&[handling]), (true, None));
    assert_eq!(said(&[handling, &first[..52], &first[52..], &second]), (true, Some(345)));
    assert_eq!(said(&[&second]), (true, Some(678)));
}
