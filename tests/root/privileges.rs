//! What a case can reach when its agent was started as root.

use hipfarm_proto::Verdict::Passed;

use crate::support::*;

#[test]
fn a_case_reaches_neither_root_nor_the_farms_secrets() {
    crate::require_root();
    let farm = Farm::simulating(1);
    let (data, id) = (farm.path("data"), farm.process.0.id());
    let secrets = ["client.env", "admin.token", "agent/key", "agent/spool/reserve", "postgres/PG_VERSION"]
        .map(|it| data.join(it));
    assert!(secrets.iter().all(|secret| secret.exists()));
    let secrets: Vec<&str> = secrets.iter().map(|secret| text(secret)).collect();
    let reads_none =
        format!("for file in {} /proc/{id}/environ; do ! head -c1 $file || exit 1; done", secrets.join(" "));
    let (is_refused, owner) = (
        format!("! kill -0 {id}"),
        std::os::unix::fs::MetadataExt::uid(&data.join("postgres").metadata().unwrap()),
    );
    let is_nobody = format!(
        "[ $(id -u) != 0 ] && [ $(id -u) != {owner} ] && ! id -G | grep -w 0 && grep 'NoNewPrivs:.1' /proc/$$/status"
    );
    let cases = [
        ("is unprivileged", &*is_nobody, ""),
        ("reads no secret", &*reads_none, ""),
        ("signals no agent", &*is_refused, ""),
        (
            "writes in its own places",
            "touch new $HOME/new $HIPFARM_ARTIFACTS/new && echo >> hipfarm.toml",
            "",
        ),
    ];
    let report = farm.run(&[&farm.scripts("", &cases)]).exits(0).report();
    assert_eq!(
        (report.run.counts.of(Passed), report.of("writes in its own places").attempts[0].artifacts.len()),
        (4, 1)
    );

    let mut same_user = hipfarm(&[
        "run",
        "--local",
        "--simulate",
        "1",
        "--case-user",
        "postgres",
        "--data",
        text(&farm.path("other")),
    ]);
    say(&mut same_user).exits(2).complains(&["runs the farm's PostgreSQL"]);
}
