//! A library for `LD_PRELOAD` that keeps a process's primary CUDA context, as CUDA's runtime API does
//! once anything has used it. The build script compiles it without `std`, to keep it small.

#![cfg_attr(panic = "abort", no_std)]

use core::ffi::{c_char, c_int, c_void};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;
const CUDA_SUCCESS: c_int = 0;
const CUDA_ERROR_NOT_INITIALIZED: c_int = 3;

type Retain = unsafe extern "C" fn(*mut *mut c_void, c_int) -> c_int;

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Retain>;
}

#[cfg(panic = "abort")]
#[panic_handler]
fn abort_on_panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

/// Takes a second reference, so that the caller's release is not the last.
///
/// # Safety
///
/// The arguments are as the driver's function of this name asks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDevicePrimaryCtxRetain(context: *mut *mut c_void, device: c_int) -> c_int {
    // SAFETY: The names end in NUL, `Retain` is that function's type in cuda.h, and it gets the caller's arguments.
    unsafe {
        let driver = dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY | RTLD_NOLOAD);
        let found = if driver.is_null() { None } else { dlsym(driver, c"cuDevicePrimaryCtxRetain".as_ptr()) };
        let Some(retain) = found else { return CUDA_ERROR_NOT_INITIALIZED };
        match retain(context, device) {
            CUDA_SUCCESS => retain(context, device),
            error => error,
        }
    }
}
