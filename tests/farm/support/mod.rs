//! Starting farms and reading their answers. The benchmarks use it too.

pub mod fixtures;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hipfarm_proto::Verdict;
use hipfarm_proto::api::{CaseResult, Run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use serde::Deserialize;
use tempfile::TempDir;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// The binary under test. `HIPFARM_BIN` names a copy of it, for a benchmark on another machine.
pub fn binary() -> PathBuf {
    std::env::var_os("HIPFARM_BIN").map_or(env!("CARGO_BIN_EXE_hipfarm").into(), PathBuf::from)
}

/// A command that knows of no farm.
pub fn hipfarm(arguments: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.args(arguments).stdin(Stdio::null()).env("XDG_DATA_HOME", "/nonexistent");
    ["HIPFARM_URL", "HIPFARM_TOKEN", "DATABASE_URL"].iter().fold(&mut command, Command::env_remove);
    command
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// What a command did.
#[derive(Debug)]
pub struct Said {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Said {
    fn from(output: std::process::Output) -> Said {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Said { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

pub fn say(command: &mut Command) -> Said {
    command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs what the tests need"))
        .into()
}

impl Said {
    #[track_caller]
    pub fn exits(self, status: i32) -> Said {
        assert_eq!(self.status, Some(status), "{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn complains(self, words: &[&str]) -> Said {
        words
            .iter()
            .for_each(|words| assert!(self.stderr.contains(words), "{words:?} is not in: {}", self.stderr));
        self
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// What `--json` prints.
#[derive(Debug, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub run: Run,
    pub results: Vec<CaseResult>,
}

impl Report {
    #[track_caller]
    pub fn of(&self, case: &str) -> &CaseResult {
        self.results
            .iter()
            .find(|result| result.case == case)
            .unwrap_or_else(|| panic!("no result for {case}"))
    }

    #[track_caller]
    pub fn message(&self, case: &str) -> &str {
        self.of(case).message.as_deref().unwrap_or_default()
    }

    pub fn verdicts(&self) -> BTreeMap<&str, Verdict> {
        self.results.iter().map(|result| (result.case.as_str(), result.verdict.unwrap())).collect()
    }

    /// Each case has the verdict that the table gives it, and there is no other case.
    #[track_caller]
    pub fn assert_verdicts(&self, table: &[(Verdict, &[&str])]) {
        let expected: BTreeMap<_, _> =
            table.iter().flat_map(|(verdict, cases)| cases.iter().map(|case| (*case, *verdict))).collect();
        let wrong: Vec<_> =
            self.results.iter().filter(|it| expected.get(it.case.as_str()) != it.verdict.as_ref()).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
        assert_eq!(self.verdicts(), expected);
    }
}

/// A process that is stopped when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Process {
        Process(command.spawn().unwrap_or_else(|error| {
            panic!("{command:?}: {error}; scripts/test installs what the tests need")
        }))
    }

    /// Starts a command whose output [`Self::finish`] will give.
    pub fn capture(command: &mut Command) -> Process {
        Process::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    pub fn finish(mut self) -> Said {
        let (stdout, stderr) = (self.0.stdout.take().unwrap(), self.0.stderr.take().unwrap());
        let (stdout, stderr) =
            (std::io::read_to_string(stdout).unwrap(), std::io::read_to_string(stderr).unwrap());
        Said { status: self.0.wait().unwrap().code(), stdout, stderr }
    }

    /// A line of its `/proc/PID/status`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            self.signal(Signal::SIGTERM);
            self.signal(Signal::SIGCONT);
            let _ = self.0.wait();
        }
    }
}

/// The command lines of the live processes that have this folder as their working directory, or one in it.
pub fn processes_in(folder: &Path) -> Vec<String> {
    let within = |entry: std::fs::DirEntry| {
        entry.path().join("cwd").read_link().ok().filter(|cwd| cwd.starts_with(folder))?;
        std::fs::read_to_string(entry.path().join("cmdline")).ok()
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(within).collect()
}

pub struct Reply {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> T {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

/// Runs a future from a test that is otherwise synchronous.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

pub fn send(request: reqwest::RequestBuilder) -> Reply {
    block_on(async {
        let response = request.send().await.unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.bytes().await.unwrap().into(),
        }
    })
}

/// `hipfarm up` on a folder of its own.
pub struct Farm {
    pub process: Process,
    pub url: String,
    pub token: String,
    http: reqwest::Client,
    options: Vec<String>,
    pub folder: TempDir,
}

impl Farm {
    pub fn simulating(devices: usize) -> Farm {
        Farm::start(&["--simulate", &devices.to_string(), "--workers-per-device", "4"])
    }

    pub fn start(options: &[&str]) -> Farm {
        #[allow(deprecated, reason = "it is the provider that the binary uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (folder, options) =
            (TempDir::new().unwrap(), options.iter().map(|it| it.to_string()).collect::<Vec<_>>());
        let (process, url, token) = Farm::up(folder.path(), "127.0.0.1:0", &options);
        let http = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        Farm { process, url, token, http: http.pool_max_idle_per_host(0).build().unwrap(), options, folder }
    }

    fn up(folder: &Path, address: &str, options: &[String]) -> (Process, String, String) {
        let (data, log) = (folder.join("data"), File::create(folder.join("up.log")).unwrap());
        let _ = std::fs::remove_file(data.join("client.env"));
        let mut command = hipfarm(&["up", "--data", text(&data), "--listen", address]);
        let mut process = Process::start(command.args(options).stdout(log.try_clone().unwrap()).stderr(log));
        let settings = eventually("client.env", || {
            assert!(
                process.0.try_wait().unwrap().is_none(),
                "{}",
                std::fs::read_to_string(folder.join("up.log")).unwrap()
            );
            std::fs::read_to_string(data.join("client.env")).ok()
        });
        let value = |name| settings.lines().find_map(|line| line.strip_prefix(name)).unwrap().to_owned();
        (process, value("HIPFARM_URL="), value("HIPFARM_TOKEN="))
    }

    /// Kills the farm, and starts it again on the same folder and port.
    pub fn kill_and_restart(&mut self) {
        self.process.signal(Signal::SIGKILL);
        self.process.0.wait().unwrap();
        (self.process, self.url, self.token) =
            Farm::up(self.folder.path(), &self.url["http://".len()..], &self.options);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("up.log")).unwrap()
    }

    pub fn database_url(&self) -> String {
        format!("postgres:///postgres?host={}&user=hipfarm", self.path("data/postgres").display())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = hipfarm(arguments);
        command.env("HIPFARM_URL", &self.url).env("HIPFARM_TOKEN", &self.token);
        command
    }

    pub fn say(&self, arguments: &[&str]) -> Said {
        say(&mut self.command(arguments))
    }

    /// `run --json` on the simulated devices.
    pub fn run_command(&self, arguments: &[&str]) -> Command {
        self.command(&[&["run", "--json", "--on", "backend=sim"], arguments].concat())
    }

    pub fn run(&self, arguments: &[&str]) -> Said {
        say(&mut self.run_command(arguments))
    }

    pub fn new_token(&self, role: &str) -> String {
        self.say(&["token", "create", role, "--role", role]).exits(0).stdout.trim().into()
    }

    /// Starts a second coordinator on the same database and blobs, and gives its URL.
    pub fn server(&self) -> (Process, String) {
        let mut command = hipfarm(&["server", "--listen", "127.0.0.1:0", "--data", text(&self.path("data"))]);
        let mut server = Process::start(
            command.env("DATABASE_URL", self.database_url()).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let announced = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        (server, announced.rsplit(' ').next().unwrap().into())
    }

    /// Starts an agent on the folder of this name, and waits until it has joined.
    pub fn agent(&self, name: &str, options: &[&str]) -> Process {
        let log = self.path(&format!("{name}.log"));
        let mut command = self.command(&["agent", "--data", text(&self.path(name))]);
        command.args(options).env("HIPFARM_TOKEN", self.new_token("agent"));
        let process = Process::start(command.stdout(File::create(&log).unwrap()).stderr(Stdio::null()));
        eventually("the agent to join", || {
            std::fs::read_to_string(&log).unwrap().contains("Joined").then_some(())
        });
        process
    }

    /// A request with no token.
    pub fn anonymous(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.token)
    }

    pub fn get(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path))
    }

    /// What the attempt printed.
    pub fn output(&self, report: &Report, case: &str, attempt: usize) -> Vec<u8> {
        self.get(&format!(
            "/api/v1/runs/{}/results/{}/attempts/{attempt}/output",
            report.run.id,
            report.of(case).position
        ))
        .body
    }

    /// Writes a suite of shell scripts, and returns its folder. A case is a name, a script and any
    /// further settings. `$STATE` is a folder that outlasts runs.
    pub fn scripts(&self, settings: &str, cases: &[(&str, &str, &str)]) -> String {
        let (folder, quote) = (self.path("scripts"), |text: &str| serde_json::Value::from(text).to_string());
        [&folder, &self.path("state")].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
        let mut config = format!(
            "name = 'scripts'\nkind = 'command'\nenv.STATE = {}\n{settings}\n",
            quote(text(&self.path("state")))
        );
        for (name, script, settings) in cases {
            config += &format!(
                "[[case]]\nname = {}\nrun = ['sh', '-c', {}]\n{settings}\n",
                quote(name),
                quote(script)
            );
        }
        std::fs::write(folder.join("hipfarm.toml"), config).unwrap();
        text(&folder).into()
    }

    /// Waits for a script to make this file in `$STATE`.
    pub fn wait_for_state(&self, name: &str) {
        eventually(name, || self.path("state").join(name).exists().then_some(()));
    }

    pub fn set_state(&self, name: &str) {
        std::fs::write(self.path("state").join(name), "").unwrap();
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the farm said:\n{}", self.log());
        }
    }
}
