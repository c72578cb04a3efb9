use cubecl_hip_sys::{hipEventBlockingSync, hipEventDefault, ihipEvent_t};

use super::{Owned, Stream, own};
use crate::gpu::call;
use crate::{Checked, Gpu};

#[derive(Clone, Copy, Debug)]
pub struct EventFlags(u32);

impl EventFlags {
    pub const DEFAULT: EventFlags = EventFlags(hipEventDefault);
    pub const BLOCKING_SYNC: EventFlags = EventFlags(hipEventBlockingSync);
}

pub struct Event<'gpu>(Owned<'gpu, ihipEvent_t>);

impl Gpu {
    #[track_caller]
    pub fn event(&self, flags: EventFlags) -> Checked<Event<'_>> {
        // SAFETY: the two calls are a pair.
        Ok(Event(unsafe { own!(self, hipEventCreateWithFlags(flags.0), hipEventDestroy) }))
    }
}

impl Event<'_> {
    #[track_caller]
    #[inline]
    pub fn record(&self, stream: &Stream<'_>) -> Checked {
        // SAFETY: both handles are live.
        unsafe { call!(self.0.gpu, hipEventRecord(self.0.raw, stream.raw())) }.succeeds()
    }

    #[track_caller]
    #[inline]
    pub fn synchronize(&self) -> Checked {
        // SAFETY: the event is live.
        unsafe { call!(self.0.gpu, hipEventSynchronize(self.0.raw)) }.succeeds()
    }
}
