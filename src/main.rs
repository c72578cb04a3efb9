//! The `hipfarm` command: its arguments, and the wiring of the farm's parts.

mod address;
mod client;
mod commands;
mod demo;
mod exit;
mod farm;
mod listener;
mod postgres;
mod report;
mod server;
mod watch;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use crate::commands::{
    alerts, apply, backup, build, cases, compare, detect, devices, doctor, exec, failures, import, init,
    join, manual, register, run, runs, serve, token,
};
use crate::exit::{Exit, Failure};

/// A distributed GPU test farm.
#[derive(Parser)]
#[command(version, after_help = exit::HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a suite, and wait for its verdicts
    #[command(after_help = exit::HELP)]
    Run(Box<run::Arguments>),
    /// List runs, newest first
    Runs(runs::List),
    /// Show a run's failures and summary
    Show(runs::Show),
    /// Print what a run's cases printed
    Logs(runs::Logs),
    /// Compare a run with an earlier one. It exits as the gate would
    Diff(runs::Diff),
    /// End a run as it stands
    Cancel(runs::Cancel),
    /// Run a run's failed and unfinished cases again
    Rerun(runs::Rerun),
    /// List failure groups, or show one with its diagnosis
    Failures(failures::Arguments),
    /// Measure two builds' benchmarks in turns on one device. It exits 1 if any has become worse
    Compare(Box<compare::Arguments>),
    /// List benchmarks that have become worse, and acknowledge or accept them
    Alerts(alerts::Arguments),
    /// Store a file of sweeps, expectations, projects and destinations
    Apply(apply::Arguments),
    /// Print hip-tests' lists of disabled cases as expectations, for `apply`
    Expect(apply::Lists),
    /// Store a build, for later runs and sweeps
    Build(build::Arguments),
    /// Start a whole farm on this machine: database, coordinator, dashboard and agent
    Up(Box<serve::Up>),
    /// Fill a farm of its own with three weeks of simulated runs and planted faults, and serve it
    Demo(demo::Arguments),
    /// Start a coordinator with its dashboard, on DATABASE_URL
    Server(serve::Server),
    /// Offer this host's GPUs to a farm
    Agent(serve::Agent),
    /// List a suite's cases, without a farm
    Cases(cases::Arguments),
    /// Run built-in cases in this process, without a farm, as under a debugger
    Exec(exec::Arguments),
    /// Write a hipfarm.toml for a build folder
    Init(init::Arguments),
    /// Upload a suite, so that runs can ask for it by name
    Register(register::Arguments),
    /// Store JUnit XML or Google Benchmark JSON as a finished run
    Import(import::Arguments),
    /// Find where series of values change level, without a farm
    Detect(detect::Arguments),
    /// List the fleet, and drain, quarantine or restore devices
    Devices(devices::Arguments),
    /// Create, list and revoke tokens
    Token(token::Arguments),
    /// Make this host a node: check it, and start its agent as a systemd service
    Join(join::Arguments),
    /// Check that this host can run cases and reach the farm, and say how to fix it if not
    Doctor(doctor::Arguments),
    /// Copy a farm's database and blobs to a new folder. The farm may be running
    Backup(backup::Arguments),
    /// Load a backup into an empty database and its blob store
    Restore(backup::Arguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Write the manual pages
    Manpages(manual::Pages),
}

impl Command {
    async fn execute(self) -> Result<Exit, Failure> {
        match self {
            Command::Run(arguments) => return run::execute(*arguments).await,
            Command::Exec(arguments) => return exec::execute(arguments),
            Command::Show(arguments) => return runs::show(arguments).await,
            Command::Diff(arguments) => return runs::diff(arguments).await,
            Command::Rerun(arguments) => return runs::rerun(arguments).await,
            Command::Compare(arguments) => return compare::execute(*arguments).await,
            Command::Alerts(arguments) => alerts::execute(arguments).await,
            Command::Runs(arguments) => runs::list(arguments).await,
            Command::Logs(arguments) => runs::logs(arguments).await,
            Command::Cancel(arguments) => runs::cancel(arguments).await,
            Command::Failures(arguments) => failures::execute(arguments).await,
            Command::Demo(arguments) => demo::execute(arguments).await,
            Command::Apply(arguments) => apply::execute(arguments).await,
            Command::Expect(arguments) => apply::convert(arguments),
            Command::Build(arguments) => build::execute(arguments).await,
            Command::Up(arguments) => serve::up(*arguments).await,
            Command::Server(arguments) => serve::server(arguments).await,
            Command::Agent(arguments) => serve::agent(arguments).await,
            Command::Cases(arguments) => cases::execute(arguments).await,
            Command::Init(arguments) => init::execute(arguments),
            Command::Register(arguments) => register::execute(arguments).await,
            Command::Import(arguments) => import::execute(arguments).await,
            Command::Detect(arguments) => detect::execute(arguments),
            Command::Devices(arguments) => devices::execute(arguments).await,
            Command::Token(arguments) => token::execute(arguments).await,
            Command::Join(arguments) => return join::execute(arguments).await,
            Command::Doctor(arguments) => return doctor::execute(arguments).await,
            Command::Backup(arguments) => backup::back_up(arguments).await,
            Command::Restore(arguments) => backup::restore(arguments).await,
            Command::Completions(arguments) => manual::completions(arguments),
            Command::Manpages(arguments) => manual::pages(arguments),
        }
        .map(|()| Exit::Passed)
    }

    fn start(self) -> Result<Exit, Failure> {
        let level = if matches!(self, Command::Up(_) | Command::Server(_) | Command::Agent(_)) {
            "info"
        } else {
            "warn"
        };
        let filter = EnvFilter::try_from_env("HIPFARM_LOG")
            .unwrap_or_else(|_| format!("error,hipfarm={level}").into());
        let colours = std::io::stderr().is_terminal();
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(std::io::stderr)
            .with_ansi(colours)
            .with_target(false)
            .init();
        #[allow(
            deprecated,
            reason = "aws-lc would add post-quantum key exchange, and minutes to every build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();

        // An agent mostly waits, and its host's cores belong to the cases.
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        let threads = if matches!(self, Command::Server(_)) { cores } else { cores.min(4) };
        // Threads come and go, and each would otherwise keep the memory that it has freed in an arena of its own.
        #[cfg(target_env = "gnu")]
        // SAFETY: `mallopt` has no preconditions.
        unsafe {
            nix::libc::mallopt(nix::libc::M_ARENA_MAX, threads as i32)
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let ended = runtime.block_on(self.execute());
        runtime.shutdown_background();
        ended
    }
}

fn main() -> ExitCode {
    // Agents start a worker for many a case, so it skips all the set-up below.
    let ended = match std::env::args_os().nth(1).is_some_and(|word| word == "worker") {
        true => hipfarm_agent::worker_main(std::env::args_os().skip(2))
            .map(|()| Exit::Passed)
            .map_err(Failure::usage),
        false => Arguments::parse().command.start(),
    };
    ExitCode::from(ended.unwrap_or_else(Failure::print) as u8)
}
