use std::ptr::{null, null_mut};

pub use cubecl_hip_sys::hipFuncAttributes as FunctionAttributes;
use hipfarm_kernels::Kernel;

use super::{Buffer, Plain, Stream};
use crate::calls::{c_void, dim3};
use crate::gpu::call;
use crate::{Called, Checked, Gpu, Stop};

/// A value for one of a kernel's parameters.
///
/// # Safety
/// `bytes` must give a pointer to that many readable bytes, good for as long as `self` is borrowed.
pub unsafe trait Argument {
    fn bytes(&self) -> (*const c_void, usize);
}

// SAFETY: the value is its own bytes.
unsafe impl<T: Plain> Argument for T {
    fn bytes(&self) -> (*const c_void, usize) {
        (std::ptr::from_ref(self).cast(), size_of::<T>())
    }
}

// SAFETY: a buffer is passed as its address, which it stores.
unsafe impl<T> Argument for Buffer<'_, T> {
    fn bytes(&self) -> (*const c_void, usize) {
        ((&raw const self.memory.raw).cast(), size_of::<usize>())
    }
}

/// A kernel with its arguments and a one-dimensional grid.
pub struct Launch<'a> {
    kernel: &'static Kernel,
    arguments: &'a [&'a dyn Argument],
    grid: dim3,
    block: dim3,
}

fn along_x(x: u32) -> dim3 {
    dim3 { x, y: 1, z: 1 }
}

impl<'a> Launch<'a> {
    /// A launch of a single thread.
    pub fn of(kernel: &'static Kernel, arguments: &'a [&'a dyn Argument]) -> Self {
        Launch { kernel, arguments, grid: along_x(1), block: along_x(1) }
    }

    pub fn over(self, blocks: u32, threads_per_block: u32) -> Self {
        Launch { grid: along_x(blocks), block: along_x(threads_per_block), ..self }
    }

    /// The runtime reads as many bytes as the kernel declares, so a mismatch is caught here first.
    #[track_caller]
    fn pointers(&self) -> Checked<Vec<*mut c_void>> {
        let (pointers, sizes): (Vec<_>, Vec<_>) =
            self.arguments.iter().map(|argument| argument.bytes()).unzip();
        let (name, declared) = (self.kernel.name, self.kernel.host.argument_sizes());
        if sizes != declared {
            return Err(Stop::failed(format!(
                "{name:?} takes arguments of {declared:?} bytes, not {sizes:?}"
            )));
        }
        Ok(pointers.into_iter().map(<*const c_void>::cast_mut).collect())
    }
}

impl Stream<'_> {
    #[track_caller]
    pub fn launch(&self, launch: Launch<'_>) -> Checked {
        let (function, mut arguments) = (self.gpu.function(launch.kernel)?, launch.pointers()?);
        let Launch { grid, block, .. } = launch;
        // SAFETY: the stream is live, and the arguments are the ones that the kernel declares.
        unsafe {
            call!(self.gpu, hipLaunchKernel(function, grid, block, arguments.as_mut_ptr(), 0, self.raw()))
        }
        .succeeds()
    }

    /// Launches through `hipExtLaunchKernel`, with no events and no flags.
    #[track_caller]
    pub fn launch_extended(&self, launch: Launch<'_>) -> Checked {
        let (function, mut arguments) = (self.gpu.function(launch.kernel)?, launch.pointers()?);
        let Launch { grid, block, .. } = launch;
        let (arguments, no_event) = (arguments.as_mut_ptr(), null_mut());
        // SAFETY: as for `launch`; the events are optional.
        unsafe {
            call!(
                self.gpu,
                hipExtLaunchKernel(function, grid, block, arguments, 0, self.raw(), no_event, no_event, 0)
            )
        }
        .succeeds()
    }
}

impl Gpu {
    #[track_caller]
    pub fn function_attributes(&self, kernel: &'static Kernel) -> Checked<FunctionAttributes> {
        // SAFETY: the struct is all integers. With every bit set, a field left unwritten shows.
        let mut attributes = unsafe {
            std::mem::transmute::<[u8; size_of::<FunctionAttributes>()], FunctionAttributes>([0xFF; _])
        };
        self.get_function_attributes(Some(&mut attributes), Some(kernel))?.succeeds()?;
        Ok(attributes)
    }

    /// `hipFuncGetAttributes`, with null for each argument that is `None`.
    #[track_caller]
    pub fn get_function_attributes(
        &self,
        attributes: Option<&mut FunctionAttributes>,
        kernel: Option<&'static Kernel>,
    ) -> Checked<Called<'_>> {
        let function = match kernel {
            Some(kernel) => self.function(kernel)?,
            None => null(),
        };
        // SAFETY: each pointer is good or null, and the runtime is documented to refuse null.
        Ok(unsafe {
            call!(self, hipFuncGetAttributes(attributes.map_or(null_mut(), std::ptr::from_mut), function))
        })
    }
}
