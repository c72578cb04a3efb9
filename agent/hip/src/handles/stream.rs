use cubecl_hip_sys::{hipStream_t, ihipStream_t};

use super::{Owned, own};
use crate::gpu::call;
use crate::{Called, Checked, Gpu};

pub struct Stream<'gpu> {
    pub(super) gpu: &'gpu Gpu,
    /// None for the null stream.
    created: Option<Owned<'gpu, ihipStream_t>>,
}

impl Gpu {
    pub fn null_stream(&self) -> Stream<'_> {
        Stream { gpu: self, created: None }
    }

    /// A new stream that synchronises with the null stream.
    #[track_caller]
    pub fn stream(&self) -> Checked<Stream<'_>> {
        // SAFETY: the two calls are a pair.
        let created = unsafe { own!(self, hipStreamCreate(), hipStreamDestroy) };
        Ok(Stream { gpu: self, created: Some(created) })
    }
}

impl<'gpu> Stream<'gpu> {
    pub(super) fn raw(&self) -> hipStream_t {
        self.created.as_ref().map_or(std::ptr::null_mut(), |created| created.raw)
    }

    pub fn query(&self) -> Called<'gpu> {
        // SAFETY: the stream is live.
        unsafe { call!(self.gpu, hipStreamQuery(self.raw())) }
    }

    #[track_caller]
    pub fn synchronize(&self) -> Checked {
        // SAFETY: the stream is live.
        unsafe { call!(self.gpu, hipStreamSynchronize(self.raw())) }.succeeds()
    }
}
