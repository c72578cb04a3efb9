//! Known failures, and disabled cases.

use hipfarm_proto::Verdict::*;
use hipfarm_proto::api::{Page, Proposal};

use crate::support::*;

#[test]
fn an_expectation_holds_for_its_cases_devices_versions_and_days() {
    let farm = Farm::simulating(1);
    let expected = [
        ("known*", "owner = 'ann'\nlink = 'https://bugs.example.com/1'\nexpires = 2999-01-01"),
        ("flake*", "kind = 'flake'"),
        ("off", "kind = 'disabled'"),
        ("expired", "expires = 2020-01-01"),
        ("other arch", "arch = ['gfx942']"),
        ("this version", "arch = ['SIM']\nfrom_version = '0.9'\nbefore_version = '1.10'"),
        ("other version", "before_version = '1.0.0'"),
    ];
    let table = |(cases, more)| {
        format!("[[expectation]]\nsuite = 'scripts'\ncases = ['{cases}']\nreason = 'bug 1'\n{more}\n")
    };
    farm.apply(&expected.map(table).concat(), &[]).exits(0).complains(&["Made 7 changes"]);
    let failing = ["known", "flake", "off", "expired", "other arch", "this version", "other version"]
        .map(|name| (name, "false", ""));
    let suite = farm.scripts(
        "",
        &[&failing[..], &[("known, mended", "true", ""), ("flake, passing", "true", "")]].concat(),
    );
    let report = farm.run(&[&suite]).exits(1).report();
    report.assert_verdicts(&[
        (ExpectedFailure, &["known", "flake", "this version"]),
        (UnexpectedPass, &["known, mended"]),
        (Passed, &["flake, passing"]),
        (Skipped, &["off"]),
        (Failed, &["expired", "other arch", "other version"]),
    ]);
    assert!(report.message("known").starts_with("bug 1 (ann, https://bugs.example.com/1)"));
}

#[test]
fn a_disabled_list_is_imported_and_its_cases_that_pass_are_proposed() {
    let farm = Farm::simulating(1);
    let list = farm.path("disabled.json");
    let entries = "\"=== these hang ===\", \"Unit_mended\", \"Unit_broken\", \"Unit_flake\",\n#if defined gfx942\n\"Unit_elsewhere\",\n#endif\n";
    std::fs::write(&list, format!("{{ \"DisabledTests\": [\n{entries}] }}")).unwrap();
    farm.apply(&farm.say(&["expect", text(&list), "--suite", "scripts"]).exits(0).stdout, &[]).exits(0);
    let flake = "echo >> $STATE/n; [ $(wc -l < $STATE/n) != 3 ]";
    let cases = [
        ("Unit_mended", "true", ""),
        ("Unit_broken", "false", ""),
        ("Unit_flake", flake, ""),
        ("Unit_elsewhere", "true", ""),
    ];
    let suite = farm.scripts("probe_disabled = true", &cases);
    let report = farm.run(&[&suite]).exits(0).report();
    assert_eq!(
        (report.run.counts.of(Skipped), report.message("Unit_broken")),
        (3, "these hang (disabled in disabled.json)")
    );
    let proposed = eventually("a proposal", || {
        Some(farm.get("/api/v1/proposals").json::<Page<Proposal>>().items).filter(|it| !it.is_empty())
    });
    assert_eq!(proposed.iter().map(|it| &*it.case).collect::<Vec<_>>(), ["Unit_mended"]);
    assert!(farm.get("/expectations").text().contains("Disabled, but passing now"));
}
