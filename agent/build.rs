//! Compiles the library that the agent carries for its cases' processes. Stable Cargo can't depend on one.

use std::env;
use std::error::Error;
use std::process::Command;

const SOURCE: &str = "preload/keep_context.rs";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([SOURCE, "--edition=2024", "--crate-type=cdylib", "-O", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["--target", &env::var("TARGET")?, "--out-dir", &env::var("OUT_DIR")?]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.status()?.success().then_some(()).ok_or(format!("{SOURCE} did not compile"))?)
}
