use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;

use cubecl_hip_sys::{ihipModule_t, textureReference};
use hipfarm_kernels::Module;

use super::{Buffer, Owned, own};
use crate::gpu::call;
use crate::{Called, Checked, Gpu, Stop};

pub struct LoadedModule<'gpu>(Owned<'gpu, ihipModule_t>);

/// A texture reference, which belongs to its module.
pub struct TextureReference<'module> {
    gpu: &'module Gpu,
    raw: *mut textureReference,
}

impl Gpu {
    /// Loads the module's code object from its file.
    #[track_caller]
    pub fn load_module(&self, module: &Module) -> Checked<LoadedModule<'_>> {
        let path =
            CString::new(self.code_object(module)?.into_os_string().into_vec()).map_err(Stop::failed)?;
        // SAFETY: the two calls are a pair, and the path outlives the first.
        Ok(LoadedModule(unsafe { own!(self, hipModuleLoad(path.as_ptr()), hipModuleUnload) }))
    }

    pub fn null_texture_reference(&self) -> TextureReference<'_> {
        TextureReference { gpu: self, raw: null_mut() }
    }
}

impl LoadedModule<'_> {
    #[track_caller]
    pub fn texture_reference(&self, name: &CStr) -> Checked<TextureReference<'_>> {
        let (gpu, mut raw) = (self.0.gpu, null_mut());
        // SAFETY: the module is live, and the output is a local.
        unsafe { call!(gpu, hipModuleGetTexRef(&mut raw, self.0.raw, name.as_ptr())) }.succeeds()?;
        Ok(TextureReference { gpu, raw })
    }
}

impl<'module> TextureReference<'module> {
    /// Binds the buffer's first `bytes`. An `offset` of `None` is passed as null.
    pub fn set_address<T>(
        &self,
        offset: Option<&mut usize>,
        buffer: &Buffer<'_, T>,
        bytes: usize,
    ) -> Called<'module> {
        let offset = offset.map_or(null_mut(), std::ptr::from_mut);
        // SAFETY: each pointer is good or null, and the call only records the range.
        unsafe { call!(self.gpu, hipTexRefSetAddress(offset, self.raw, buffer.memory.raw, bytes)) }
    }

    #[track_caller]
    pub fn address(&self) -> Checked<usize> {
        let mut address = null_mut();
        // SAFETY: the reference is live or null, and the output is a local.
        unsafe { call!(self.gpu, hipTexRefGetAddress(&mut address, self.raw)) }.succeeds()?;
        Ok(address.addr())
    }
}
