//! Scheduling on 64 simulated devices, with 10,000 cases that only sleep.
//!
//!     cargo bench --bench sweep -- [DURATIONS]
//!
//! `DURATIONS` is a file whose lines end in a case's seconds. They are repeated to make up the number.

#[allow(dead_code)]
mod common;
#[allow(dead_code)]
#[path = "../tests/farm/support/mod.rs"]
mod support;

use std::time::{Duration, UNIX_EPOCH};

use common::timed;
use hipfarm_proto::Verdict;
use hipfarm_proto::api::Run;
use support::*;

const DEVICES: usize = 64;
const CASES: usize = 10_000;

fn durations() -> Vec<f64> {
    let given: Vec<f64> = match common::arguments().first() {
        Some(path) => std::fs::read_to_string(path)
            .unwrap()
            .lines()
            .filter_map(|it| it.split_whitespace().last()?.parse().ok())
            .collect(),
        // Mostly a process's start, with a long tail.
        None => (1..=500).map(|nth| 0.3 + 15.0 / f64::from(nth * 317 % 500 + 1).powf(1.1)).collect(),
    };
    given.into_iter().cycle().take(CASES).collect()
}

fn main() {
    let (seconds, farm) =
        (durations(), Farm::start(&["--simulate", &DEVICES.to_string(), "--workers-per-device", "1"]));
    let bound = seconds.iter().copied().fold(seconds.iter().sum::<f64>() / DEVICES as f64, f64::max);
    let shard = |first: usize| seconds[first..].iter().step_by(DEVICES).sum::<f64>();
    let sharded = (0..DEVICES).map(shard).fold(0.0, f64::max);
    println!(
        "lower bound {bound:.1} s; every {DEVICES}th case to a shard, worked out with no overhead: {sharded:.1} s, {:.3}×",
        sharded / bound
    );

    let mut by_length: Vec<usize> = (0..CASES).collect();
    by_length.sort_by(|a, b| seconds[*a].total_cmp(&seconds[*b]));
    let (broken, folder) = (by_length[CASES / 2], farm.path("sweep"));
    let case = |(nth, seconds): (usize, &f64)| match nth == broken {
        true => format!("[[case]]\nname = '{nth}'\nrun = ['sh', '-c', 'sleep {seconds}; false']\n"),
        false => format!("[[case]]\nname = '{nth}'\nrun = ['sleep', '{seconds}']\n"),
    };
    std::fs::create_dir(&folder).unwrap();
    let cases: String = seconds.iter().enumerate().map(case).collect();
    std::fs::write(folder.join("hipfarm.toml"), format!("name = 'sweep'\nkind = 'command'\n{cases}"))
        .unwrap();
    let (start, get) = (
        || farm.detach(&[text(&folder), "--priority", "low"]),
        |id: &str| farm.get(&format!("/api/v1/runs/{id}")).json::<Run>(),
    );

    for title in ["no history", "with history"] {
        let id = start();
        let (first_failure, ()) = timed(|| {
            eventually_within(Duration::from_secs(3600), || get(&id).counts.of(Verdict::Failed) > 0)
        });
        let foretold = get(&id).expected_end.map(|end| (end - get(&id).created_at).num_seconds());
        let took = farm.wait(&id).exits(1).report().run.elapsed_s();
        let share = 100.0 * first_failure / took;
        println!(
            "{title}: {took:.1} s, {:.3}× the bound; the failure after {first_failure:.2} s, {share:.1}%; foretold then: {foretold:?} s",
            took / bound
        );
    }

    let (sweep, quick) = (start(), farm.numbered(1, "date +%s.%N"));
    std::thread::sleep(Duration::from_secs_f64(bound / 3.0));
    let round = |_| {
        // Apart, so that a round does not find the device that the last one left free.
        std::thread::sleep(Duration::from_secs(1));
        let given = UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let report = farm.run(&[&quick]).exits(0).report();
        String::from_utf8(farm.output(&report, "case 0", 0)).unwrap().trim().parse::<f64>().unwrap() - given
    };
    let rounds: Vec<f64> = (0..15).map(round).collect();
    println!(
        "a one-case run in mid-sweep, from the command to the start of its case: {rounds:.2?} s; the sweep {}",
        get(&sweep).outcome()
    );
}

fn eventually_within(limit: Duration, holds: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed() < limit);
        std::thread::sleep(Duration::from_millis(100));
    }
}
