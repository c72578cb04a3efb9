//! A build leaves its folder's absolute path in CTest's files. Followed as it is,
//! that path would lead to nothing on another host, and on the same host to a newer build.

use std::fs;
use std::path::Path;

use crate::adapters::TEST_FILE;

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
