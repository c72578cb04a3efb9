//! Runs built-in cases in the worker's own process, on a context that stays warm between them.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hipfarm_cases::BuiltIn;
use hipfarm_hip::{Description, Gpu, Platform};
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::{Discovered, Done, Execute, Finished, Started};
use hipfarm_proto::{Attempt, Backend, Device, Invalid};

use super::{Link, output};

fn platform(backend: Backend) -> Platform {
    match backend {
        Backend::Hip => Platform::Amd,
        Backend::Cuda => Platform::Nvidia,
        Backend::Sim => Platform::Simulated,
    }
}

/// The back end's devices. One without a UUID is left for the agent to name.
pub fn describe(backend: Backend) -> Result<Vec<Device>, String> {
    let device = |found: Description| Device {
        uuid: found.uuid.unwrap_or_default(),
        backend: backend.into(),
        arch: found.arch,
        name: found.name,
        driver: found.driver,
        runtime: found.runtime.to_string(),
        pci_address: found.pci_address,
        memory_bytes: found.memory_bytes as u64,
        lanes: 0,
    };
    Ok(platform(backend).devices()?.into_iter().map(device).collect())
}

pub fn discover() -> Discovered {
    let mut discovered = Discovered::default();
    for (vendor, backend) in [("AMD", Backend::Hip), ("NVIDIA", Backend::Cuda)] {
        match describe(backend) {
            Ok(devices) => discovered.devices.extend(devices),
            Err(absence) => discovered.absences.push(format!("{vendor}: {absence}")),
        }
    }
    discovered
}

/// Runs cases on the first device in this very process, for a debugger or profiler to watch.
pub fn run_here(
    suite: &str,
    names: &[String],
    simulated: bool,
    kernel_cache: &Path,
) -> Result<impl Iterator<Item = Attempt> + use<>> {
    let find =
        |name: &String| BuiltIn::find(suite, name).ok_or(Invalid(format!("{suite} has no case {name:?}")));
    let cases = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    let open = |platform| Gpu::open(platform, kernel_cache);
    let opened = match simulated {
        true => open(Platform::Simulated),
        false => open(Platform::Amd)
            .or_else(|amd| open(Platform::Nvidia).map_err(|nvidia| format!("AMD: {amd}; NVIDIA: {nvidia}"))),
    };
    let gpu =
        opened.map_err(|cause| anyhow!("no GPU was found ({cause}); to do without one, add --simulate"))?;
    Ok(cases.into_iter().map(move |case| case.run(&gpu)))
}

pub struct Runner {
    kernel_cache: String,
    gpu: Option<Gpu>,
    libraries: Vec<String>,
}

fn open(device: &Device, kernel_cache: &str) -> Result<Gpu> {
    let gpu = Gpu::open(platform(device.backend()), kernel_cache.as_ref())
        .map_err(|cause| anyhow!("can't open {}: {cause}", device.uuid))?;
    let Description { uuid, pci_address, arch, name, .. } = gpu.description();
    let is_the_one = uuid.as_ref().map_or(*pci_address == device.pci_address, |uuid| *uuid == device.uuid);
    ensure!(
        is_the_one && *name == device.name && (*arch == device.arch || device.backend() == Backend::Sim),
        "the device's identity has changed: asked for {} ({}, {}), the runtime gave {} ({name}, {arch})",
        device.uuid,
        device.name,
        device.arch,
        uuid.as_ref().unwrap_or(pci_address)
    );
    Ok(gpu)
}

impl Runner {
    pub fn new(kernel_cache: String) -> Runner {
        Runner { kernel_cache, gpu: None, libraries: Vec::new() }
    }

    pub fn execute(&mut self, link: &mut Link, job: &Execute) -> Result<Done> {
        let gpu = match &mut self.gpu {
            Some(gpu) => gpu,
            unopened => unopened
                .insert(open(job.device.as_ref().context("no device was given")?, &self.kernel_cache)?),
        };
        let own_output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        for (index, case) in (0..).zip(&job.cases) {
            let built_in = BuiltIn::find(&job.suite, &case.name)
                .with_context(|| format!("this agent lacks {}", case.name))?;
            link.say(Event::Started(Started {
                index,
                expectation: built_in.expected_crash(gpu).unwrap_or_default().into(),
            }));
            let mut attempt = built_in.run(gpu);
            // Looking takes longer than a small case, so it is done once for each batch.
            if index == 0 && gpu.platform() != Platform::Simulated {
                self.libraries = crate::runtime::loaded_here();
            }
            attempt.libraries.clone_from(&self.libraries);
            std::io::stdout().flush()?;
            output::take(&own_output).give_to(&mut attempt);
            let failed = attempt.outcome().is_failure();
            link.say_later(Event::Finished(Finished {
                index,
                attempt: Some(attempt),
                ..Finished::default()
            }));
            if failed {
                break;
            }
        }
        Ok(Done::default())
    }
}
