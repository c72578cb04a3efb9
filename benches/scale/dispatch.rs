//! Real agents and workers, on simulated devices.

use std::time::Duration;

use hipfarm_proto::api::Run;
use hipfarm_proto::{Conclusion, median};
use reqwest::Method;
use serde_json::{Value, json};

use crate::common::timed;
use crate::peers::{self, Buildbot, HyperQueue};
use crate::support::*;

const PROCESSES: usize = 5000;

impl Farm {
    pub fn submit(&self, mut request: Value) -> Run {
        request["on"] = json!({"backend": "sim"});
        send(self.request(Method::POST, "/api/v1/runs").json(&request)).json()
    }

    pub fn wait_until_sealed(&self, run: hipfarm_proto::RunId) {
        assert_eq!(self.get(&format!("/api/v1/runs/{run}/events")).status, 200);
    }

    /// The seconds from the request to the event that says that the run has passed, and its results.
    fn time_run(&self, request: &Value) -> (f64, f64) {
        let (seconds, events) =
            timed(|| self.get(&format!("/api/v1/runs/{}/events", self.submit(request.clone()).id)).text());
        let run: Run = serde_json::from_str(events.rsplit("data:").next().unwrap()).unwrap();
        assert_eq!(run.conclusion, Some(Conclusion::Passed), "{run:?}");
        (seconds, run.planned as f64)
    }

    fn rate(&self, request: &Value) -> f64 {
        let (seconds, results) = self.time_run(request);
        results / seconds
    }
}

fn compare(title: &str, ours: f64, theirs: Option<f64>) {
    match theirs {
        Some(theirs) => println!("  {title}: {theirs:.0} a second, so {:.2}×", ours / theirs),
        None => println!("  {title}: not on the PATH"),
    }
}

fn three(once: impl Fn() -> f64) -> f64 {
    median((0..3).map(|_| once()))
}

pub fn empty() {
    let (farm, request) = (Farm::simulating(8), json!({"suite": "hip-empty"}));
    let (first, later) = (farm.rate(&request), median((0..5).map(|_| farm.rate(&request))));
    println!(
        "empty cases in warm workers, 8 simulated devices: {later:.0} a second, and {first:.0} the first time"
    );
    let peer = HyperQueue::start().map(|peer| three(|| PROCESSES as f64 / peer.run(PROCESSES)));
    compare("HyperQueue, whose tasks are processes", later, peer);
}

pub fn processes() {
    let farm = Farm::simulating(2);
    let cases: String =
        (0..PROCESSES).map(|nth| format!("[[case]]\nname = '{nth}'\nrun = ['/bin/true']\n")).collect();
    farm.say(&["register", &farm.scripts(&cases, &[])]).exits(0);
    let (request, hyperqueue, count) = (json!({"suite": "scripts"}), HyperQueue::start(), PROCESSES as f64);
    let round = |_| {
        (
            farm.rate(&request),
            count / peers::xargs(PROCESSES),
            hyperqueue.as_ref().map(|peer| count / peer.run(PROCESSES)),
        )
    };
    let rounds = Vec::from_iter((0..9).map(round));
    let ours = median(rounds.iter().map(|it| it.0));
    println!("/bin/true in 8 slots: {ours:.0} a second, and {:.0} the first time", rounds[0].0);
    compare("xargs", ours, Some(median(rounds.iter().map(|it| it.1))));
    compare("HyperQueue", ours, hyperqueue.map(|_| median(rounds.iter().filter_map(|it| it.2))));
    compare("CTest", ours, Some(count / peers::ctest(PROCESSES)));
    compare("Buildbot", ours, Some(200.0 / Buildbot::start(&farm.database_url()).steps(200)));
}

pub fn single() {
    let farm = Farm::simulating(1);
    let when_idle = |once: &dyn Fn() -> f64| {
        (0..20).for_each(|_| _ = once());
        let rested = |_| {
            std::thread::sleep(Duration::from_millis(1600));
            1e3 * once()
        };
        median((0..9).map(rested))
    };
    let built_in =
        when_idle(&|| farm.time_run(&json!({"filter": ["Unit_hipStreamQuery_WithFinishedWork"]})).0);
    let of_suite = |settings: &str| {
        let suite = farm.scripts(&format!("{settings}\n[[case]]\nname = 'true'\nrun = ['/bin/true']"), &[]);
        farm.say(&["register", &suite]).exits(0);
        when_idle(&|| farm.time_run(&json!({"suite": "scripts"})).0)
    };
    let (uploaded, installed) = (of_suite(""), of_suite("path = '/'"));
    let buildbot = Buildbot::start(&farm.database_url());
    let peer = when_idle(&|| buildbot.one_case());
    println!("one case on an idle farm, from POST to verdict, beside Buildbot's {peer:.0} ms");
    for (title, ours) in
        [("built in", built_in), ("an uploaded command", uploaded), ("one that is listed first", installed)]
    {
        println!("  {title}: {ours:.1} ms, so {:.1}×", peer / ours);
    }
}

/// Of the process and all that it has started, as far as they are alive.
pub fn processor_seconds(id: u32) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(id as i32));
    let own = clock.and_then(nix::time::ClockId::now).map_or(0.0, |time| Duration::from(time).as_secs_f64());
    let tasks = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children =
        String::from_iter(tasks.flat_map(|task| std::fs::read_to_string(task.path().join("children"))));
    own + children.split_whitespace().map(|child| processor_seconds(child.parse().unwrap())).sum::<f64>()
}

pub fn idle() {
    let (farm, time) = (Farm::simulating(8), Duration::from_secs(30));
    farm.time_run(&json!({"suite": "hip-canary"}));
    std::thread::sleep(time / 2);
    let before = processor_seconds(farm.process.0.id());
    std::thread::sleep(time);
    let share = 100.0 * (processor_seconds(farm.process.0.id()) - before) / time.as_secs_f64();
    println!("an idle farm with its PostgreSQL and 8 simulated devices: {share:.2}% of a core");
}
