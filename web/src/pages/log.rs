//! Turns a case's output into lines for a page, with its colours and what a search found.

use std::sync::LazyLock;

use hipfarm_proto::text;
use regex::{Regex, RegexBuilder};

static TERMINAL_COMMAND: LazyLock<Regex> = LazyLock::new(|| Regex::new(text::TERMINAL_COMMAND).unwrap());

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Style {
    /// One of the terminal's eight.
    colour: Option<u8>,
    is_bold: bool,
}

impl Style {
    fn apply(&mut self, codes: &str) {
        let mut codes = codes.split(';').map(|code| code.parse::<u8>().unwrap_or(0));
        while let Some(code) = codes.next() {
            match code {
                0 => *self = Style::default(),
                1 | 22 => self.is_bold = code == 1,
                30..=37 | 90..=97 => self.colour = Some(code % 10),
                39 => self.colour = None,
                // Colours beyond the sixteen might not be readable on the page.
                38 | 48 => {
                    let index = if codes.next() == Some(5) { codes.next() } else { codes.nth(2).and(None) };
                    if code == 38 {
                        self.colour = index.filter(|index| *index < 16).map(|index| index % 8);
                    }
                }
                _ => {}
            }
        }
    }

    pub fn class(self) -> String {
        self.colour.map(|colour| format!("ink-{colour} ")).unwrap_or_default()
            + if self.is_bold { "bold" } else { "" }
    }
}

pub struct Piece {
    pub text: String,
    pub style: Style,
    pub is_found: bool,
}

pub struct Log {
    pub lines: Vec<Vec<Piece>>,
    /// The numbers of the lines in which the search found something, from 1.
    pub found: Vec<usize>,
}

fn with_plain_ends(output: &str) -> String {
    output.replace("\r\n", "\n").replace('\r', "\n")
}

/// Output without the commands that were meant for a terminal.
pub fn plain(output: &str) -> String {
    text::printable(&with_plain_ends(&TERMINAL_COMMAND.replace_all(output, "")))
}

impl Log {
    pub fn new(output: &str, search: &str) -> Log {
        let search = RegexBuilder::new(&regex::escape(search))
            .case_insensitive(true)
            .build()
            .ok()
            .filter(|_| !search.is_empty());
        let (mut log, mut style) = (Log { lines: Vec::new(), found: Vec::new() }, Style::default());
        for line in with_plain_ends(output).lines() {
            // The line's text, and where in it each style starts.
            let (mut words, mut styles) = (String::new(), vec![(0, style)]);
            let commands = TERMINAL_COMMAND.captures_iter(line).map(Some).chain([None]);
            for (part, command) in TERMINAL_COMMAND.split(line).zip(commands) {
                words += &text::printable(part);
                command.filter(|command| &command[2] == "m").inspect(|command| style.apply(&command[1]));
                styles.push((words.len(), style));
            }
            let found: Vec<_> =
                search.iter().flat_map(|search| search.find_iter(&words)).map(|it| it.range()).collect();
            let mut cuts: Vec<usize> = styles
                .iter()
                .map(|(at, _)| *at)
                .chain(found.iter().flat_map(|it| [it.start, it.end]))
                .collect();
            cuts.sort_unstable();
            cuts.dedup();
            let piece = |cut: &[usize]| Piece {
                text: words[cut[0]..cut[1]].into(),
                style: styles[styles.partition_point(|(at, _)| *at <= cut[0]) - 1].1,
                is_found: found
                    .get(found.partition_point(|it| it.end <= cut[0]))
                    .is_some_and(|it| it.start <= cut[0]),
            };
            log.lines.push(cuts.windows(2).map(piece).collect());
            log.found.extend((!found.is_empty()).then_some(log.lines.len()));
        }
        log
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_span_lines_and_a_search_spans_colours() {
        let log = Log::new("a \x1b[1;31mbad\r\nwo\x1b[0mRD\x1b[K é\n\x1b[38;2;1;31;0mx", "word");
        let shown = |line: &Vec<Piece>| {
            Vec::from_iter(line.iter().map(|it| format!("{}|{}|{}", it.text, it.style.class(), it.is_found)))
        };
        assert_eq!(
            Vec::from_iter(log.lines.iter().map(shown)),
            [
                &["a ||false", "bad|ink-1 bold|false"][..],
                &["wo|ink-1 bold|true", "RD||true", " é||false"],
                &["x||false"]
            ]
        );
        assert_eq!(log.found, [2]);
    }
}
