//! What is removed for its age, and what stays.

use hipfarm_proto::Digest;
use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{CaseHistory, Run};
use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn has_blob(farm: &Farm, content: &str) -> bool {
    let name = Digest::of(content.as_bytes()).to_string();
    farm.path("data/blobs").join(&name[..2]).join(&name[2..]).exists()
}

#[test]
fn old_passes_lose_their_attempts_and_everything_else_stays() {
    let farm = Farm::start(&["--simulate", "1", "--keep-attempts", "3s"]);
    let leaves = |words| {
        format!("echo said; printf {words} > $HIPFARM_ARTIFACTS/own; printf both > $HIPFARM_ARTIFACTS/shared")
    };
    let cases = [
        ("passes", &*leaves("plain"), ""),
        ("fails", &*format!("{}; exit 1", leaves("evidence")), ""),
        ("skips", "echo no such feature; exit 77", ""),
        ("measures", r#"echo '{"measurement": "m", "unit": "s", "samples": [1, 3]}'"#, "kind = 'benchmark'"),
    ];
    let fresh = farm.run(&[&farm.scripts("", &cases)]).exits(1).report();
    assert!(!fresh.run.pruned && has_blob(&farm, "plain"));

    eventually("the pruning", || farm.get("/api/v1/runs/1").json::<Run>().pruned.then_some(()));
    let old = farm.wait("1").exits(1).report();
    old.assert_verdicts(&[(Passed, &["passes", "measures"]), (Failed, &["fails"]), (Skipped, &["skips"])]);
    let passed = old.of("passes");
    assert_eq!(
        (passed.attempts.len(), &passed.message, &passed.variant),
        (0, &None, &fresh.of("passes").variant)
    );
    for case in ["fails", "skips", "measures"] {
        assert_eq!(json!(old.of(case)), json!(fresh.of(case)));
    }
    assert_eq!(farm.output(&old, "fails", 0), b"said\n");
    assert_eq!(
        farm.get(&format!("/api/v1/cases/{}", passed.case_id)).json::<CaseHistory>().history.items[0].verdict,
        Passed
    );
    for page in [
        "runs/1",
        "runs/1/results/0",
        "runs/1?view=timeline",
        "failures/1",
        "series/1",
        "api/v1/runs/1/junit",
    ] {
        assert_eq!(farm.get(&format!("/{page}")).status, 200, "{page}");
    }

    let leftovers = "SELECT (SELECT count(*) FROM leases) + (SELECT count(*) FROM litter)";
    eventually("the collection", || (farm.count(leftovers) == 0).then_some(()));
    assert_eq!(["plain", "evidence", "both"].map(|content| has_blob(&farm, content)), [false, true, true]);
}

#[test]
fn a_past_day_s_partition_is_dropped_once_no_run_is_in_it() {
    let farm = Farm::start(&["--simulate", "1", "--keep-attempts", "1s"]);
    let waiting = farm.detach(&["--on", "arch=absent", "--wait-for-device"]);
    let age = "CREATE TABLE attempts_20200101 PARTITION OF attempts FOR VALUES FROM ('2020-01-01') TO ('2020-01-02');
               CREATE TABLE attempts_20200102 PARTITION OF attempts FOR VALUES FROM ('2020-01-02') TO ('2020-01-03');
               UPDATE runs SET day = '2020-01-02'";
    block_on(sqlx::raw_sql(age).execute(&mut farm.database())).unwrap();
    let left = || {
        farm.count("SELECT coalesce(sum(right(tablename, 1)::int), 0) FROM pg_tables WHERE tablename LIKE 'attempts_2020%'",
        )
    };
    eventually("the empty day to go", || (left() == 2).then_some(()));
    farm.say(&["cancel", &waiting]);
    eventually("the other to go", || (left() == 0).then_some(()));
    farm.run(&[&farm.numbered(2, "true")]).exits(0);
}

#[test]
fn an_unused_upload_is_collected_but_for_the_files_that_others_have() {
    let farm = Farm::start(&["--simulate", "1", "--keep-uploads", "3s"]);
    let stranger = Digest::of(b"another farm's");
    send(farm.request(Method::PUT, &format!("/api/v1/blobs/{stranger}")).body("another farm's"));
    let upload = |own: &str| {
        let suite = farm.numbered(1, "cat own common");
        [("own", own), ("common", "in both")]
            .iter()
            .for_each(|(name, content)| std::fs::write(format!("{suite}/{name}"), content).unwrap());
        suite
    };
    farm.say(&["register", &upload("registered")]).exits(0);
    farm.run(&[&upload("run once")]).exits(0);
    eventually("the collection", || (!has_blob(&farm, "run once")).then_some(()));
    assert!(["registered", "in both", "another farm's"].iter().all(|content| has_blob(&farm, content)));
    farm.say(&["rerun", "1", "--all"]).exits(2).complains(&["removed for its age"]);
    farm.run(&["--suite", "scripts"]).exits(0);
    farm.run(&[&upload("run once")]).exits(0);
}
