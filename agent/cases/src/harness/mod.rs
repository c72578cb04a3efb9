//! What a case is written with, and what turns its run into an attempt.

mod checks;
mod context;
mod definition;
mod suites;

pub use definition::{DEFINITIONS, Definition};
pub use suites::{BuiltIn, catalogue};

/// All that a file of cases needs.
pub mod prelude {
    pub use hipfarm_case_macro::case;
    pub use hipfarm_hip::{
        Attribute, Call, Checked, EventFlags, Fault, Launch, Platform, Status, Stop, Version,
    };
    pub use hipfarm_kernels as kernels;
    pub use hipfarm_proto::Isolation;

    pub(crate) use super::checks::{check, check_eq, expect_status};
    pub use super::checks::{check_elements, seeded};
    pub use super::context::{Gpu, timed};
    pub use super::definition::{Catches, KnownFailure};
}
