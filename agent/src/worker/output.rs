//! A worker's standard output and error go to one file in memory. The worker takes each built-in
//! case's part from it, and after a crash the agent takes the rest.

use std::fs::File;
use std::os::unix::fs::FileExt;

use hipfarm_proto::Capture;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

pub fn create() -> std::io::Result<File> {
    let file = memfd_create("hipfarm-worker-output", MFdFlags::MFD_CLOEXEC)?;
    // Writers then follow a truncation back to the start.
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    Ok(file.into())
}

/// Empties the file.
pub fn take(file: &File) -> Capture {
    let (mut capture, mut buffer, mut offset) = (Capture::default(), [0; 8192], 0);
    while let Ok(count @ 1..) = file.read_at(&mut buffer, offset) {
        capture.push(&buffer[..count]);
        offset += count as u64;
    }
    if offset > 0 {
        let _ = file.set_len(0);
    }
    capture
}
