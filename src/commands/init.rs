use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hipfarm_proto::suite::CONFIG_FILE;

use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A build folder with CTest's files, or with Catch2, GoogleTest or Google Benchmark executables
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn execute(Arguments { folder }: Arguments) -> Result<(), Failure> {
    let path = folder.join(CONFIG_FILE);
    let write = || -> Result<_> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        ensure!(!path.exists(), "{} is there already; remove it to start again", path.display());
        let (text, remarks) = hipfarm_agent::recognise(&folder)?;
        let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("can't write {}", path.display())).map(|()| (text, remarks))
    };
    let (text, remarks) = write().map_err(Failure::usage)?;
    println!("Wrote {}:\n\n{text}", path.display());
    remarks.iter().for_each(|remark| println!("{remark}"));
    println!("Run it with: hipfarm run {}", folder.display());
    Ok(())
}
