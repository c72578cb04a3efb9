//! A build leaves its folder's absolute path in executables and CTest's files. Followed as it is,
//! that path would lead to nothing on another host, and on the same host to a newer build.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{DT_RPATH, DT_RUNPATH};
use elf::endian::AnyEndian;

use crate::adapters::TEST_FILE;

/// In place of its first slash, it makes a folder of an RPATH one that does not exist.
const STRUCK_OUT: &str = "\x01";

/// Replaces `old` where it is a whole path or the start of one, as in `-I/build/lib`, but not in `/build2`.
pub fn replace_folder(text: &str, old: &str, new: &str) -> String {
    let continues_name = |c: char| c.is_alphanumeric() || "_-.+".contains(c);
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(old).filter(|_| old.len() > 1) {
        let (before, after) = (&text[..start], &text[start + old.len()..]);
        let word = &before[before.trim_end_matches(continues_name).len()..];
        let starts_path = word.is_empty() || matches!(word.as_bytes(), [b'-', b'A'..=b'Z' | b'a'..=b'z']);
        if starts_path && !after.starts_with(continues_name) {
            replaced.extend([&text[copied..start], new]);
            copied = start + old.len();
        }
    }
    replaced + &text[copied..]
}

/// Where the folders of the program's RUNPATH or RPATH that were inside `origin` are now.
pub fn library_folders(program: &Path, origin: &str, folder: &str) -> Vec<String> {
    let moved = |old: &str| Some(replace_folder(old, origin, folder)).filter(|new| new != old);
    let folders = SearchPath::of(program).map(|path| path.folders.replace(STRUCK_OUT, "/"));
    folders.unwrap_or_default().split(':').filter_map(moved).collect()
}

/// An RPATH outranks `LD_LIBRARY_PATH`, so its folders inside `origin` are struck out of the program itself.
pub fn strike_rpath(program: &Path, origin: &str) -> std::io::Result<()> {
    let Some(SearchPath { folders, mut offset, is_rpath: true }) = SearchPath::of(program) else {
        return Ok(());
    };
    for folder in folders.split(':') {
        if origin.len() > 1 && Path::new(folder).starts_with(origin) {
            File::options().write(true).open(program)?.write_all_at(STRUCK_OUT.as_bytes(), offset)?;
        }
        offset += folder.len() as u64 + 1;
    }
    Ok(())
}

/// Where a program tells the loader to look for libraries.
struct SearchPath {
    folders: String,
    /// Of that text in the file.
    offset: u64,
    is_rpath: bool,
}

impl SearchPath {
    fn of(program: &Path) -> Option<SearchPath> {
        let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
        let dynamic = elf.dynamic().ok()??;
        let entry =
            [DT_RUNPATH, DT_RPATH].into_iter().find_map(|tag| dynamic.iter().find(|it| it.d_tag == tag))?;
        let strings = *elf.section_header_by_name(".dynstr").ok()??;
        let folders = elf.section_data_as_strtab(&strings).ok()?.get(entry.d_val() as usize).ok()?.into();
        Some(SearchPath {
            folders,
            offset: strings.sh_offset + entry.d_val(),
            is_rpath: entry.d_tag == DT_RPATH,
        })
    }
}

/// Points those of the files in `folder` that CTest reads at it.
pub fn cmake_files<'a>(
    names: impl Iterator<Item = &'a str>,
    origin: &str,
    folder: &str,
) -> std::io::Result<()> {
    // The folder may have been moved, or reached through a link, since CMake wrote this.
    let top = fs::read_to_string(Path::new(folder).join(TEST_FILE)).unwrap_or_default();
    let built_in = top.lines().find_map(|line| line.strip_prefix("# Build directory: ")).unwrap_or(origin);
    let names = names.filter(|name| name.ends_with(".cmake") || *name == "DartConfiguration.tcl");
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
            "\"/build/a\" /build /build2 /my/build X=/build:/build/lib -I/build my-a/build",
            "/build",
            "/new",
        );
        assert_eq!(replaced, "\"/new/a\" /new /build2 /my/build X=/new:/new/lib -I/new my-a/build");
    }
}
