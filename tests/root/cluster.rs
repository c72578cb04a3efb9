//! A farm of a database, two coordinators and four agents, each on a host of its own, and the harm
//! that can be done to it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User};
use sqlx::PgPool;
use tempfile::TempDir;

use crate::network::Host;
use crate::support::*;

pub const PARTS: usize = 7;
pub const DATABASE: usize = 0;
pub const COORDINATORS: std::ops::Range<usize> = 1..3;
pub const AGENTS: std::ops::Range<usize> = 3..PARTS;
const DATABASE_URL: &str = "postgres://postgres@10.0.0.1/postgres";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    Freeze,
    Partition,
    /// From the database alone.
    CutOff,
    FullDisk,
    /// The agent is killed, and comes back to find every record in its spool twice.
    Replay,
}

pub struct Cluster {
    /// By part. The database's is the hub.
    processes: Vec<Option<Process>>,
    pub hosts: Vec<Host>,
    pub db: PgPool,
    token: String,
    /// The bytes that agents were made to send twice.
    pub replayed: u64,
    pub folder: TempDir,
}

fn postgres_program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("scripts/test installs PostgreSQL").flatten();
    versions.map(|version| version.path().join("bin").join(name)).max().unwrap()
}

impl Cluster {
    pub fn start() -> Cluster {
        crate::require_root();
        let (folder, hub) = (TempDir::new().unwrap(), Host::hub());
        let others: Vec<Host> = (1..PARTS).map(|part| Host::joined_to(&hub, 10 + part as u8)).collect();
        let socket =
            format!("postgres:///postgres?user=postgres&host={}", folder.path().join("postgres").display());
        let db = block_on(async { PgPool::connect_lazy(&socket) }).unwrap();
        let (hosts, processes) =
            ([hub].into_iter().chain(others).collect(), (0..PARTS).map(|_| None).collect());
        let mut cluster = Cluster { processes, hosts, db, token: String::new(), replayed: 0, folder };
        for (name, mode) in [("", 0o755), ("state", 0o777), ("disk", 0o755), ("postgres", 0o700)] {
            fs::create_dir_all(cluster.path(name)).unwrap();
            fs::set_permissions(cluster.path(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        File::create(cluster.path("state/ledger"))
            .unwrap()
            .set_permissions(PermissionsExt::from_mode(0o666))
            .unwrap();
        say(Command::new("chown").arg("postgres").arg(cluster.path("postgres"))).exits(0);
        say(cluster.postgres("initdb").args(["--auth=trust", "--encoding=UTF8", "--no-locale"])).exits(0);
        fs::write(
            cluster.path("postgres/pg_hba.conf"),
            "local all all trust\nhost all all 10.0.0.0/24 trust",
        )
        .unwrap();
        cluster.launch(DATABASE);
        let mut create = cluster.hipfarm(DATABASE, &["token", "create", "chaos", "--role", "admin"]);
        create.env("DATABASE_URL", DATABASE_URL);
        cluster.token =
            eventually("the database", || Some(say(&mut create).stdout).filter(|token| !token.is_empty()));
        AGENTS.for_each(|part| {
            cluster.hosts[part]
                .shell(&format!("mount -t tmpfs -o size=64m,mode=755 disk {}", text(&cluster.path("disk"))))
        });
        (1..PARTS).for_each(|part| cluster.launch(part));
        eventually("the agents", || {
            AGENTS.clone().all(|part| cluster.log(part).contains("Joined")).then_some(())
        });
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self, part: usize) -> String {
        fs::read_to_string(self.path(&format!("{part}.log"))).unwrap()
    }

    fn postgres(&self, program: &str) -> Command {
        let user = User::from_name("postgres").unwrap().unwrap();
        let ids = ["--setuid", &user.uid.to_string(), "--setgid", &user.gid.to_string()];
        let mut command = self.hosts[DATABASE].command(&ids, postgres_program(program));
        command.arg("-D").arg(self.path("postgres"));
        command
    }

    pub fn hipfarm(&self, part: usize, arguments: &[&str]) -> Command {
        let urls: Vec<_> =
            COORDINATORS.map(|part| format!("http://{}:8080", self.hosts[part].address)).collect();
        let mut command = self.hosts[part].command(&[], binary());
        command.args(arguments).env_remove("DATABASE_URL").stdin(Stdio::null());
        command
            .env("HIPFARM_URL", urls.join(","))
            .env("HIPFARM_TOKEN", &self.token)
            .env("HIPFARM_ALLOW_PLAIN_TEXT", "1");
        command
    }

    fn launch(&mut self, part: usize) {
        let [shared, disk, data, sockets] =
            ["shared", "disk", "disk/data", "postgres"].map(|name| text(&self.path(name)).to_owned());
        let mut command = if part == DATABASE {
            let mut command = self.postgres("postgres");
            command.args(["-h", "10.0.0.1", "-k", &sockets, "--max_connections=300"]);
            command
        } else if COORDINATORS.contains(&part) {
            let mut command = self.hipfarm(
                part,
                &["server", "--listen", "0.0.0.0:8080", "--lease-period", "3s", "--data", &shared],
            );
            // The checker knows a run by its build, which a diagnosis's experiments would share.
            command.env("DATABASE_URL", DATABASE_URL).env("HIPFARM_DIAGNOSIS_BUDGET", "0");
            command
        } else {
            let mut command = self.hipfarm(
                part,
                &["agent", "--simulate", "2", "--workers-per-device", "2", "--drain-time", "1s"],
            );
            command
                .args(["--data", &data, "--scratch", &disk])
                .env("HIPFARM_LOG", "hipfarm=info,hipfarm_agent::uplink=trace");
            command
        };
        let log = File::options().create(true).append(true).open(self.path(&format!("{part}.log"))).unwrap();
        self.processes[part] = Some(Process::start(command.stdout(log.try_clone().unwrap()).stderr(log)));
    }

    /// Starts the parts that have ended, as a service manager would, other than those `kept_down`.
    pub fn revive(&mut self, kept_down: impl Fn(usize) -> bool) {
        for part in (0..PARTS).filter(|part| !kept_down(*part)) {
            if self.processes[part].as_mut().unwrap().0.try_wait().unwrap().is_some() {
                self.launch(part);
            }
        }
    }

    /// The database's signal goes to all of its processes.
    fn signal(&mut self, part: usize, signal: Signal) {
        let process = self.processes[part].as_mut().unwrap();
        if process.0.try_wait().unwrap().is_none() {
            let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", process.0.id()))
                .unwrap_or_default();
            process.signal(signal);
            for child in children.split_whitespace().filter(|_| part == DATABASE && signal != Signal::SIGINT)
            {
                let _ = kill(Pid::from_raw(child.parse().unwrap()), signal);
            }
        }
    }

    fn on_disk(&self, part: usize, name: &str) -> PathBuf {
        self.hosts[part].path(&self.path("disk").join(name))
    }

    pub fn harm(&mut self, part: usize, fault: Fault) {
        match fault {
            Fault::Kill => self.signal(part, Signal::SIGKILL),
            Fault::Terminate => {
                self.signal(part, if part == DATABASE { Signal::SIGINT } else { Signal::SIGTERM })
            }
            Fault::Freeze => self.signal(part, Signal::SIGSTOP),
            Fault::Partition | Fault::Replay => self.hosts[part].set_link(&self.hosts[DATABASE], false),
            Fault::CutOff => self.hosts[part].set_route(&self.hosts[DATABASE], false),
            Fault::FullDisk => {
                let filled = std::io::copy(
                    &mut std::io::repeat(1),
                    &mut File::create(self.on_disk(part, "filler")).unwrap(),
                );
                assert_eq!(filled.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
            }
        }
    }

    pub fn heal(&mut self, part: usize, fault: Fault) {
        if fault == Fault::Replay {
            self.signal(part, Signal::SIGKILL);
            self.processes[part].as_mut().unwrap().0.wait().unwrap();
            self.replayed += double_spool(&self.on_disk(part, "data/agent/spool"));
        }
        match fault {
            Fault::Kill | Fault::Terminate => {}
            Fault::Freeze => self.signal(part, Signal::SIGCONT),
            Fault::Partition | Fault::Replay => self.hosts[part].set_link(&self.hosts[DATABASE], true),
            Fault::CutOff => self.hosts[part].set_route(&self.hosts[DATABASE], true),
            Fault::FullDisk => fs::remove_file(self.on_disk(part, "filler")).unwrap(),
        }
    }

    fn spooled(&self, part: usize) -> u64 {
        segments(&self.on_disk(part, "data/agent/spool"))
            .iter()
            .map(|(_, path)| path.metadata().map_or(0, |it| it.len()))
            .sum()
    }

    pub fn spools_are_empty(&self) -> bool {
        AGENTS.clone().all(|part| self.spooled(part) == 0)
    }
}

fn segments(spool: &Path) -> Vec<(u64, PathBuf)> {
    let numbered = |path: PathBuf| Some((path.file_stem()?.to_str()?.parse().ok()?, path));
    fs::read_dir(spool).unwrap().flatten().filter_map(|entry| numbered(entry.path())).collect()
}

/// Returns how many bytes it added.
fn double_spool(spool: &Path) -> u64 {
    let segments = segments(spool);
    let after = segments.iter().map(|(number, _)| number + 1).max().unwrap_or(0);
    let first = segments.iter().map(|(number, _)| *number).min().unwrap_or(0);
    segments
        .iter()
        .map(|(number, path)| {
            fs::copy(path, spool.join(format!("{}.records", after + number - first))).unwrap()
        })
        .sum()
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (0..PARTS).rev().for_each(|part| self.signal(part, Signal::SIGKILL));
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("the cluster's logs and database are in {}", self.folder.path().display());
        }
    }
}
