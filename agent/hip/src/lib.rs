//! HIP for test cases: one table of calls, its back ends, and safe handles over them.
//!
//! The handles are safe for the host as far as the runtime is. What a kernel does with its pointers
//! is the kernel's affair, as in any HIP program.

pub mod backend;
mod calls;
mod error;
mod fault;
mod gpu;
mod handles;
mod kernel_cache;
mod status;

pub use backend::{Description, Platform, Version};
pub use calls::Call;
pub use error::{Called, Checked, Stop};
pub use fault::Fault;
pub use gpu::{Attribute, Gpu};
pub use handles::*;
pub use status::Status;
