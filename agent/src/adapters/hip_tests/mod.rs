//! The conventions of AMD's hip-tests, on top of its framework.

mod disabled;
mod remarks;

use anyhow::Result;
use hipfarm_proto::suite::Config;
use hipfarm_proto::wire::Skip;
use hipfarm_proto::wire::case::Launch as How;
use hipfarm_proto::{Case, Globs, Isolation, Kind};

pub use self::disabled::to_expectations;
pub use self::remarks::Remarks;
use super::Suite;

/// These set the visibility variables themselves, so they can reach every GPU of the host.
const CHOOSE_THEIR_OWN_DEVICES: [&str; 8] = [
    "Unit_hip*_MaskedDevices",
    "Unit_hipSetDevice_*{VisibleDevice,vdDevices}List",
    "Unit_hipSetDevice_SubsetOfAvailableDevices",
    "Unit_hipMalloc_ChildConcurrency{Default,Multi}Gpu",
    "Unit_NoGpuTst_*",
    "Unit_hipGetDeviceCount_HideDevices",
    "Unit_hipDeviceGetP2PAttribute_Negative",
    "Unit_hipP2pLinkTypeAndHopFunc",
];

pub fn apply_conventions(suite: &Suite, config: &Config, cases: &mut [Case]) -> Result<()> {
    let whole_host = Globs::new(&CHOOSE_THEIR_OWN_DEVICES.map(String::from))?;
    let disabled = disabled::load(suite, config)?;
    for case in cases {
        case.skips.extend(
            disabled.iter().filter(|(names, _)| names.matches(&case.name)).map(|(_, skip)| skip.clone()),
        );
        if whole_host.matches(&case.name) {
            case.isolate(Isolation::Host);
        }
        if matches!(case.launch, Some(How::Catch2(_))) {
            apply_tags(case);
        }
    }
    Ok(())
}

fn apply_tags(case: &mut Case) {
    if case.name.starts_with("Performance_") {
        case.set_kind(Kind::Benchmark);
    }
    for tag in case.tags.clone() {
        let skip = |only_on| Skip {
            reason: format!("tagged [{tag}]"),
            only_on,
            not_on: Vec::new(),
            disabled: false,
        };
        match tag.to_lowercase().as_str() {
            "disabled" => case.skips.push(Skip { disabled: true, ..skip(Vec::new()) }),
            "multigpu" => (case.peers, case.skip_without_peers) = (1, true),
            "benchmark" | "!benchmark" | "performance" => case.set_kind(Kind::Benchmark),
            other => case
                .skips
                .extend(other.strip_prefix("exclude_").map(|target| skip(vec![device_word(target)]))),
        }
    }
}

/// The farm's word for one of hip-tests' targets. An architecture keeps its name.
fn device_word(target: &str) -> String {
    match target {
        "amd" | "amd_linux" => "hip".into(),
        "nvidia" | "nvidia_linux" => "cuda".into(),
        architecture => architecture.into(),
    }
}
