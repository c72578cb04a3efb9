//! The private PostgreSQL.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use hipfarm_proto::Verdict::Passed;
use hipfarm_proto::api::Run;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};

use crate::support::*;

fn postmaster(farm: &Farm) -> Vec<String> {
    std::fs::read_to_string(farm.path("data/postgres/postmaster.pid"))
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn it_is_closed_to_others_and_stops_with_the_farm() {
    let mut farm = Farm::simulating(0);
    let folder = farm.path("data/postgres").metadata().unwrap();
    assert!(folder.mode() & 0o777 == 0o700 && folder.uid() != 0);
    assert_eq!(postmaster(&farm)[5], "", "it listens on TCP");
    say(&mut hipfarm(&["up", "--simulate", "0", "--data", text(&farm.path("data"))]))
        .exits(3)
        .complains(&["already running"]);

    farm.process.signal(Signal::SIGTERM);
    assert!(farm.process.0.wait().unwrap().success());
    assert_eq!(processes_in(farm.folder.path()), [] as [&str; 0]);
}

#[test]
fn a_killed_farm_takes_it_along_and_comes_back_whole() {
    let mut farm = Farm::simulating(1);
    farm.run(&["--filter", "*NoWork"]).exits(0);
    let token = farm.token.clone();
    farm.kill_and_restart();
    assert_eq!((farm.get("/api/v1/runs/1").json::<Run>().counts.of(Passed), &farm.token), (1, &token));

    farm.process.signal(Signal::SIGKILL);
    eventually("PostgreSQL to stop", || processes_in(farm.folder.path()).is_empty().then_some(()));
}

#[test]
fn it_is_started_again_after_a_kill_and_the_run_goes_on() {
    let farm = Farm::simulating(1);
    let suite =
        farm.scripts("", &[("waits", "touch $STATE/began; until [ -e $STATE/go ]; do sleep 0.05; done", "")]);
    let run = Process::capture(&mut farm.run_command(&[&suite]));
    farm.wait_for_state("began");
    kill(Pid::from_raw(postmaster(&farm)[0].parse().unwrap()), Signal::SIGKILL).unwrap();
    farm.set_state("go");
    assert_eq!(run.finish().exits(0).report().of("waits").attempts.len(), 1);
}

#[test]
fn it_works_for_an_ordinary_user_and_under_any_folder() {
    let home = tempfile::tempdir().unwrap();
    let (copy, data) = (home.path().join("hipfarm"), home.path().join("a long name, with spaces ".repeat(6)));
    say(Command::new("cp").arg(binary()).arg(&copy)).exits(0);
    let mut command = Command::new(copy);
    command
        .args(["run", "--local", "--simulate", "1", "--filter", "*NoWork", "--data", text(&data)])
        .env_remove("DATABASE_URL");
    // Any other user is an ordinary one already.
    if Uid::effective().is_root() {
        let nobody = User::from_name("nobody").unwrap().unwrap();
        std::fs::set_permissions(home.path(), PermissionsExt::from_mode(0o777)).unwrap();
        command.uid(nobody.uid.into()).gid(nobody.gid.into()).current_dir("/");
    }
    say(&mut command).exits(0);
}

#[test]
fn a_folder_without_its_programs_is_named() {
    let data = tempfile::tempdir().unwrap();
    let mut command = hipfarm(&["run", "--local", "--simulate", "1", "--data", text(data.path())]);
    say(command.env("HIPFARM_POSTGRES_BIN", "/nonexistent"))
        .exits(3)
        .complains(&["HIPFARM_POSTGRES_BIN: /nonexistent"]);
}
