use std::sync::atomic::{AtomicU32, Ordering};

use cubecl_hip_sys::{hipHostMallocCoherent, hipHostMallocMapped};
use hipfarm_kernels::basic;

use super::{Launch, Owned, Stream, own};
use crate::calls::c_void;
use crate::gpu::call;
use crate::{Checked, Gpu};

/// The kernel gives up after this long, so that a stopped host can't keep a device busy.
const LIMIT_NS: u64 = 10_000_000_000;

/// A kernel that keeps a stream busy until it is released or dropped. Unlike a delay, it can't end
/// too early, and takes no longer than the case needs.
pub struct Hold<'gpu> {
    /// Freeing pinned memory waits for the device, so the flag outlives the kernel.
    flag: Owned<'gpu, c_void>,
}

impl Gpu {
    #[track_caller]
    pub fn hold(&self, stream: &Stream<'_>) -> Checked<Hold<'_>> {
        let flags = hipHostMallocMapped | hipHostMallocCoherent;
        let mut mapped = std::ptr::null_mut();
        // SAFETY: the first two calls are a pair, and the third is given that memory and a local.
        let hold = unsafe {
            let flag = own!(self, hipHostMalloc(size_of::<u32>(), flags), hipHostFree);
            call!(self, hipHostGetDevicePointer(&mut mapped, flag.raw, 0)).succeeds()?;
            Hold { flag }
        };
        hold.set(0);
        stream.launch(Launch::of(&basic::HOLD, &[&mapped.expose_provenance(), &LIMIT_NS]))?;
        Ok(hold)
    }
}

impl Hold<'_> {
    fn set(&self, value: u32) {
        // SAFETY: the flag is live, aligned host memory, which the host touches only through here.
        unsafe { AtomicU32::from_ptr(self.flag.raw.cast()) }.store(value, Ordering::SeqCst);
    }

    pub fn release(&self) {
        self.set(1);
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
