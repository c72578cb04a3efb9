//! Builds a Catch2 suite whose cases cost what those of upstream hip-tests do on an H200.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use crate::common::timed;
use crate::support::{Farm, say, text};

/// What a case does, its share of the suite, and the range of its work in seconds. The shares and
/// times follow 500 cases of hip-tests 6.1.2, each timed in a process of its own.
const MIX: [(&str, f64, f64, f64); 14] = [
    ("host", 0.025, 0.0, 0.0),
    ("query", 0.11, 0.0, 0.0),
    ("copy", 0.25, 0.0, 0.03),
    ("compute", 0.22, 0.005, 0.06),
    ("copy", 0.05, 0.06, 0.35),
    ("compute", 0.025, 0.3, 0.9),
    ("allocate", 0.014, 0.25, 0.8),
    // As `Unit_hipArray3DCreate_*` do, these make a context for each section, through the driver API.
    ("contexts", 0.042, 0.4, 4.7),
    ("delay", 0.03, 0.9, 5.0),
    ("skip", 0.13, 0.0, 0.0),
    ("fail", 0.042, 0.0, 0.0),
    ("crash", 0.012, 0.0, 0.0),
    ("hang", 0.004, 0.0, 0.0),
    // Each of these makes two cases: one that leaves an error behind, and one that then finds it.
    ("spoil", 0.022, 0.0, 0.0),
];
/// The executables' shares of the cases, as uneven as upstream's.
const EXECUTABLES: [usize; 9] = [28, 21, 19, 13, 6, 4, 4, 3, 2];
const HANG_LIMIT_S: u32 = 6;

/// A line of a list has a case's name, its kind and its seconds.
fn write_executables(folder: &Path, lists: &[String]) {
    let work = tempfile::tempdir().unwrap();
    let headers =
        std::env::var("CATCH2_2").map_or("/usr/include".into(), |prefix| format!("{prefix}/include"));
    std::fs::write(work.path().join("profile.cpp"), include_str!("profile.cpp")).unwrap();
    std::fs::write(work.path().join("kernels.cu"), include_str!("kernels.cu")).unwrap();
    let compile = [
        "-arch=native",
        "-std=c++17",
        "-I",
        &headers,
        "profile.cpp",
        "kernels.cu",
        "-lcuda",
        "-o",
        "profile",
    ];
    say(Command::new("nvcc").args(compile).current_dir(work.path())).exits(0);

    std::fs::create_dir(folder.join("unit")).unwrap();
    for (owner, list) in lists.iter().enumerate() {
        let executable = folder.join(format!("unit/Area{owner}Test"));
        say(Command::new("cp").arg(work.path().join("profile")).arg(text(&executable))).exits(0);
        std::fs::write(executable.with_extension("cases"), list).unwrap();
    }
}

/// In a new build, one case makes a GPU fault and another hangs, while others share the device with them.
pub fn mishaps() {
    let (farm, folder) = (Farm::start(&[]), tempfile::tempdir().unwrap());
    let list = |owner| format!("first_{owner} query 0\nsecond_{owner} delay 0.8\nthird_{owner} copy 0.1\n");
    write_executables(folder.path(), &Vec::from_iter((0..5).map(list)));
    let config =
        "name = 'a'\nkind = 'catch2'\nexecutables = ['unit/*Test']\ntimeout = '6s'\nisolation = 'shared'";
    std::fs::write(folder.path().join("hipfarm.toml"), config).unwrap();
    for (title, owner, kind) in
        [("sound", 0, "delay 0.8"), ("a fault", 1, "fault 0.3"), ("a hang", 2, "hang 0")]
    {
        let cases = folder.path().join(format!("unit/Area{owner}Test.cases"));
        std::fs::write(&cases, list(owner).replace("delay 0.8", kind)).unwrap();
        let (seconds, report) = timed(|| farm.say(&["run", "--json", text(folder.path())]).report());
        println!("{title}: {} in {seconds:.1} s", report.run.counts);
        for result in report.results.iter().filter(|result| result.attempts[0].outcome.is_failure()) {
            println!(
                "  {}: {:?}, first voided: {:?}",
                result.case, result.verdict, result.attempts[0].voided
            );
        }
        std::fs::write(cases, list(owner)).unwrap();
    }
}

/// Writes the suite, and returns the settings that the farm needs for it.
pub fn build(folder: &Path, cases: usize) -> String {
    let mut planned = Vec::new();
    for (kind, share, least, most) in MIX {
        let count = (share * cases as f64).round() as usize;
        planned.extend(
            (0..count)
                .map(|nth| (kind, least + (most - least) * ((nth as f64 + 0.5) / count as f64).powi(2))),
        );
    }
    // A fixed shuffle, which spreads each kind over the executables.
    let mut planned: Vec<_> = (0_u32..).zip(planned).collect();
    planned.sort_by_key(|(nth, _)| nth.wrapping_mul(0x9E37_79B1));

    let (mut tests, mut lists) = (String::new(), vec![String::new(); EXECUTABLES.len()]);
    let owners: Vec<usize> =
        EXECUTABLES.iter().enumerate().flat_map(|(owner, &share)| vec![owner; share]).collect();
    for (place, (nth, (kind, seconds))) in planned.iter().enumerate() {
        let owner = owners[place * owners.len() / planned.len()];
        for kind in [*kind].into_iter().chain((*kind == "spoil").then_some("spoilt")) {
            let (name, limit) = (format!("{kind}_{nth}"), if kind == "hang" { HANG_LIMIT_S } else { 60 });
            writeln!(lists[owner], "{name} {kind} {seconds}").unwrap();
            writeln!(tests, "add_test({name} unit/Area{owner}Test {name})").unwrap();
            writeln!(tests, "set_tests_properties({name} PROPERTIES TIMEOUT {limit} SKIP_REGULAR_EXPRESSION HIP_SKIP_THIS_TEST)").unwrap();
        }
    }
    write_executables(folder, &lists);
    std::fs::write(folder.join("CTestTestfile.cmake"), tests).unwrap();
    format!("[[override]]\ncases = ['hang_*']\ntimeout = '{HANG_LIMIT_S}s'")
}
