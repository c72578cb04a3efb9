use std::marker::PhantomData;

use cubecl_hip_sys::{hipMemcpyKind_hipMemcpyDeviceToHost, hipMemcpyKind_hipMemcpyHostToDevice};

use super::{Owned, own};
use crate::calls::c_void;
use crate::gpu::call;
use crate::{Checked, Gpu};

/// Fills memory that nothing has written yet, so that a missing write shows as a wrong value.
const POISON: u8 = 0xA5;

/// Data that can be copied to and from a device.
///
/// # Safety
/// Every bit pattern must be a valid value, and the type must have no padding.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: it is a primitive number.
        unsafe impl Plain for $type {}
    )*};
}
plain!(i8, u8, i16, u16, i32, u32, i64, u64, usize, f32, f64);

// SAFETY: an array has no padding between its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Device memory.
pub struct Buffer<'gpu, T> {
    pub(super) memory: Owned<'gpu, c_void>,
    count: usize,
    element: PhantomData<T>,
}

impl Gpu {
    #[track_caller]
    fn allocate<T: Plain>(&self, count: usize) -> Checked<Buffer<'_, T>> {
        // SAFETY: the two calls are a pair.
        let memory = unsafe { own!(self, hipMalloc(count.saturating_mul(size_of::<T>())), hipFree) };
        Ok(Buffer { memory, count, element: PhantomData })
    }

    /// Room for `count` elements, filled with poison.
    #[track_caller]
    pub fn buffer<T: Plain>(&self, count: usize) -> Checked<Buffer<'_, T>> {
        let buffer = self.allocate(count)?;
        // SAFETY: the range is the buffer's.
        unsafe { call!(self, hipMemset(buffer.memory.raw, POISON.into(), buffer.bytes())) }.succeeds()?;
        Ok(buffer)
    }

    #[track_caller]
    pub fn upload<T: Plain>(&self, values: &[T]) -> Checked<Buffer<'_, T>> {
        let buffer = self.allocate(values.len())?;
        let (to, from) = (buffer.memory.raw, values.as_ptr().cast());
        // SAFETY: both sides have that many bytes.
        unsafe { call!(self, hipMemcpy(to, from, buffer.bytes(), hipMemcpyKind_hipMemcpyHostToDevice)) }
            .succeeds()?;
        Ok(buffer)
    }

    /// `hipFree(nullptr)`, the customary way to have the runtime set itself up.
    #[track_caller]
    pub fn free_null(&self) -> Checked {
        // SAFETY: freeing null is allowed.
        unsafe { call!(self, hipFree(std::ptr::null_mut())) }.succeeds()
    }
}

impl<T: Plain> Buffer<'_, T> {
    pub fn address(&self) -> usize {
        self.memory.raw.addr()
    }

    pub fn bytes(&self) -> usize {
        self.count * size_of::<T>()
    }

    #[track_caller]
    pub fn download(&self) -> Checked<Vec<T>> {
        let mut values = Vec::<T>::with_capacity(self.count);
        let (to, from) = (values.as_mut_ptr().cast::<c_void>(), self.memory.raw);
        // SAFETY: both sides have that many bytes, and the poison makes valid values of a `Plain`
        // type whether or not the copy happens.
        unsafe {
            to.write_bytes(POISON, self.bytes());
            values.set_len(self.count);
            call!(self.memory.gpu, hipMemcpy(to, from, self.bytes(), hipMemcpyKind_hipMemcpyDeviceToHost))
                .succeeds()?;
        }
        Ok(values)
    }
}
