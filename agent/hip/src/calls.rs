//! The table of HIP calls. A line added to it gives the call to the AMD back end and the fault
//! layer; the NVIDIA and simulated back ends lack it until they implement it.
#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments)]

pub use std::ffi::{c_char, c_int, c_uint, c_void};

pub use cubecl_hip_sys::{
    dim3, hipDevice_t, hipDeviceAttribute_t, hipEvent_t, hipFuncAttributes, hipMemcpyKind, hipModule_t,
    hipStream_t, hipUUID, textureReference,
};

pub use crate::Status;
use crate::Version;

/// Hands the table to the macro `$user`. `since` is a HIP version that is sure to have the call.
macro_rules! with_calls {
    ($user:ident) => {
        $user! {
            hipInit(flags: c_uint) since 4 0;
            hipDriverGetVersion(version: *mut c_int) since 4 0;
            hipRuntimeGetVersion(version: *mut c_int) since 4 0;
            hipGetLastError() since 4 0;

            hipGetDeviceCount(count: *mut c_int) since 4 0;
            hipSetDevice(ordinal: c_int) since 4 0;
            hipDeviceGet(device: *mut hipDevice_t, ordinal: c_int) since 4 0;
            hipDeviceGetAttribute(value: *mut c_int, attribute: hipDeviceAttribute_t, ordinal: c_int) since 4 0;
            hipDeviceGetName(name: *mut c_char, size: c_int, device: hipDevice_t) since 4 0;
            hipDeviceGetPCIBusId(address: *mut c_char, size: c_int, ordinal: c_int) since 4 0;
            hipDeviceGetUuid(uuid: *mut hipUUID, device: hipDevice_t) since 5 2;
            hipDeviceTotalMem(bytes: *mut usize, device: hipDevice_t) since 4 0;
            hipDeviceSynchronize() since 4 0;

            hipMalloc(pointer: *mut *mut c_void, bytes: usize) since 4 0;
            hipFree(pointer: *mut c_void) since 4 0;
            hipHostMalloc(pointer: *mut *mut c_void, bytes: usize, flags: c_uint) since 4 0;
            hipHostFree(pointer: *mut c_void) since 4 0;
            hipHostGetDevicePointer(mapped: *mut *mut c_void, host: *mut c_void, flags: c_uint) since 4 0;
            hipMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, kind: hipMemcpyKind) since 4 0;
            hipMemset(to: *mut c_void, value: c_int, bytes: usize) since 4 0;

            hipStreamCreate(stream: *mut hipStream_t) since 4 0;
            hipStreamDestroy(stream: hipStream_t) since 4 0;
            hipStreamQuery(stream: hipStream_t) since 4 0;
            hipStreamSynchronize(stream: hipStream_t) since 4 0;

            hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) since 4 0;
            hipEventDestroy(event: hipEvent_t) since 4 0;
            hipEventRecord(event: hipEvent_t, stream: hipStream_t) since 4 0;
            hipEventSynchronize(event: hipEvent_t) since 5 2;

            hipFuncGetAttributes(attributes: *mut hipFuncAttributes, function: *const c_void) since 4 0;
            hipLaunchKernel(
                function: *const c_void, grid: dim3, block: dim3, arguments: *mut *mut c_void,
                shared_bytes: usize, stream: hipStream_t
            ) since 4 0;
            hipExtLaunchKernel(
                function: *const c_void, grid: dim3, block: dim3, arguments: *mut *mut c_void,
                shared_bytes: usize, stream: hipStream_t, start: hipEvent_t, stop: hipEvent_t, flags: c_int
            ) since 5 5;

            hipModuleLoad(module: *mut hipModule_t, path: *const c_char) since 4 0;
            hipModuleUnload(module: hipModule_t) since 4 0;
            hipModuleGetTexRef(
                texture: *mut *mut textureReference, module: hipModule_t, name: *const c_char
            ) since 4 0;
            hipTexRefGetAddress(address: *mut *mut c_void, texture: *const textureReference) since 4 0;
            hipTexRefSetAddress(
                offset: *mut usize, texture: *mut textureReference, address: *mut c_void, bytes: usize
            ) since 4 0;
        }
    };
}
pub(crate) use with_calls;

macro_rules! declare {
    ($($name:ident($($argument:ident: $type:ty),*) since $major:literal $minor:literal;)*) => {
        /// Names a call of the table.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Call {
            $($name,)*
        }

        impl Call {
            pub const ALL: &[Call] = &[$(Call::$name,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Call::$name => stringify!($name),)*
                }
            }

            pub fn since(self) -> Version {
                match self {
                    $(Call::$name => Version($major, $minor, 0),)*
                }
            }
        }

        /// A HIP implementation. Each method has the contract of the C function of its name.
        #[allow(unused_variables, clippy::missing_safety_doc)]
        pub trait Calls: Send + Sync {
            $(unsafe fn $name(&self, $($argument: $type),*) -> Status {
                Status::MISSING
            })*
        }

        // Holds each signature to the generated bindings.
        $(const _: unsafe extern "C" fn($($type),*) -> cubecl_hip_sys::hipError_t = cubecl_hip_sys::$name;)*
    };
}
with_calls!(declare);
