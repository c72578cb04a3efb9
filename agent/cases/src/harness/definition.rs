//! What `#[case]` records. Each builder method is one of its settings.
#![allow(unsafe_code, reason = "linkme places the definitions in a link section")]

use hipfarm_hip::{Checked, Fault, Platform, Version};
use hipfarm_proto::{Case, Isolation, Kind};

use super::context::Gpu;

#[linkme::distributed_slice]
pub static DEFINITIONS: [Definition];

pub struct Definition {
    pub(super) name: &'static str,
    module: &'static str,
    pub(super) body: fn(&Gpu<'_>) -> Checked,
    kind: Kind,
    isolation: Isolation,
    timeout_s: u64,
    pub(super) catches: Option<Catches>,
    pub(super) known: &'static [KnownFailure],
}

/// A fault in the behaviour that a case tests, and the words of the check that it must fail at.
#[derive(Clone, Copy)]
pub struct Catches(pub Fault, pub &'static str);

/// A true finding about a vendor's runtime. The case stays as it is, and its failure is expected.
pub struct KnownFailure {
    pub platform: Platform,
    /// The first version that is not known to fail.
    pub before: Version,
    pub section: &'static str,
    /// The failure takes the process down.
    pub crashes: bool,
    pub reason: &'static str,
}

impl Definition {
    pub const fn new(name: &'static str, module: &'static str, body: fn(&Gpu<'_>) -> Checked) -> Self {
        let (kind, isolation) = (Kind::Test, Isolation::Shared);
        Definition { name, module, body, kind, isolation, timeout_s: 60, catches: None, known: &[] }
    }

    /// It measures, so it gets a device and a process to itself.
    pub const fn benchmark(self) -> Self {
        Definition { kind: Kind::Benchmark, ..self }
    }

    pub const fn isolation(self, isolation: Isolation) -> Self {
        Definition { isolation, ..self }
    }

    pub const fn timeout_s(self, timeout_s: u64) -> Self {
        Definition { timeout_s, ..self }
    }

    pub const fn catches(self, catches: Catches) -> Self {
        Definition { catches: Some(catches), ..self }
    }

    pub const fn known(self, known: &'static [KnownFailure]) -> Self {
        Definition { known, ..self }
    }

    /// The folder that the case's file is in.
    pub(super) fn area(&self) -> &'static str {
        self.module.split("::").nth(1).unwrap_or_default()
    }

    pub(super) fn case(&self) -> Case {
        let mut case = Case {
            group: self.area().into(),
            name: self.name.into(),
            kind: self.kind.into(),
            isolation: self.isolation.into(),
            timeout_ms: self.timeout_s * 1000,
            ..Case::default()
        };
        case.isolate_by_nature();
        case
    }
}
