//! The built-in suites, and the judging of their cases.

use std::time::Instant;

use hipfarm_hip::Stop;
use hipfarm_proto::suite::{CANARY_SUITE, DEFAULT_SUITE, DRILLS_SUITE, FAULTS_SUITE};
use hipfarm_proto::{Attempt, Case, Isolation, Outcome};

use super::context::{Gpu, Report};
use super::definition::{Catches, DEFINITIONS, Definition, KnownFailure};

/// A case of a built-in suite.
pub struct BuiltIn {
    definition: &'static Definition,
    /// Set where the case runs against its fault, and passes by catching it.
    catches: Option<Catches>,
}

fn members(suite: &str) -> impl Iterator<Item = BuiltIn> {
    DEFINITIONS.iter().filter_map(move |definition| match (suite, definition.area()) {
        (DRILLS_SUITE, "drills") | (CANARY_SUITE, "canary") => Some(BuiltIn { definition, catches: None }),
        (_, "drills" | "canary") => None,
        (DEFAULT_SUITE, _) => Some(BuiltIn { definition, catches: None }),
        (FAULTS_SUITE, _) => Some(BuiltIn { definition, catches: Some(definition.catches?) }),
        _ => None,
    })
}

/// The cases of a built-in suite, by group and name.
pub fn catalogue(suite: &str) -> Vec<Case> {
    let listed = |member: BuiltIn| {
        let mut case = member.definition.case();
        if member.catches.is_some() {
            // A fault may leave the runtime in any state.
            case.isolate(Isolation::Fresh);
        }
        case
    };
    let mut cases: Vec<Case> = members(suite).map(listed).collect();
    cases.sort_by(|a, b| (&a.group, &a.name).cmp(&(&b.group, &b.name)));
    cases
}

impl BuiltIn {
    pub fn find(suite: &str, name: &str) -> Option<BuiltIn> {
        members(suite).find(|member| member.definition.name == name)
    }

    fn known_failures(
        &self,
        device: &hipfarm_hip::Gpu,
    ) -> impl Iterator<Item = &'static KnownFailure> + Clone {
        let (platform, version) = (device.platform(), device.description().runtime);
        self.definition.known.iter().filter(move |known| known.platform == platform && version < known.before)
    }

    /// Why the case is expected to take its process down on this device, if it is.
    pub fn expected_crash(&self, device: &hipfarm_hip::Gpu) -> Option<&'static str> {
        self.known_failures(device).find(|known| known.crashes).map(|known| known.reason)
    }

    pub fn run(&self, device: &hipfarm_hip::Gpu) -> Attempt {
        let start = Instant::now();
        let report = Gpu::run(device, self.catches.map(|Catches(fault, _)| fault), self.definition.body);
        let duration_ns = start.elapsed().as_nanos() as u64;
        let expectation = self.expectation(device, &report).unwrap_or_default();
        let mut attempt = Attempt { duration_ns, ..judge(report) };
        match (self.catches, attempt.outcome()) {
            (None, _) => attempt.expectation = expectation,
            (Some(_), Outcome::Skipped) => {}
            (Some(Catches(fault, check)), outcome) => {
                let said = std::mem::take(&mut attempt.message);
                match outcome {
                    Outcome::Failed if said.contains(check) => {
                        attempt.conclude(Outcome::Passed, format!("caught: {said}"))
                    }
                    Outcome::Failed => {
                        attempt.message = format!("{fault:?} should fail at {check:?}, but: {said}")
                    }
                    _ => attempt.conclude(Outcome::Failed, format!("the case passed in spite of {fault:?}")),
                }
            }
        }
        attempt
    }

    /// The known failures' reasons, unless some other section failed too.
    fn expectation(&self, device: &hipfarm_hip::Gpu, report: &Report) -> Option<String> {
        let known = self.known_failures(device);
        let mut failed = report.stops.iter().filter(|(_, stop)| matches!(stop, Stop::Failed(_)));
        let all_known = failed.all(|(section, _)| known.clone().any(|known| known.section == section));
        all_known.then(|| known.map(|known| known.reason).collect::<Vec<_>>().join("; "))
    }
}

/// A failure outranks a skip, and a case with a skipped section has not passed.
fn judge(Report { stops, measurements }: Report) -> Attempt {
    let (mut failures, mut skips) = (Vec::new(), Vec::new());
    for (section, stop) in stops {
        let (lines, words) = match stop {
            Stop::Failed(words) => (&mut failures, words),
            Stop::Skipped(words) => (&mut skips, words),
        };
        lines.push(if section.is_empty() { words } else { format!("[{section}] {words}") });
    }
    let attempt = match (failures.is_empty(), skips.is_empty()) {
        (false, _) => Attempt::new(Outcome::Failed, failures.join("\n")),
        (true, false) => Attempt::new(Outcome::Skipped, skips.join("\n")),
        (true, true) => Attempt::new(Outcome::Passed, ""),
    };
    Attempt { measurements, ..attempt }
}
