//! Owners of HIP's resources. Each releases its resource when dropped, and a release that fails
//! fails the case. Methods that return [`crate::Called`] leave the status for the case to judge.

mod event;
mod hold;
mod launch;
mod memory;
mod module;
mod stream;

use std::panic::Location;

pub use event::{Event, EventFlags};
pub use hold::Hold;
pub use launch::{Argument, FunctionAttributes, Launch};
pub use memory::{Buffer, Plain};
pub use module::{LoadedModule, TextureReference};
pub use stream::Stream;

use crate::{Called, Gpu};

/// A raw handle, with the call that releases it.
struct Owned<'gpu, T> {
    gpu: &'gpu Gpu,
    raw: *mut T,
    release: unsafe fn(&'gpu Gpu, *mut T) -> Called<'gpu>,
    made: &'static Location<'static>,
}

impl<T> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        // SAFETY: `own!` pairs the handle with its release, and this is the only release.
        self.gpu.released(unsafe { (self.release)(self.gpu, self.raw) }, self.made);
    }
}

/// Makes a resource with a call whose first argument receives the handle, and gives its [`Owned`].
macro_rules! own {
    ($gpu:expr, $make:ident($($argument:expr),*), $release:ident) => {{
        let mut raw = std::ptr::null_mut();
        $crate::gpu::call!($gpu, $make(&mut raw $(, $argument)*)).succeeds()?;
        let made = std::panic::Location::caller();
        super::Owned { gpu: $gpu, raw, release: |gpu, raw| $crate::gpu::call!(gpu, $release(raw)), made }
    }};
}
use own;
