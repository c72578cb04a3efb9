//! The device that a worker holds, and the calls that concern all of it.

use std::collections::HashMap;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cubecl_hip_sys as hip;
use hipfarm_kernels::{Kernel, Module};

use crate::backend::{Runtime, device_count};
use crate::calls::{Calls, c_void};
use crate::fault::Faulty;
use crate::{Call, Called, Checked, Description, Fault, Platform, Status, Stop, kernel_cache};

/// Makes a call of the table, and gives its [`Called`].
macro_rules! call {
    ($gpu:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $crate::Called { gpu: $gpu, call: $crate::Call::$name, status: $gpu.calls().$name($($argument),*) }
    };
}
pub(crate) use call;

#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Attribute {
    ComputeCapabilityMajor = hip::hipDeviceAttribute_t_hipDeviceAttributeComputeCapabilityMajor,
    ComputeCapabilityMinor = hip::hipDeviceAttribute_t_hipDeviceAttributeComputeCapabilityMinor,
    /// AMD only. See [`Gpu::supports_images`].
    ImageSupport = hip::hipDeviceAttribute_t_hipDeviceAttributeImageSupport,
    MaxSharedMemoryPerBlock = hip::hipDeviceAttribute_t_hipDeviceAttributeMaxSharedMemoryPerBlock,
    MaxThreadsPerBlock = hip::hipDeviceAttribute_t_hipDeviceAttributeMaxThreadsPerBlock,
    MultiprocessorCount = hip::hipDeviceAttribute_t_hipDeviceAttributeMultiprocessorCount,
}

pub struct Gpu {
    device: Arc<Device>,
    faulty: Option<Faulty>,
}

struct Device {
    platform: Platform,
    runtime: &'static dyn Runtime,
    description: Description,
    kernel_cache: PathBuf,
    /// Launchable addresses, by the address of the [`Kernel`].
    functions: Mutex<HashMap<usize, usize>>,
    /// A `Drop` can't return its failure, so it waits here for [`Gpu::settle`].
    failed_release: Mutex<Option<Stop>>,
}

impl Gpu {
    /// Opens the first device that this process can see.
    pub fn open(platform: Platform, kernel_cache: &Path) -> Result<Gpu, String> {
        let runtime = platform.load()?;
        device_count(runtime)?;
        // SAFETY: the call takes no pointer.
        unsafe { runtime.hipSetDevice(0) }.or_explain("hipSetDevice")?;
        let device = Device {
            platform,
            runtime,
            description: platform.describe(runtime, 0)?,
            kernel_cache: kernel_cache.into(),
            functions: Mutex::default(),
            failed_release: Mutex::default(),
        };
        Ok(Gpu { device: Arc::new(device), faulty: None })
    }

    /// The same device, seen through the fault if there is one.
    pub fn with_fault(&self, fault: Option<Fault>) -> Gpu {
        Gpu {
            device: self.device.clone(),
            faulty: fault.map(|fault| Faulty { inner: self.device.runtime, fault }),
        }
    }

    pub fn platform(&self) -> Platform {
        self.device.platform
    }

    pub fn description(&self) -> &Description {
        &self.device.description
    }

    #[inline]
    pub(crate) fn calls(&self) -> &dyn Calls {
        match &self.faulty {
            Some(faulty) => faulty,
            None => self.device.runtime,
        }
    }

    /// Why a case may skip when the call is missing. A runtime that ought to have it has no excuse.
    pub(crate) fn excuse_for_lacking(&self, call: Call) -> Option<String> {
        let (name, version) = (call.name(), self.description().runtime);
        match self.platform() {
            Platform::Simulated => {
                Some(format!("the simulated device does not implement this use of {name}"))
            }
            Platform::Amd if version < call.since() => {
                Some(format!("{name} needs HIP {}, not {version}", call.since()))
            }
            Platform::Amd | Platform::Nvidia => None,
        }
    }

    #[track_caller]
    pub fn attribute(&self, attribute: Attribute) -> Checked<i32> {
        let mut value = -1;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, hipDeviceGetAttribute(&mut value, attribute as u32, 0)) }.succeeds()?;
        Ok(value)
    }

    /// The run-time compiler may be missing, or too old for the device.
    pub fn can_compile(&self, module: &Module) -> bool {
        self.code_object(module).is_ok()
    }

    /// Every NVIDIA GPU does, so CUDA has no attribute for it.
    #[track_caller]
    pub fn supports_images(&self) -> Checked<bool> {
        Ok(self.platform() == Platform::Nvidia || self.attribute(Attribute::ImageSupport)? != 0)
    }

    #[track_caller]
    pub fn synchronize(&self) -> Checked {
        // SAFETY: the call takes no arguments.
        unsafe { call!(self, hipDeviceSynchronize()) }.succeeds()
    }

    pub fn last_error(&self) -> Called<'_> {
        // SAFETY: the call takes no arguments.
        unsafe { call!(self, hipGetLastError()) }
    }

    pub(crate) fn forget_last_error(&self) {
        drop(self.last_error());
    }

    /// Checks that what has run left nothing wrong behind: a failed release, a failed kernel or an
    /// unread error. It leaves the device clean either way, unless the error is sticky.
    #[track_caller]
    pub fn settle(&self) -> Checked {
        let released = self.device.failed_release.lock().unwrap().take().map_or(Ok(()), Err);
        let synchronized = self.synchronize();
        released.and(synchronized).and(self.last_error().succeeds())
    }

    /// Judges the release of a handle that was made at `made`.
    pub(crate) fn released(&self, release: Called<'_>, made: &Location<'_>) {
        if let Err(stop) = release.gives_at(Status::SUCCESS, made) {
            self.device.failed_release.lock().unwrap().get_or_insert(stop);
        }
    }

    #[track_caller]
    pub(crate) fn code_object(&self, module: &Module) -> Checked<PathBuf> {
        let Device { runtime, kernel_cache, description, .. } = &*self.device;
        let line = Location::caller();
        kernel_cache::code_object(*runtime, kernel_cache, module, &description.target)
            .map_err(|cause| Stop::failed_at(line, format!("can't compile {}.hip: {cause}", module.name)))
    }

    /// The kernel's launchable address. It is loaded on first use.
    #[track_caller]
    pub(crate) fn function(&self, kernel: &'static Kernel) -> Checked<*const c_void> {
        let mut functions = self.device.functions.lock().unwrap();
        let key = std::ptr::from_ref(kernel).addr();
        if let Some(&function) = functions.get(&key) {
            return Ok(function as *const c_void);
        }
        let line = Location::caller();
        let function = std::fs::read(self.code_object(kernel.module)?)
            .map_err(|error| error.to_string())
            .and_then(|image| self.device.runtime.register(image.leak(), kernel))
            .map_err(|cause| Stop::failed_at(line, format!("can't load {:?}: {cause}", kernel.name)))?;
        functions.insert(key, function as usize);
        Ok(function)
    }
}
