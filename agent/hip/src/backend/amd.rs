//! AMD's own runtime: each call of the table goes straight to the symbol of its name.
#![allow(non_snake_case)]

use std::ptr::null_mut;
use std::sync::OnceLock;

use cubecl_hip_sys::hipDeviceProp_tR0600;
use hipfarm_kernels::{Kernel, Module};

use super::library::{Installation, Library};
use super::rtc::Compiler;
use super::{Runtime, Version, text_of};
use crate::calls::*;

const ROCM: Installation =
    Installation { variable: "ROCM_PATH", usual_folder: "/opt/rocm", suffixes: &[".so.7", ".so.6", ".so"] };

pub struct Amd {
    symbols: Symbols,
    library: &'static Library,
    compiler: OnceLock<Result<Compiler, String>>,
}

macro_rules! resolve {
    ($($name:ident($($argument:ident: $type:ty),*) since $major:literal $minor:literal;)*) => {
        struct Symbols {
            $($name: Option<unsafe extern "C" fn($($type),*) -> Status>,)*
        }

        impl Symbols {
            #[cfg(not(feature = "hip-sys"))]
            fn load() -> Result<(Symbols, &'static Library), String> {
                let library = ROCM.open("libamdhip64")?.leak();
                // SAFETY: `calls.rs` holds each signature to the generated bindings.
                Ok((unsafe { Symbols { $($name: library.function(stringify!($name)).ok(),)* } }, library))
            }

            /// Takes only addresses from hip-sys. Its types describe HIP 5.4, and its statuses are
            /// enums, for which a newer code would be undefined behaviour.
            #[cfg(feature = "hip-sys")]
            fn load() -> Result<(Symbols, &'static Library), String> {
                // SAFETY: each address is that of the C function whose signature `calls.rs` checks.
                let symbols = unsafe {
                    Symbols {
                        $($name: std::mem::transmute::<*const (), Option<unsafe extern "C" fn($($type),*) -> Status>>(
                            hip_sys::hiprt::$name as *const (),
                        ),)*
                    }
                };
                Ok((symbols, Library::linked().leak()))
            }
        }

        impl Amd {
            pub fn resolves(&self, call: Call) -> bool {
                match call {
                    $(Call::$name => self.symbols.$name.is_some(),)*
                }
            }
        }

        impl Calls for Amd {
            $(unsafe fn $name(&self, $($argument: $type),*) -> Status {
                // SAFETY: the caller's contract is the C function's.
                self.symbols.$name.map_or(Status::MISSING, |call| unsafe { call($($argument),*) })
            })*
        }
    };
}
with_calls!(resolve);

/// What clang emits for `__hipRegisterFatBinary`. The runtime also takes a bare code object in it.
#[repr(C)]
struct FatBinary {
    magic: u32,
    version: u32,
    image: *const u8,
    unused: *const c_void,
}

type RegisterFatBinary = unsafe extern "C" fn(*const FatBinary) -> *mut c_void;
type Unused = *mut c_void;
#[rustfmt::skip]
type RegisterFunction = unsafe extern "C" fn(
    *mut c_void, *const c_void, *const c_char, *const c_char, c_uint, Unused, Unused, Unused, Unused, Unused,
);

impl Amd {
    pub fn load() -> Result<Amd, String> {
        let (symbols, library) = Symbols::load()?;
        Ok(Amd { symbols, library, compiler: OnceLock::new() })
    }

    fn compiler(&self) -> Result<&Compiler, String> {
        let load = || Compiler::load(ROCM.open("libhiprtc")?.leak(), "hiprtc", "Code");
        self.compiler.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Checks that the symbols needed besides the table are there.
    pub fn resolves_helpers(&self) -> Result<(), String> {
        self.properties_call().and(self.registration_calls()).and(self.compiler()).map(drop)
    }

    fn properties_call(
        &self,
    ) -> Result<unsafe extern "C" fn(*mut hipDeviceProp_tR0600, c_int) -> Status, String> {
        // SAFETY: the signature is that of the generated bindings.
        unsafe { self.library.function("hipGetDevicePropertiesR0600") }
            .map_err(|_| "it is older than ROCm 6.0".into())
    }

    fn registration_calls(&self) -> Result<(RegisterFatBinary, RegisterFunction), String> {
        // SAFETY: the signatures are those that clang calls, which old binaries keep from changing.
        unsafe {
            Ok((
                self.library.function("__hipRegisterFatBinary")?,
                self.library.function("__hipRegisterFunction")?,
            ))
        }
    }
}

impl Runtime for Amd {
    fn decode_version(&self, version: u32) -> Version {
        Version(version / 10_000_000, version / 100_000 % 100, version % 100_000)
    }

    fn target(&self, ordinal: c_int) -> Result<String, String> {
        let get = self.properties_call()?;
        // SAFETY: the struct is plain data, for which zeroes are valid, and the call only fills it.
        unsafe {
            let mut properties: hipDeviceProp_tR0600 = std::mem::zeroed();
            get(&mut properties, ordinal).or_explain("hipGetDeviceProperties")?;
            Ok(text_of(&properties.gcnArchName))
        }
    }

    /// The bytes are the hexadecimal digits themselves, or `XX` on a card without a UUID.
    fn spell_uuid(&self, uuid: [u8; 16], _name: &str) -> Option<String> {
        uuid.iter().all(u8::is_ascii_hexdigit).then(|| format!("GPU-{}", String::from_utf8_lossy(&uuid)))
    }

    /// hipRTC has called itself 9.0 in every release, so the runtime's version is added.
    fn compiler_version(&self) -> Result<String, String> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.hipRuntimeGetVersion(&mut version) }.or_explain("hipRuntimeGetVersion")?;
        Ok(format!("{} {version}", self.compiler()?.version()?))
    }

    fn compile(&self, module: &Module, target: &str) -> Result<Vec<u8>, String> {
        self.compiler()?.compile(module, &format!("--offload-arch={target}"))
    }

    /// The launch and attribute calls take only an address that the compiler registered. It is just
    /// a key, so the kernel's own static serves.
    fn register(&self, image: &'static [u8], kernel: &'static Kernel) -> Result<*const c_void, String> {
        let (register_binary, register_function) = self.registration_calls()?;
        let binary = FatBinary { magic: 0x4849_5046, version: 1, image: image.as_ptr(), unused: null_mut() };
        let (key, name, none) = (std::ptr::from_ref(kernel).cast(), kernel.name.as_ptr(), null_mut());
        // SAFETY: the runtime keeps these pointers, and all of them are good for the life of the process.
        unsafe {
            let modules = register_binary(Box::leak(Box::new(binary)));
            if modules.is_null() {
                return Err("__hipRegisterFatBinary refused the code object".into());
            }
            register_function(modules, key, name, name, c_uint::MAX, none, none, none, none, none);
        }
        Ok(key)
    }
}
