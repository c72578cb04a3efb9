//! Cuts output into lines in bounded memory.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A longer line is handed on in pieces.
const LONGEST: usize = 1 << 16;

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Calls `each` for every line that `bytes` completes, ending included. A carriage return ends a
    /// line too, since that is how progress is redrawn.
    pub fn feed(&mut self, mut bytes: &[u8], mut each: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            let line;
            (line, bytes) = bytes.split_at(end + 1);
            if self.unfinished.is_empty() {
                each(line);
            } else {
                self.unfinished.extend_from_slice(line);
                self.flush(&mut each);
            }
        }
        if self.unfinished.len() + bytes.len() > LONGEST {
            self.flush(each);
        }
        self.unfinished.extend_from_slice(bytes);
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    /// Hands on the unfinished line.
    pub fn flush(&mut self, mut each: impl FnMut(&[u8])) {
        if !self.unfinished.is_empty() {
            each(&self.unfinished);
            self.unfinished.clear();
        }
    }
}

/// Without the codes that colour it on a terminal.
pub fn plain(line: &[u8]) -> Cow<'_, [u8]> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").unwrap());
    if memchr::memchr(0x1b, line).is_some() { COLOUR.replace_all(line, &[]) } else { line.into() }
}

/// Adds a line to a message, while there is room.
pub fn append(message: &mut String, line: &[u8]) {
    let room = hipfarm_proto::limits::MESSAGE.saturating_sub(message.len());
    let line = line.trim_ascii_end();
    if room > 0 && !line.is_empty() {
        message.extend((!message.is_empty()).then_some('\n'));
        message.push_str(&String::from_utf8_lossy(&line[..line.len().min(room)]));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn lines_do_not_depend_on_how_the_bytes_arrive(text in "[ab\n\r\0]{0,60}", chunk in 1..20_usize) {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            text.as_bytes().chunks(chunk).for_each(|part| lines.feed(part, |line| seen.push(line.to_vec())));
            lines.flush(|line| seen.push(line.to_vec()));
            let expected: Vec<_> = text.split_inclusive(['\n', '\r']).map(|line| line.as_bytes().to_vec()).collect();
            prop_assert_eq!(seen, expected);
        }
    }
}
