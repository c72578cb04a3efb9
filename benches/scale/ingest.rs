//! The coordinator alone, fed by the load generator.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::TryStreamExt;
use serde_json::json;

use crate::common::timed;
use crate::generator::Generator;
use crate::history;
use crate::support::*;

const LONG: Duration = Duration::from_secs(600);

pub fn beside_copy() {
    let farm = Farm::simulating(0);
    let generator = Generator::new(&farm, &farm.url, 1, Duration::ZERO);
    let (_hosts, mut db) = (generator.start(8, 8), farm.database());
    generator.is_reporting.send_replace(false);
    let run = farm.submit(json!({"suite": "hip-empty", "each": "arch"}));
    within(LONG, "all of it to be leased", || (generator.ended.load(Relaxed) == run.planned).then_some(()));
    let (ours, ()) = timed(|| {
        generator.is_reporting.send_replace(true);
        within(LONG, "all of it to be stored", || {
            (generator.stored.load(Relaxed) == run.planned).then_some(())
        })
    });
    farm.wait_until_sealed(run.id);
    let theirs = block_on(async {
        sqlx::query("CREATE TABLE copied (LIKE attempts INCLUDING ALL)").execute(&mut db).await?;
        let rows = db.copy_out_raw("COPY (SELECT * FROM attempts) TO STDOUT (FORMAT binary)").await?;
        let rows = rows.map_ok(Vec::from).try_concat().await?;
        let (start, mut copy) =
            (std::time::Instant::now(), db.copy_in_raw("COPY copied FROM STDIN (FORMAT binary)").await?);
        copy.read_from(&rows[..]).await?;
        assert_eq!(copy.finish().await?, run.planned);
        Ok::<_, sqlx::Error>(start.elapsed().as_secs_f64())
    });
    let [ours, theirs] = [ours, theirs.unwrap()].map(|seconds| run.planned as f64 / seconds);
    println!(
        "ingest from the load generator: {ours:.0} a second; one binary COPY of the same rows: {theirs:.0}, so {:.2}×",
        ours / theirs
    );
}

pub fn million() {
    let farm = Farm::simulating(0);
    let generator = Generator::new(&farm, &farm.url, 1_000_000, Duration::ZERO);
    let _hosts = generator.start(1, 1);
    let (all, fewer) = (json!({"suite": "scripts"}), json!({"suite": "scripts", "exclude": ["*_case_7"]}));
    for (title, request) in [("that are new", &all), ("that have run before", &all), ("less one", &fewer)] {
        let before = generator.stored.load(Relaxed);
        let (first, run) = timed(|| {
            let run = farm.submit(request.clone());
            within(LONG, "a result", || (generator.stored.load(Relaxed) > before).then_some(run.id))
        });
        let (rest, ()) = timed(|| farm.wait_until_sealed(run));
        println!(
            "a million cases {title}, listed by the load generator: a result after {first:.2} s, and sealed after {:.1} s",
            first + rest
        );
    }
    println!("  the coordinator's peak: {:.0} MiB", farm.process.memory("VmHWM"));
}

/// Hosts that were cut off all report at once, while pages are asked for.
pub fn overload() {
    const HOSTS: usize = 500;
    let farm = Farm::simulating(0);
    let generator = Generator::new(&farm, &farm.url, 1, Duration::ZERO);
    let _hosts = generator.start(HOSTS, 40);
    generator.is_reporting.send_replace(false);
    let run = farm.submit(json!({"suite": "hip-empty", "each": "arch"}));
    within(LONG, "all of it to be leased", || (generator.ended.load(Relaxed) == run.planned).then_some(()));
    let mut times = BTreeMap::<_, Vec<_>>::new();
    let (seconds, ()) = timed(|| {
        generator.is_reporting.send_replace(true);
        for path in ["/readyz", "/", "/fleet", "/runs/1", "/api/v1/runs", "/api/v1/devices"].iter().cycle() {
            if generator.stored.load(Relaxed) == run.planned {
                break;
            }
            times.entry(path.to_string()).or_default().push(history::milliseconds(&farm, &farm.url, path));
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    farm.wait_until_sealed(run.id);
    assert_eq!(farm.count("SELECT count(*) FROM attempts") as u64, run.planned);
    println!(
        "{} results from {HOSTS} generated hosts at once: stored once each in {seconds:.1} s, with a peak of {:.0} MiB. 95% of requests took under:",
        run.planned,
        farm.process.memory("VmHWM")
    );
    history::show(times);
}
