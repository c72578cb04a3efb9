//! A build leaves its folder's absolute path in executables and CTest's files. Followed as it is,
//! that path would lead to nothing on another host, and on the same host to a newer build.

use std::fs::{self, File};
use std::path::Path;

use elf::ElfStream;
use elf::abi::{DT_RPATH, DT_RUNPATH};
use elf::endian::AnyEndian;

use crate::adapters::TEST_FILE;

/// Replaces `old` where it is a whole path or the start of one, but not in `/build2` for `/build`.
pub fn replace_folder(text: &str, old: &str, new: &str) -> String {
    let continues_name = |c: char| c.is_alphanumeric() || "_-.+".contains(c);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(old).filter(|_| old.len() > 1) {
        let (before, after) = (&text[..start], &text[start + old.len()..]);
        if !after.starts_with(continues_name) && !before.ends_with(continues_name) {
            replaced.extend([&text[copied..start], new]);
            copied = start + old.len();
        }
    }
    replaced + &text[copied..]
}

/// Where the folders of the program's RUNPATH that were inside `origin` are now.
pub fn library_folders(program: &Path, origin: &str, folder: &str) -> Vec<String> {
    let moved = |old: &str| Some(replace_folder(old, origin, folder)).filter(|new| new != old);
    run_path(program).unwrap_or_default().split(':').filter_map(moved).collect()
}

fn run_path(program: &Path) -> Option<String> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let entry = elf.dynamic().ok()??.iter().find(|entry| [DT_RUNPATH, DT_RPATH].contains(&entry.d_tag))?;
    let strings = *elf.section_header_by_name(".dynstr").ok()??;
    Some(elf.section_data_as_strtab(&strings).ok()?.get(entry.d_val() as usize).ok()?.into())
}

/// Points the CMake scripts in `folder` at it.
pub fn cmake_files<'a>(
    names: impl Iterator<Item = &'a str>,
    origin: &str,
    folder: &str,
) -> std::io::Result<()> {
    // The folder may have been moved, or reached through a link, since CMake wrote this.
    let top = fs::read_to_string(Path::new(folder).join(TEST_FILE)).unwrap_or_default();
    let built_in = top.lines().find_map(|line| line.strip_prefix("# Build directory: ")).unwrap_or(origin);
    for path in names.map(|name| Path::new(folder).join(name)) {
        if let Ok(text) = fs::read_to_string(&path) {
            // By way of a NUL, since the new path may itself start with an old one.
            let marked = replace_folder(&replace_folder(&text, built_in, "\0"), origin, "\0");
            if marked != text {
                fs::write(path, marked.replace('\0', folder))?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_folder_itself_is_replaced() {
        let replaced = super::replace_folder(
            "\"/build/a\" /build /build2 /my/build X=/build:/build/lib",
            "/build",
            "/new",
        );
        assert_eq!(replaced, "\"/new/a\" /new /build2 /my/build X=/new:/new/lib");
    }
}
