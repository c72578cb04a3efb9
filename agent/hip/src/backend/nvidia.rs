//! HIP on NVIDIA, mapped as HIP's own headers map it: runtime calls to `libcudart`, module calls to
//! `libcuda`. The two use HIP's status numbers. Nothing here checks an argument or makes up a
//! status, or the negative cases would test this file.
#![allow(non_snake_case)]

use std::ptr::null_mut;
use std::sync::OnceLock;

use cubecl_hip_sys as hip;
use cudarc::runtime::sys::{cudaDeviceAttr, cudaFuncAttributes};
use hipfarm_kernels::{Kernel, Module};

use super::library::{Installation, Library};
use super::rtc::Compiler;
use super::{Runtime, Version, between_events};
use crate::calls::*;

const TOOLKIT: Installation = Installation {
    variable: "CUDA_PATH",
    usual_folder: "/usr/local/cuda",
    suffixes: &[".so.13", ".so.12", ".so"],
};
const DRIVER: Installation =
    Installation { variable: "LD_LIBRARY_PATH", usual_folder: "/usr/local/nvidia", suffixes: &[".so.1"] };

type Handle = *mut c_void;

/// Declares the CUDA functions in use. After `for`, a function names the HIP call that it serves
/// with the very same arguments.
macro_rules! cuda {
    (
        direct { $($library:ident $name:ident($($argument:ident: $type:ty),*) for $hip:ident;)* }
        helpers { $($helper_library:ident $helper:ident($($helper_type:ty),*);)* }
        translated { $($translated:item)* }
    ) => {
        pub struct Nvidia {
            $($name: unsafe extern "C" fn($($type),*) -> Status,)*
            $($helper: unsafe extern "C" fn($($helper_type),*) -> Status,)*
            compiler: OnceLock<Result<Compiler, String>>,
        }

        impl Nvidia {
            fn resolve(libraries: Libraries) -> Result<Nvidia, String> {
                // SAFETY: the types are those of CUDA's headers, with opaque handles under HIP's names.
                unsafe {
                    Ok(Nvidia {
                        $($name: libraries.$library.function(stringify!($name))?,)*
                        $($helper: libraries.$helper_library.function(stringify!($helper))?,)*
                        compiler: OnceLock::new(),
                    })
                }
            }
        }

        impl Calls for Nvidia {
            $(unsafe fn $hip(&self, $($argument: $type),*) -> Status {
                // SAFETY: the two functions have one contract.
                unsafe { (self.$name)($($argument),*) }
            })*
            $($translated)*
        }
    };
}

struct Libraries {
    driver: &'static Library,
    runtime: &'static Library,
}

cuda! {
    direct {
        driver cuInit(flags: c_uint) for hipInit;
        runtime cudaDriverGetVersion(version: *mut c_int) for hipDriverGetVersion;
        runtime cudaRuntimeGetVersion(version: *mut c_int) for hipRuntimeGetVersion;
        runtime cudaGetLastError() for hipGetLastError;
        runtime cudaGetDeviceCount(count: *mut c_int) for hipGetDeviceCount;
        runtime cudaSetDevice(ordinal: c_int) for hipSetDevice;
        driver cuDeviceGet(device: *mut hipDevice_t, ordinal: c_int) for hipDeviceGet;
        driver cuDeviceGetName(name: *mut c_char, size: c_int, device: hipDevice_t) for hipDeviceGetName;
        runtime cudaDeviceGetPCIBusId(address: *mut c_char, size: c_int, ordinal: c_int) for hipDeviceGetPCIBusId;
        driver cuDeviceGetUuid_v2(uuid: *mut hipUUID, device: hipDevice_t) for hipDeviceGetUuid;
        driver cuDeviceTotalMem_v2(bytes: *mut usize, device: hipDevice_t) for hipDeviceTotalMem;
        runtime cudaDeviceSynchronize() for hipDeviceSynchronize;
        runtime cudaMalloc(pointer: *mut Handle, bytes: usize) for hipMalloc;
        runtime cudaFree(pointer: Handle) for hipFree;
        runtime cudaFreeHost(pointer: Handle) for hipHostFree;
        runtime cudaHostGetDevicePointer(mapped: *mut Handle, host: Handle, flags: c_uint) for hipHostGetDevicePointer;
        runtime cudaMemcpy(to: Handle, from: *const c_void, bytes: usize, kind: hipMemcpyKind) for hipMemcpy;
        runtime cudaMemset(to: Handle, value: c_int, bytes: usize) for hipMemset;
        runtime cudaStreamCreate(stream: *mut hipStream_t) for hipStreamCreate;
        runtime cudaStreamDestroy(stream: hipStream_t) for hipStreamDestroy;
        runtime cudaStreamQuery(stream: hipStream_t) for hipStreamQuery;
        runtime cudaStreamSynchronize(stream: hipStream_t) for hipStreamSynchronize;
        runtime cudaEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) for hipEventCreateWithFlags;
        runtime cudaEventDestroy(event: hipEvent_t) for hipEventDestroy;
        runtime cudaEventRecord(event: hipEvent_t, stream: hipStream_t) for hipEventRecord;
        runtime cudaEventSynchronize(event: hipEvent_t) for hipEventSynchronize;
        runtime cudaLaunchKernel(
            function: *const c_void, grid: dim3, block: dim3, arguments: *mut Handle, shared_bytes: usize,
            stream: hipStream_t
        ) for hipLaunchKernel;
        driver cuModuleLoad(module: *mut hipModule_t, path: *const c_char) for hipModuleLoad;
        driver cuModuleUnload(module: hipModule_t) for hipModuleUnload;
        driver cuModuleGetTexRef(
            texture: *mut *mut textureReference, module: hipModule_t, name: *const c_char
        ) for hipModuleGetTexRef;
        driver cuTexRefGetAddress_v2(address: *mut Handle, texture: *const textureReference) for hipTexRefGetAddress;
        driver cuTexRefSetAddress_v2(
            offset: *mut usize, texture: *mut textureReference, address: Handle, bytes: usize
        ) for hipTexRefSetAddress;
    }
    helpers {
        runtime cudaDeviceGetAttribute(*mut c_int, cudaDeviceAttr, c_int);
        runtime cudaHostAlloc(*mut Handle, usize, c_uint);
        runtime cudaFuncGetAttributes(*mut cudaFuncAttributes, *const c_void);
        runtime cudaLibraryLoadData(*mut Handle, *const u8, Handle, Handle, c_uint, Handle, Handle, c_uint);
        runtime cudaLibraryGetKernel(*mut Handle, Handle, *const c_char);
    }
    translated {
        unsafe fn hipDeviceGetAttribute(&self, value: *mut c_int, attribute: hipDeviceAttribute_t, ordinal: c_int) -> Status {
            // SAFETY: the two functions have one contract.
            cuda_attribute(attribute)
                .map_or(Status::MISSING, |attribute| unsafe { (self.cudaDeviceGetAttribute)(value, attribute, ordinal) })
        }

        unsafe fn hipHostMalloc(&self, pointer: *mut Handle, bytes: usize, flags: c_uint) -> Status {
            // HIP defines its two coherence flags as 0 on NVIDIA; the others have CUDA's values.
            let flags = flags & !(hip::hipHostMallocCoherent | hip::hipHostMallocNonCoherent);
            // SAFETY: the two functions have one contract.
            unsafe { (self.cudaHostAlloc)(pointer, bytes, flags) }
        }

        unsafe fn hipFuncGetAttributes(&self, attributes: *mut hipFuncAttributes, function: *const c_void) -> Status {
            // SAFETY: zeroes are valid for CUDA's struct. A null `attributes` goes on as null, and
            // any other is the caller's to write.
            unsafe {
                let mut theirs: cudaFuncAttributes = std::mem::zeroed();
                let target = if attributes.is_null() { null_mut() } else { &raw mut theirs };
                let status = (self.cudaFuncGetAttributes)(target, function);
                if status == Status::SUCCESS && !attributes.is_null() {
                    attributes.write(hip_attributes(&theirs));
                }
                status
            }
        }

        unsafe fn hipExtLaunchKernel(
            &self, function: *const c_void, grid: dim3, block: dim3, arguments: *mut Handle, shared_bytes: usize,
            stream: hipStream_t, start: hipEvent_t, stop: hipEvent_t, _flags: c_int,
        ) -> Status {
            // SAFETY: the caller vouches for the launch.
            let launch = || unsafe { self.hipLaunchKernel(function, grid, block, arguments, shared_bytes, stream) };
            // SAFETY: the caller vouches for the stream and the events.
            unsafe { between_events(self, stream, [start, stop], launch) }
        }
    }
}

fn cuda_attribute(attribute: hipDeviceAttribute_t) -> Option<cudaDeviceAttr> {
    use cudaDeviceAttr::*;
    Some(match attribute {
        hip::hipDeviceAttribute_t_hipDeviceAttributeComputeCapabilityMajor => {
            cudaDevAttrComputeCapabilityMajor
        }
        hip::hipDeviceAttribute_t_hipDeviceAttributeComputeCapabilityMinor => {
            cudaDevAttrComputeCapabilityMinor
        }
        hip::hipDeviceAttribute_t_hipDeviceAttributeMaxSharedMemoryPerBlock => {
            cudaDevAttrMaxSharedMemoryPerBlock
        }
        hip::hipDeviceAttribute_t_hipDeviceAttributeMaxThreadsPerBlock => cudaDevAttrMaxThreadsPerBlock,
        hip::hipDeviceAttribute_t_hipDeviceAttributeMultiprocessorCount => cudaDevAttrMultiProcessorCount,
        _ => return None,
    })
}

fn hip_attributes(theirs: &cudaFuncAttributes) -> hipFuncAttributes {
    hipFuncAttributes {
        binaryVersion: theirs.binaryVersion,
        cacheModeCA: theirs.cacheModeCA,
        constSizeBytes: theirs.constSizeBytes,
        localSizeBytes: theirs.localSizeBytes,
        maxDynamicSharedSizeBytes: theirs.maxDynamicSharedSizeBytes,
        maxThreadsPerBlock: theirs.maxThreadsPerBlock,
        numRegs: theirs.numRegs,
        preferredShmemCarveout: theirs.preferredShmemCarveout,
        ptxVersion: theirs.ptxVersion,
        sharedSizeBytes: theirs.sharedSizeBytes,
    }
}

impl Nvidia {
    pub fn load() -> Result<Nvidia, String> {
        let libraries =
            Libraries { driver: DRIVER.open("libcuda")?.leak(), runtime: TOOLKIT.open("libcudart")?.leak() };
        Nvidia::resolve(libraries).map_err(|lack| format!("{lack}; CUDA 12.8 or later is needed"))
    }

    fn compiler(&self) -> Result<&Compiler, String> {
        let load = || Compiler::load(TOOLKIT.open("libnvrtc")?.leak(), "nvrtc", "CUBIN");
        self.compiler.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl Runtime for Nvidia {
    fn decode_version(&self, version: u32) -> Version {
        Version(version / 1000, version % 1000 / 10, 0)
    }

    fn target(&self, ordinal: c_int) -> Result<String, String> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to locals.
        let status = unsafe {
            let get = self.cudaDeviceGetAttribute;
            get(&mut major, cudaDeviceAttr::cudaDevAttrComputeCapabilityMajor, ordinal)
                .and_then(|| get(&mut minor, cudaDeviceAttr::cudaDevAttrComputeCapabilityMinor, ordinal))
        };
        status.or_explain("cudaDeviceGetAttribute").map(|()| format!("sm_{major}{minor}"))
    }

    fn spell_uuid(&self, uuid: [u8; 16], name: &str) -> Option<String> {
        let kind = if name.contains(" MIG ") { "MIG" } else { "GPU" };
        Some(format!("{kind}-{}", uuid::Uuid::from_bytes(uuid)))
    }

    fn compiler_version(&self) -> Result<String, String> {
        self.compiler()?.version()
    }

    fn compile(&self, module: &Module, target: &str) -> Result<Vec<u8>, String> {
        match module.ptx {
            Some(ptx) => Ok([ptx.as_bytes(), b"\0"].concat()),
            None => self.compiler()?.compile(module, &format!("--gpu-architecture={target}")),
        }
    }

    fn register(&self, image: &'static [u8], kernel: &'static Kernel) -> Result<*const c_void, String> {
        let (mut library, mut function, none) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the image is whole and lives on, there are no options, and the outputs are locals.
        unsafe {
            (self.cudaLibraryLoadData)(&mut library, image.as_ptr(), none, none, 0, none, none, 0)
                .or_explain("cudaLibraryLoadData")?;
            (self.cudaLibraryGetKernel)(&mut function, library, kernel.name.as_ptr())
                .or_explain("cudaLibraryGetKernel")?;
        }
        Ok(function)
    }
}
