//! Run-time compilation. hipRTC and NVRTC have the same calls under different prefixes.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use hipfarm_kernels::Module;

use super::library::Library;
use crate::calls::{c_char, c_int, c_void};

type Program = *mut c_void;
type Texts = *const *const c_char;

/// The two calls that fetch something from a program.
struct Getter {
    size: unsafe extern "C" fn(Program, *mut usize) -> c_int,
    content: unsafe extern "C" fn(Program, *mut u8) -> c_int,
}

pub struct Compiler {
    prefix: &'static str,
    version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Getter,
    code: Getter,
}

impl Compiler {
    /// `code` is what the vendor's getter calls machine code.
    pub fn load(library: &'static Library, prefix: &'static str, code: &str) -> Result<Compiler, String> {
        // SAFETY: the fields' types are those in hiprtc.h and nvrtc.h.
        unsafe {
            let getter = |what: &str| -> Result<Getter, String> {
                let size = library.function(&format!("{prefix}Get{what}Size"))?;
                Ok(Getter { size, content: library.function(&format!("{prefix}Get{what}"))? })
            };
            Ok(Compiler {
                prefix,
                version: library.function(&format!("{prefix}Version"))?,
                create: library.function(&format!("{prefix}CreateProgram"))?,
                compile: library.function(&format!("{prefix}CompileProgram"))?,
                destroy: library.function(&format!("{prefix}DestroyProgram"))?,
                log: getter("ProgramLog")?,
                code: getter(code)?,
            })
        }
    }

    fn check(&self, call: &str, status: c_int) -> Result<(), String> {
        if status == 0 { Ok(()) } else { Err(format!("{}{call} returned {status}", self.prefix)) }
    }

    pub fn version(&self) -> Result<String, String> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to locals.
        self.check("Version", unsafe { (self.version)(&mut major, &mut minor) })?;
        Ok(format!("{} {major}.{minor}", self.prefix))
    }

    pub fn compile(&self, module: &Module, option: &str) -> Result<Vec<u8>, String> {
        let c_text = |text: String| CString::new(text).map_err(|error| error.to_string());
        let (source, name) = (c_text(module.source())?, c_text(format!("{}.hip", module.name))?);
        let option = c_text(option.into())?;
        let mut program = null_mut();
        // SAFETY: the texts outlive the program, which is used only between its creation and destruction.
        unsafe {
            self.check(
                "CreateProgram",
                (self.create)(&mut program, source.as_ptr(), name.as_ptr(), 0, null(), null()),
            )?;
            let compiled = match self.check("CompileProgram", (self.compile)(program, 1, &option.as_ptr())) {
                Ok(()) => self.fetch(program, &self.code),
                Err(failure) => self.fetch(program, &self.log).and_then(|log| {
                    Err(format!("{failure}:\n{}", String::from_utf8_lossy(&log).trim_end_matches('\0')))
                }),
            };
            self.check("DestroyProgram", (self.destroy)(&mut program))?;
            compiled
        }
    }

    /// # Safety
    /// `program` must be live.
    unsafe fn fetch(&self, program: Program, getter: &Getter) -> Result<Vec<u8>, String> {
        let mut size = 0;
        // SAFETY: the program is live, and the buffer has the size that the compiler asked for.
        unsafe {
            self.check("Get…Size", (getter.size)(program, &mut size))?;
            let mut content = vec![0; size];
            self.check("Get…", (getter.content)(program, content.as_mut_ptr()))?;
            Ok(content)
        }
    }
}
