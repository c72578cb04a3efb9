//! CTest's regular expressions, searched for in output of any size.

use anyhow::{Context, Result};
use regex::bytes::{Regex, RegexBuilder};

const WINDOW: usize = 1 << 20;
/// A match that is longer than this may be missed in output longer than a window.
const OVERLAP: usize = 1 << 16;

/// CMake's dialect has no braces and no classes like `\d`, and a backslash in brackets is itself.
fn translate(pattern: &str) -> String {
    let literal = |byte: u8| format!("\\x{byte:02x}");
    let (mut translated, mut bytes) = (String::new(), pattern.bytes().peekable());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => translated += &literal(bytes.next().unwrap_or(b'\\')),
            b'[' => {
                translated += if bytes.next_if_eq(&b'^').is_some() { "[^" } else { "[" };
                translated.extend(bytes.next_if(|first| b"]-".contains(first)).map(literal));
                while let Some(member) = bytes.next_if(|member| *member != b']') {
                    translated += &if member == b'-' && bytes.peek() != Some(&b']') {
                        "-".into()
                    } else {
                        literal(member)
                    };
                }
                translated.extend(bytes.next().map(char::from));
            }
            b'^' | b'$' | b'.' | b'|' | b'(' | b')' | b'*' | b'+' | b'?' => translated.push(byte.into()),
            other => translated += &literal(other),
        }
    }
    translated
}

pub fn compile(pattern: &str) -> Result<Regex> {
    let regex = RegexBuilder::new(&translate(pattern)).unicode(false).dot_matches_new_line(true).build();
    regex.ok().with_context(|| format!("{pattern:?} is not a regular expression"))
}

/// Finds the first of some patterns to occur in a stream.
pub struct Search {
    patterns: Vec<(String, Regex)>,
    window: Vec<u8>,
    /// 1 once the window has moved on, so that its first byte is not taken for the start.
    start: usize,
    found: Option<usize>,
}

impl Search {
    pub fn new(patterns: &[String]) -> Result<Search> {
        let patterns =
            patterns.iter().map(|pattern| Ok((pattern.clone(), compile(pattern)?))).collect::<Result<_>>()?;
        Ok(Search { patterns, window: Vec::new(), start: 0, found: None })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn feed(&mut self, output: &[u8]) {
        if self.is_empty() || self.found.is_some() {
            return;
        }
        // As CTest does, this ends a line at a NUL too, and drops the carriage returns before its end.
        let mut copied = 0;
        for end in memchr::memchr2_iter(b'\n', 0, output) {
            self.window.extend_from_slice(&output[copied..end]);
            while self.window.len() > self.start && self.window.pop_if(|last| *last == b'\r').is_some() {}
            self.window.push(b'\n');
            copied = end + 1;
        }
        self.window.extend_from_slice(&output[copied..]);
        if self.window.len() > WINDOW {
            // The window's end is not the output's, so `$` must not match there.
            let early = |(_, regex): &(_, Regex)| {
                regex.shortest_match_at(&self.window, self.start).is_some_and(|end| end < self.window.len())
            };
            self.found = self.patterns.iter().position(early);
            self.window.drain(..self.window.len() - OVERLAP);
            self.start = 1;
        }
    }

    /// Ends a last line that has no end, and leaves its carriage returns, as CTest does.
    pub fn finish(&mut self) {
        self.window.extend(self.window.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
    }

    /// At the end of the stream, the pattern that was found.
    pub fn found(&self) -> Option<&str> {
        let in_window =
            || self.patterns.iter().position(|(_, regex)| regex.is_match_at(&self.window, self.start));
        Some(&self.patterns[self.found.or_else(in_window)?].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(pattern: &str, output: &[u8]) -> bool {
        let mut search = Search::new(&[pattern.into()]).unwrap();
        output.chunks(50_000).for_each(|chunk| search.feed(chunk));
        search.found().is_some()
    }

    #[test]
    fn patterns_are_read_as_cmake_reads_them() {
        assert!(finds(r"\[  SKIPPED \]", b"[  SKIPPED ] a"));
        assert!(finds("a.b{2}", b"a\nb{2}"));
        assert!(finds(r"^[]\0-9-]+$", br"]\7-"));
        assert!(!finds(r"\d", b"1"));
        assert!(finds("^a\nb\nc\rd$", b"a\r\r\nb\0c\rd"));
    }

    #[test]
    fn the_middle_of_a_flood_is_searched_and_its_ends_stay_the_ends() {
        let flood =
            [b"<".as_slice(), &vec![b'x'; 3 * WINDOW], b"ERROR", &vec![b'x'; 3 * WINDOW], b">"].concat();
        assert!(finds("ERROR", &flood) && finds("^<", &flood) && finds(">$", &flood));
        assert!(!finds("^x", &flood) && !finds("x$", &flood));
    }
}
