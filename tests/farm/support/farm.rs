//! A farm for one test.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hipfarm_proto::api::{DeviceState, FleetDevice, Page};
use nix::sys::signal::Signal;
use reqwest::Method;
use tempfile::TempDir;

use super::*;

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
        Farm::start_with(options, &[])
    }

    pub fn start_with(options: &[&str], variables: &[(&str, &str)]) -> Farm {
        Farm::start_in(TempDir::new().unwrap(), options, variables)
    }

    /// On a data folder that exists already.
    pub fn start_on(data: &Path, options: &[&str]) -> Farm {
        let folder = TempDir::new().unwrap();
        std::os::unix::fs::symlink(data, folder.path().join("data")).unwrap();
        Farm::start_in(folder, options, &[])
    }

    fn start_in(folder: TempDir, options: &[&str], variables: &[(&str, &str)]) -> Farm {
        #[allow(deprecated, reason = "it is the provider that the binary uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let options = options.iter().map(|it| it.to_string()).collect::<Vec<_>>();
        // Under root, cases run as another user.
        std::fs::create_dir(folder.path().join("state")).unwrap();
        std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        std::fs::set_permissions(folder.path().join("state"), PermissionsExt::from_mode(0o777)).unwrap();
        let (process, url, token) = Farm::up(folder.path(), "127.0.0.1:0", &options, variables);
        let http = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        Farm { process, url, token, http: http.pool_max_idle_per_host(0).build().unwrap(), options, folder }
    }

    fn up(
        folder: &Path,
        address: &str,
        options: &[String],
        variables: &[(&str, &str)],
    ) -> (Process, String, String) {
        let (data, log) = (folder.join("data"), File::create(folder.join("up.log")).unwrap());
        let _ = std::fs::remove_file(data.join("client.env"));
        let mut command =
            hipfarm(&["up", "--data", text(&data), "--listen", address, "--scratch", text(folder)]);
        command.env("HIPFARM_SECRET_TEST", SECRET).envs(variables.iter().copied());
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
            Farm::up(self.folder.path(), &self.url["http://".len()..], &self.options, &[]);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        self.log_of("up")
    }

    pub fn log_of(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(&format!("{name}.log"))).unwrap()
    }

    pub fn database_url(&self) -> String {
        format!("postgres:///postgres?host={}&user=hipfarm", self.path("data/postgres").display())
    }

    pub fn database(&self) -> sqlx::PgConnection {
        block_on(<sqlx::PgConnection as sqlx::Connection>::connect(&self.database_url())).unwrap()
    }

    pub fn count(&self, query: &'static str) -> i64 {
        block_on(sqlx::query_scalar(query).fetch_one(&mut self.database())).unwrap()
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

    /// Starts a run, and gives its id.
    pub fn detach(&self, arguments: &[&str]) -> String {
        self.say(&[&["run", "--detach", "--on", "backend=sim"], arguments].concat())
            .exits(0)
            .stdout
            .trim()
            .into()
    }

    pub fn wait(&self, run: &str) -> Said {
        self.say(&["show", run, "--wait", "--json"])
    }

    /// Applies this text as `farm.toml`.
    pub fn apply(&self, settings: &str, options: &[&str]) -> Said {
        std::fs::write(self.path("farm.toml"), settings).unwrap();
        self.say(&[&["apply", text(&self.path("farm.toml"))], options].concat())
    }

    pub fn new_token(&self, role: &str) -> String {
        self.say(&["token", "create", role, "--role", role]).exits(0).stdout.trim().into()
    }

    /// Starts a second coordinator on the same database and blobs, and gives its URL.
    pub fn server(&self) -> (Process, String) {
        let mut command = hipfarm(&["server", "--listen", "127.0.0.1:0", "--data", text(&self.path("data"))]);
        command.env("HIPFARM_SECRET_TEST", SECRET);
        let mut server = Process::start(
            command.env("DATABASE_URL", self.database_url()).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let announced = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        (server, announced.rsplit(' ').next().unwrap().into())
    }

    /// An agent whose state and cases are in the folder of this name.
    pub fn agent_command(&self, name: &str, options: &[&str]) -> Command {
        let folder = self.path(name);
        std::fs::create_dir_all(&folder).unwrap();
        let mut command =
            self.command(&["agent", "--data", text(&folder.join("data")), "--scratch", text(&folder)]);
        command.args(options).env("HIPFARM_TOKEN", self.new_token("agent"));
        command
    }

    /// Starts an agent, and waits until it has joined.
    pub fn join(&self, name: &str, command: &mut Command) -> Process {
        let log = File::create(self.path(&format!("{name}.log"))).unwrap();
        let mut process = Process::start(command.stdout(log.try_clone().unwrap()).stderr(log));
        eventually("the agent to join", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", self.log_of(name));
            self.log_of(name).contains("Joined").then_some(())
        });
        process
    }

    pub fn agent(&self, name: &str, options: &[&str]) -> Process {
        self.join(name, &mut self.agent_command(name, options))
    }

    pub fn devices(&self) -> Vec<FleetDevice> {
        self.get("/api/v1/devices").json::<Page<FleetDevice>>().items
    }

    pub fn devices_in(&self, state: DeviceState) -> Vec<String> {
        self.devices().into_iter().filter(|device| device.state == state).map(|device| device.uuid).collect()
    }

    /// A request with no token.
    pub fn anonymous(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.token)
    }

    /// A request to another coordinator.
    pub fn request_at(&self, url: &str, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{url}{path}")).bearer_auth(&self.token)
    }

    /// Which of these coordinators the one agent is connected to.
    pub fn coordinator_with_agent(&self, urls: &[String]) -> usize {
        let metrics = |url: &String| send(self.request_at(url, Method::GET, "/metrics")).text();
        urls.iter().position(|url| metrics(url).contains("hipfarm_agents 1")).unwrap()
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
        std::fs::create_dir_all(&folder).unwrap();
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

    /// Freezes the farm, lets a waiting case go on, and kills its agent with the result still in the spool.
    pub fn strand_results(&self, host: &str, agent: &mut Process) {
        self.process.signal(Signal::SIGSTOP);
        self.set_state("go");
        eventually("the outage to be noticed", || self.log_of(host).contains("is waiting").then_some(()));
        agent.signal(Signal::SIGKILL);
        agent.0.wait().unwrap();
    }

    /// What scripts have written to this file in `$STATE`.
    pub fn state(&self, name: &str) -> String {
        std::fs::read_to_string(self.path("state").join(name)).unwrap_or_default()
    }

    /// A suite of this many cases with one script, which finds its number in `$N`.
    pub fn numbered(&self, count: usize, script: &str) -> String {
        let cases: Vec<_> =
            (0..count).map(|nth| (format!("case {nth}"), format!("env.N = '{nth}'"))).collect();
        self.scripts("", &Vec::from_iter(cases.iter().map(|(name, settings)| (&**name, script, &**settings))))
    }

    pub fn set_state(&self, name: &str) {
        std::fs::write(self.path("state").join(name), "").unwrap();
    }
}

impl Drop for Farm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for entry in std::fs::read_dir(self.folder.path()).unwrap().flatten() {
                if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".log")) {
                    eprintln!("{name} said:\n{}", self.log_of(name));
                }
            }
        }
    }
}
