//! The device as a case sees it: with sections, parameters and measurements.

use std::cell::RefCell;
use std::fmt::Debug;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use hipfarm_hip::{Checked, Fault, Stop};
use hipfarm_proto::Measurement;

const WARM_UPS: usize = 100;
const SAMPLES: usize = 1000;

pub struct Gpu<'worker> {
    /// What the case calls, through the fault if one is on.
    device: hipfarm_hip::Gpu,
    /// What the harness calls.
    sound: &'worker hipfarm_hip::Gpu,
    section: RefCell<Vec<String>>,
    report: RefCell<Report>,
}

/// What came of a case.
#[derive(Default)]
pub struct Report {
    /// Each with the path of its section, which is empty outside any.
    pub stops: Vec<(String, Stop)>,
    pub measurements: Vec<Measurement>,
}

impl Deref for Gpu<'_> {
    type Target = hipfarm_hip::Gpu;

    fn deref(&self) -> &Self::Target {
        &self.device
    }
}

impl Gpu<'_> {
    pub(crate) fn run(
        sound: &hipfarm_hip::Gpu,
        fault: Option<Fault>,
        body: fn(&Gpu<'_>) -> Checked,
    ) -> Report {
        let gpu = Gpu {
            device: sound.with_fault(fault),
            sound,
            section: RefCell::default(),
            report: RefCell::default(),
        };
        gpu.guard(|| body(&gpu));
        gpu.report.into_inner()
    }

    /// Runs a part of the case, which passes only if it also leaves the device clean.
    fn guard(&self, body: impl FnOnce() -> Checked) {
        let panicked = |_| Err(Stop::Failed("the case panicked; see its output".into()));
        let ran = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(panicked);
        let stop = match (ran, self.sound.settle()) {
            (Err(failure @ Stop::Failed(_)), _) | (_, Err(failure)) | (Err(failure), _) => failure,
            (Ok(()), Ok(())) => return,
        };
        self.report.borrow_mut().stops.push((self.section.borrow().join(" / "), stop));
    }

    /// Runs a named part of the case from a clean state. The case goes on after a section fails.
    pub fn section(&self, name: &str, body: impl FnOnce() -> Checked) {
        self.section.borrow_mut().push(name.into());
        // After a crash, the output is all that says which section it was.
        println!("section: {}", self.section.borrow().join(" / "));
        self.guard(body);
        self.section.borrow_mut().pop();
    }

    /// Runs a section for each value of a parameter.
    pub fn each<T: Debug>(
        &self,
        parameter: &str,
        values: impl IntoIterator<Item = T>,
        body: impl Fn(T) -> Checked,
    ) {
        for value in values {
            self.section(&format!("{parameter} = {value:?}"), || body(value));
        }
    }

    /// Takes a measurement, as a section. Each iteration returns the part of it that was [`timed`].
    pub fn measure(&self, name: &str, mut iteration: impl FnMut() -> Checked<Duration>) {
        self.section(name, || {
            let mut samples = Vec::with_capacity(WARM_UPS + SAMPLES);
            for _ in 0..WARM_UPS + SAMPLES {
                samples.push(iteration()?.as_secs_f64());
            }
            let name = self.section.borrow().join("/");
            self.report.borrow_mut().measurements.push(Measurement::new(
                name,
                "s",
                samples.split_off(WARM_UPS),
            ));
            Ok(())
        });
    }

    /// Skips the case, with the reason, unless the condition holds.
    pub fn skip_unless(&self, condition: bool, reason: &str) -> Checked {
        if condition { Ok(()) } else { Err(Stop::Skipped(reason.into())) }
    }
}

/// How long `work` takes on the host's clock.
#[inline]
pub fn timed(work: impl FnOnce() -> Checked) -> Checked<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}

#[cfg(test)]
mod tests {
    use hipfarm_hip::{Call, Launch, Platform, Status};

    use super::*;

    fn stops(fault: Option<Fault>, body: fn(&Gpu<'_>) -> Checked) -> Vec<String> {
        let cache = tempfile::tempdir().unwrap();
        let device = hipfarm_hip::Gpu::open(Platform::Simulated, cache.path()).unwrap();
        Gpu::run(&device, fault, body)
            .stops
            .iter()
            .map(|(section, stop)| format!("{section}: {stop:?}"))
            .collect()
    }

    #[test]
    fn a_failed_release_fails_its_section_and_no_other() {
        let fault = Fault::Lie { call: Call::hipStreamDestroy, real: Status::SUCCESS, told: Status::UNKNOWN };
        let stops = stops(Some(fault), |gpu| {
            gpu.each("streams", [1, 0], |count| (0..count).try_for_each(|_| gpu.stream().map(drop)));
            Ok(())
        });
        assert_eq!(stops.len(), 1, "{stops:?}");
        assert!(
            stops[0].starts_with("streams = 1: Failed(\"agent/cases/src/harness/context.rs:"),
            "{stops:?}"
        );
        assert!(
            stops[0].contains("hipStreamDestroy returned hipErrorUnknown, expected hipSuccess"),
            "{stops:?}"
        );
    }

    #[test]
    fn an_error_that_the_case_ignores_still_fails_it() {
        let stops = stops(None, |gpu| gpu.buffer::<u8>(usize::MAX).map(drop).or(Ok(())));
        assert!(stops[0].contains("hipGetLastError returned hipErrorOutOfMemory"), "{stops:?}");
    }

    #[test]
    fn wrong_arguments_never_reach_the_kernel() {
        let stops = stops(None, |gpu| {
            gpu.null_stream().launch(Launch::of(&hipfarm_kernels::drills::SPIN, &[&1_u32]))
        });
        assert!(stops[0].contains("takes arguments of [8] bytes, not [4]"), "{stops:?}");
    }

    #[test]
    fn a_call_that_the_simulated_device_lacks_is_a_skip() {
        let stops =
            stops(None, |gpu| gpu.attribute(hipfarm_hip::Attribute::ComputeCapabilityMajor).map(drop));
        assert!(stops[0].contains("Skipped") && stops[0].contains("hipDeviceGetAttribute"), "{stops:?}");
    }
}
