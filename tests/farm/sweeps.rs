//! Storing sweeps, and their nights.

use hipfarm_proto::api::{Night, NightState, Page, Priority, Run};
use hipfarm_proto::settings::Sweep;
use reqwest::Method;

use crate::support::*;

const NIGHTLY: &str = "[[sweep]]\nname = 'nightly'\nsuites = ['hip']\nfilter = ['*NoWork']\non.backend = 'sim'\ncron = '0 2 29 2 *'\nzone = 'Europe/Berlin'\n";

fn nights(farm: &Farm) -> Vec<Night> {
    farm.get("/api/v1/nights").json::<Page<Night>>().items
}

fn make_due(farm: &Farm, ago: &str) {
    block_on(async {
        let db = sqlx::PgPool::connect(&farm.database_url()).await?;
        sqlx::query("UPDATE schedules SET due_at = now() - $1::interval").bind(ago).execute(&db).await
    })
    .unwrap();
}

#[test]
fn a_file_is_applied_whole_or_not_at_all() {
    let farm = Farm::simulating(0);
    let stored = || farm.get("/api/v1/sweeps").json::<Page<Sweep>>().items;
    assert!(
        farm.apply(NIGHTLY, &["--dry-run"]).exits(0).stdout.starts_with("add sweep nightly")
            && stored().is_empty()
    );
    farm.apply(NIGHTLY, &[]).exits(0).complains(&["Made 1 change"]);
    let before = stored();
    farm.apply(&format!("\u{feff}{}", NIGHTLY.replace('\n', "\r\n")), &[])
        .exits(0)
        .complains(&["Made 0 changes"]);
    let earlier = NIGHTLY.replace("0 2 ", "0 1 ");
    assert_eq!(
        farm.apply(&earlier, &["--dry-run"]).stdout,
        "change sweep nightly\n  - cron = \"0 2 29 2 *\"\n  + cron = \"0 1 29 2 *\"\n"
    );

    let mistakes = [
        (earlier.replace("0 1 ", "0 25 "), ["line 6", "not a cron line"]),
        (earlier.replace("29 2", "30 2"), ["line 6", "ever due"]),
        (earlier.replace("Berlin", "Berlinn"), ["line 7", "not a time zone"]),
        (earlier.replace("on.backend", "on.gpu"), ["line 5", "not a device key"]),
        (earlier.replace("'hip'", "'hipp'"), ["hipp", "no suite is registered"]),
        (
            format!("{earlier}[[expectation]]\nsuite = 'hip'\ncases = ['[*']\nreason = 'a'"),
            ["expectation at line 8", "[*"],
        ),
        (format!("{earlier}{earlier}"), ["sweep at line 8", "twice"]),
    ];
    for (file, words) in mistakes {
        farm.apply(&file, &[]).exits(2).complains(&words);
    }
    std::fs::write(
        farm.path("farm.toml"),
        format!("{earlier}[[destination]]\nname = 'a'\nservice = 'slack'\nsecret = 'HIPFARM_SECRET_A'"),
    )
    .unwrap();
    say(farm
        .command(&["apply", text(&farm.path("farm.toml"))])
        .env("HIPFARM_TOKEN", farm.new_token("runner")))
    .exits(3)
    .complains(&["admin"]);
    farm.apply("", &[]).exits(0);
    assert_eq!(stored(), before);
    assert!(
        farm.apply("", &["--prune"]).exits(0).stdout.starts_with("remove sweep nightly")
            && stored().is_empty()
    );
}

#[test]
fn each_time_fires_once_however_many_coordinators_there_are() {
    let farm = Farm::simulating(1);
    let _others = [farm.server(), farm.server()];
    for (label, position) in [("new", "2"), ("old", "1")] {
        farm.say(&["build", label, "--branch", "main", "--position", position]).exits(0);
    }
    farm.apply(
        &(NIGHTLY.replace("0 2 29 2 *", "*/2 * * * * *") + "branch = 'main'\nenv.a = {}\nenv.b.MODE = 'b'"),
        &[],
    )
    .exits(0);
    eventually("some nights", || (nights(&farm).len() >= 4).then_some(()));
    farm.apply("", &["--prune"]).exits(0);
    let (nights, runs) = (nights(&farm), farm.get("/api/v1/runs").json::<Page<Run>>().items);
    assert!(nights.windows(2).all(|two| two[0].due_at > two[1].due_at));
    assert!(
        nights.iter().all(|night| night.runs.len() == if night.state == NightState::Started { 2 } else { 0 })
    );
    assert_eq!(runs.len(), nights.iter().map(|night| night.runs.len()).sum::<usize>());
    assert!(
        runs.iter().all(|run| run.build.as_deref() == Some("new") && run.request.priority() == Priority::Low)
    );
}

#[test]
fn a_missed_or_overlapping_night_is_recorded() {
    let farm = Farm::simulating(1);
    farm.say(&["devices", "drain", &farm.devices()[0].uuid]).exits(0);
    farm.apply(NIGHTLY, &[]).exits(0);
    for (nth, (ago, state)) in [
        ("2 hours", NightState::Missed),
        ("20 minutes", NightState::Started),
        ("1 minute", NightState::Overlapped),
    ]
    .into_iter()
    .enumerate()
    {
        make_due(&farm, ago);
        assert_eq!(
            eventually("the night", || Some(nights(&farm)).filter(|all| all.len() > nth))[0].state,
            state
        );
    }
    let start = || send(farm.request(Method::POST, "/api/v1/sweeps/nightly/start")).status;
    assert_eq!(start(), 409);
    farm.say(&["cancel", "1"]).exits(0);
    assert_eq!(start(), 201);
    assert!(farm.get("/sweeps").text().contains("run 1 of the night before was still going"));
}
