//! Compiles each `device/*.hip` for the host, and writes a Rust module that names its kernels.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=device");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut sources = Vec::new();
    for entry in fs::read_dir(Path::new("device").canonicalize()?)? {
        sources.push(entry?.path());
    }
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "hip"));
    sources.sort();

    let mut build = cc::Build::new();
    let (mut rust, mut all) = (String::new(), String::new());
    for path in &sources {
        let module = path.file_stem().and_then(|stem| stem.to_str()).ok_or("unreadable file name")?;
        let source = fs::read_to_string(path)?;
        let kernels: Vec<&str> =
            source.lines().filter_map(|line| line.strip_prefix("KERNEL void ")?.split('(').next()).collect();
        let unit = out.join(format!("{module}.cpp"));
        fs::write(&unit, host_unit(module, &kernels)?)?;
        build.file(unit);
        rust += &rust_module(module, path, &source, &kernels)?;
        write!(all, "&{module}::MODULE, ")?;
    }
    fs::write(out.join("modules.rs"), format!("{rust}pub static MODULES: &[&Module] = &[{all}];"))?;
    build.cpp(true).cpp_link_stdlib(None).std("c++17").flag("-fno-exceptions").opt_level(2);
    build.include("device").compile("simulated_kernels");
    Ok(())
}

fn host_unit(module: &str, kernels: &[&str]) -> Result<String, std::fmt::Error> {
    let section = format!("hipfarm_constants_{module}");
    let mut unit = format!(
        r#"#define HIPFARM_CONSTANT_SECTION "{section}"
#include "simulated.h"
namespace module_{module} {{
#include "{module}.hip"
}}
extern "C" __attribute__((weak)) char __start_{section}[], __stop_{section}[];
__constant__ static char anchor[0];
extern "C" size_t hipfarm_constant_bytes_{module}() {{
  asm volatile("" : : "r"(anchor)); // Keeps the linker from dropping the section as unused.
  return __stop_{section} - __start_{section};
}}
"#
    );
    for kernel in kernels {
        writeln!(
            unit,
            r#"extern "C" const HostKernel hipfarm_{module}_{kernel} = OnHost<module_{module}::{kernel}>::kernel;"#
        )?;
    }
    Ok(unit)
}

fn rust_module(module: &str, path: &Path, source: &str, kernels: &[&str]) -> Result<String, std::fmt::Error> {
    let ptx = Some(path.with_extension("ptx")).filter(|ptx| ptx.exists());
    let ptx = ptx.map_or("None".into(), |ptx| format!("Some(include_str!({ptx:?}))"));
    let textures: Vec<&str> = source
        .lines()
        .filter_map(|line| line.strip_prefix("texture<")?.strip_suffix(';')?.rsplit(' ').next())
        .collect();
    let mut rust = format!(
        r#"pub mod {module} {{
    unsafe extern "C" {{ safe fn hipfarm_constant_bytes_{module}() -> usize; }}
    pub static MODULE: crate::Module = crate::Module {{
        name: "{module}", source: include_str!({path:?}), ptx: {ptx}, textures: &{textures:?},
        host_constant_bytes: hipfarm_constant_bytes_{module},
    }};
"#
    );
    for kernel in kernels {
        let (constant, symbol) = (kernel.to_uppercase(), format!("hipfarm_{module}_{kernel}"));
        writeln!(
            rust,
            r#"    unsafe extern "C" {{ safe static {symbol}: crate::HostKernel; }}
    pub static {constant}: crate::Kernel = crate::Kernel {{ module: &MODULE, name: c"{kernel}", host: &{symbol} }};"#
        )?;
    }
    Ok(rust + "}\n")
}
