//! The child process that an agent runs cases in. It carries out one request at a time.
//!
//! Built-in cases run in the worker itself. For any other suite the worker is the supervisor of the
//! suite's programs, and the reaper of whatever they leave behind.

mod built_in;
mod handle;
pub mod keeper;
mod link;
mod mps;
mod output;
mod supervisor;

use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use hipfarm_proto::wire::CaseList;
use hipfarm_proto::wire::worker_event::Event;
use hipfarm_proto::wire::worker_request::Request;

pub use self::built_in::{describe, run_here};
pub use self::handle::{Overlay, Remains, Unsound, Worker};
use self::link::Link;
pub use self::mps::MPS_FOLDER_VARIABLE;
use crate::{account, adapters, processes, telemetry};

/// The whole life of `hipfarm worker KERNEL_CACHE [USER GROUP GROUP…]`.
pub fn main(mut arguments: impl Iterator<Item = std::ffi::OsString>) -> Result<()> {
    hipfarm_cases::serve_as_partner_if_asked();
    // Opened first, since the cases' user has no way through the agent's folder.
    let kernel_cache = std::fs::File::open(arguments.next().context("only an agent starts a worker")?)?;
    let ids = arguments.map(|id| id.to_string_lossy().parse()).collect::<Result<Vec<u32>, _>>()?;
    if let [user, group, groups @ ..] = &ids[..] {
        account::become_user(*user, *group, &Vec::from_iter(groups.iter().copied().map(Into::into)))
            .context("can't become the cases' user")?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut link = runtime.block_on(async { Link::open() })?;
    // Its own session keeps a terminal's Ctrl-C from looking like a crash of the case.
    nix::unistd::setsid()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    nix::sys::prctl::set_name(c"hipfarm-worker")?;
    // A case's crash is a result, and must not take minutes or fill the disk with a core file.
    let _ = nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0);

    runtime.block_on(async {
        let (mut built_in, mut supervisor) = (
            built_in::Runner::new(format!("/proc/self/fd/{}", kernel_cache.as_raw_fd())),
            supervisor::Supervisor::default(),
        );
        loop {
            let answer = match link.request().await {
                Request::Discover(_) => Ok(Event::Discovered(built_in::discover())),
                Request::List(checkout) => {
                    let listed = adapters::list(checkout).await;
                    processes::end_descendants();
                    listed.map(|cases| Event::Listed(CaseList { cases }))
                }
                Request::Execute(job) if job.cases.iter().any(|case| !case.is_built_in()) => {
                    supervisor.execute(&mut link, job).await.map(Event::Done)
                }
                Request::Execute(job) => built_in.execute(&mut link, &job).map(Event::Done),
                Request::Gauge(gauge) => Ok(Event::Readings(telemetry::read(&gauge.devices))),
                Request::ServeMps(job) => mps::serve(&mut link, job).await.map(Event::Done),
                Request::Stop(_) => continue,
            };
            link.say(answer.unwrap_or_else(|error| Event::Error(format!("{error:#}"))));
        }
    })
}
