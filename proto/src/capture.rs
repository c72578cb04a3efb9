use std::collections::VecDeque;

use crate::Attempt;
use crate::limits::{LIVE_TAIL, OUTPUT_HEAD, OUTPUT_TAIL};

/// Keeps the head and the tail of any amount of output, in bounded memory.
#[derive(Debug, Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(OUTPUT_HEAD - self.head.len()));
        self.head.extend(head);
        let rest = &rest[rest.len().saturating_sub(OUTPUT_TAIL)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(OUTPUT_TAIL));
        self.tail.extend(rest);
    }

    /// The last bytes, for showing while a case runs.
    pub fn end(&self) -> Vec<u8> {
        let kept = self.head.iter().chain(&self.tail);
        kept.skip((self.head.len() + self.tail.len()).saturating_sub(LIVE_TAIL)).copied().collect()
    }

    /// Moves what was kept into the attempt, with a line where the middle is missing.
    pub fn give_to(&mut self, attempt: &mut Attempt) {
        let Capture { mut head, tail, total } = std::mem::take(self);
        attempt.output_dropped = total - (head.len() + tail.len()) as u64;
        if attempt.output_dropped > 0 {
            head.extend(format!("\n[hipfarm dropped {} bytes here]\n", attempt.output_dropped).bytes());
        }
        head.extend(tail);
        attempt.output = head;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 24, ..Default::default() })]

        #[test]
        fn keeps_both_ends_however_it_arrives(size in 0..600_000_usize, chunk in 1000..400_000_usize) {
            let bytes: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
            let (mut capture, mut attempt) = (Capture::default(), Attempt::default());
            bytes.chunks(chunk).for_each(|part| capture.push(part));
            prop_assert!(capture.end() == bytes[size.saturating_sub(LIVE_TAIL)..]);
            capture.give_to(&mut attempt);
            prop_assert_eq!(attempt.output_dropped as usize, size.saturating_sub(OUTPUT_HEAD + OUTPUT_TAIL));
            prop_assert!(attempt.output.starts_with(&bytes[..size.min(OUTPUT_HEAD)]));
            prop_assert!(attempt.output.ends_with(&bytes[size.saturating_sub(OUTPUT_TAIL)..]));
        }
    }
}
