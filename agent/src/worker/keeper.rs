//! Keeps a shared process's CUDA context from one case to the next.
//!
//! The driver destroys a context at its last release. So cases that use only the driver API make one
//! for each of their sections, until a case of the process happens to use the runtime API.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;
use tokio::process::Command;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libkeep_context.so"));
const NAME: &str = "libkeep_context.so";
pub const NOTE: &str = "the farm kept its CUDA context after each release";

/// Puts the library in `scratch`, where programs are allowed to run, and links to it from `folder`,
/// since `LD_PRELOAD` can't name a path with a space or a colon.
pub fn offer(scratch: &Path, folder: &Path) -> std::io::Result<()> {
    // A new file, since processes may have the last one mapped.
    let mut file = tempfile::NamedTempFile::new_in(scratch)?;
    file.write_all(LIBRARY)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    file.persist(scratch.join(NAME))?;
    std::os::unix::fs::symlink(scratch.join(NAME), folder.join(NAME))
}

/// Has the program load the library that `folder` offers, if it has use for it.
pub fn preload(command: &mut Command, folder: &Path) -> bool {
    let has_use = has_use(command.as_std().get_program().as_ref()).unwrap_or(false);
    if has_use {
        let mut libraries = match command.as_std().get_envs().find(|(name, _)| *name == "LD_PRELOAD") {
            Some((_, value)) => value.unwrap_or_default().to_owned(),
            None => std::env::var_os("LD_PRELOAD").unwrap_or_default(),
        };
        // It calls the driver itself, so it comes after any library that wraps that.
        libraries.extend([" ".as_ref(), folder.join(NAME).as_os_str()]);
        command.env("LD_PRELOAD", libraries);
    }
    has_use
}

fn has_use(program: &Path) -> Option<bool> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let (symbols, names) = elf.dynamic_symbol_table().ok()??;
    let imports = |wanted| {
        symbols
            .iter()
            .any(|it| it.is_undefined() && names.get(it.st_name as usize).is_ok_and(|it| it == wanted))
    };
    // AddressSanitizer's library refuses to run unless it is loaded first.
    Some(imports("cuDevicePrimaryCtxRetain") && !imports("__asan_init"))
}
