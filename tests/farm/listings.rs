//! How a run comes by its cases.

use hipfarm_proto::Verdict::Passed;

use crate::support::*;

#[test]
fn only_uploaded_commands_are_spared_a_second_listing() {
    let farm = Farm::simulating(1);
    let listings_after = |settings: &str, case: &str| {
        let suite = farm.scripts(settings, &[(case, "true", "")]);
        farm.run(&[&suite]).exits(0).report().assert_verdicts(&[(Passed, &[case])]);
        farm.count("SELECT count(*) FROM leases WHERE positions = '{}'")
    };
    assert_eq!(["one", "one", "two", "one"].map(|case| listings_after("", case)), [1, 1, 2, 2]);
    let installed = format!("path = '{}'", farm.path("state").display());
    assert_eq!(["one", "one"].map(|case| listings_after(&installed, case)), [3, 4]);
}

#[test]
fn very_many_new_cases_run_before_they_are_indexed() {
    let (mut farm, some) =
        (Farm::simulating(2), ["--suite", "hip-empty", "--filter", "Empty_[12]????", "--filter", "Empty_7"]);
    let mut blocker = farm.database();
    block_on(sqlx::raw_sql("BEGIN; LOCK TABLE cases IN SHARE MODE").execute(&mut blocker)).unwrap();
    let run = farm.detach(&some);
    eventually("results", || (farm.count("SELECT count(*) FROM attempts") == 20_001).then_some(()));
    assert_eq!(farm.count("SELECT count(*) FROM cases"), 0);

    // The next coordinator has to take the indexing up.
    farm.kill_and_restart();
    let report = farm.wait(&run).exits(0).report();
    assert_eq!((report.run.counts.of(Passed), report.of("Empty_7").position), (20_001, 0));

    // With no device, a run is sealed in the transaction that plans it.
    for selection in [&some[..], &some[..2]] {
        farm.say(&[&["run", "--on", "backend=hip"], selection].concat()).exits(3);
    }
    assert_eq!(farm.count("SELECT count(*) FROM case_lists"), 2);
    assert_eq!(farm.count("SELECT count(*) FROM cases"), 100_000);
    let named_rightly = "SELECT count(*) FROM case_lists, unnest(case_ids) WITH ORDINALITY AS listed (case_id, place)
                         JOIN cases c ON c.id = case_id WHERE cardinality(case_ids) = 100000 AND name = 'Empty_' || place - 1";
    assert_eq!(farm.count(named_rightly), 100_000);
}
