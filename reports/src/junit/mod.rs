//! JUnit XML, in both directions. Neither holds a whole file in memory.

mod read;
mod write;

pub use read::read;
pub use write::{FOOTER, header, test_cases};

/// JUnit has fewer words than there are verdicts, so an exported case also names its own.
const VERDICT_PROPERTY: &str = "hipfarm.verdict";
