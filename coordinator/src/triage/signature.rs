//! What is left of a failure's message without the parts that differ from one time to the next.

use std::sync::LazyLock;

use hipfarm_proto::{Digest, Outcome, limits, text};
use regex::{Captures, Regex};

/// A cause shows early in a message.
const READ_BYTES: usize = 2 * limits::KIB;
const SHOWN_BYTES: usize = 300;
/// Words that only frame a message. Catch2 uses other ones for a case that shares its process.
const FRAMING: &str = "require check require_false check_false with expansion message messages explicitly due to unexpected exception";
/// Words that any failure might use, and so do not tell of its cause.
const COMMON: &str = "a an the it is was of in at by on and had has last said before ended case cases test tests process \
                      exit exited status code killed signal fail fails failed failure failures error errors assertion \
                      false true core dumped aborted segmentation fault sigsegv sigabrt sigkill sigterm sigbus sigill sigfpe \
                      fatal condition violation output matches no pass pattern passed timed out \
                      unknown expression after reported line assertions warning warnings skipped deselected xfailed ok total";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a sound pattern")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(text::TERMINAL_COMMAND));
/// The line with which Catch2 and GoogleTest start each failed check.
static CHECK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^.*:[0-9]+: (?:FAILED:|Failure)\s*$"));
/// A runtime call's arguments are the case's own affair.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?-u:\b)((?:hip|cuda|cu)[A-Z][0-9A-Za-z_]*)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))+\)")
});
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let files = "c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|rs|py|sh|so|log|txt|json|xml|bin|dat|tmp|out";
    regex(&format!(r#"[^\s"'()\[\]<>=,:]*(?:/[^\s"'()\[\]<>=,:/]+/?)+|[0-9A-Za-z_.-]+\.(?:{files})(?-u:\b)"#))
});
static LINE: LazyLock<Regex> = LazyLock::new(|| regex(r"<path>(?::[0-9]+)+"));
static UUID: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"));
/// A word, or a short number after a word that makes it a name for the cause.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"((?-u:\b)(?i-u:status|code|errno|error|signal|xid)[:= ] ?-?[0-9]{1,3}(?:$|[^0-9A-Za-z_.]))|[0-9A-Za-z_]+",
    )
});
/// Masks that belong together, as in a date or a list, with their sign and unit.
static MASKS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[-+]?#(?:[-+.,:_ ]{0,2}#)*(?: ?(?:[nuµm]?s|[KkMGT]i?B|bytes?)(?-u:\b))?"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r"<path>|<case>|\w+|[=!<>]=| [<>] "));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub key: i64,
    pub shown: String,
    /// It says too little for two failures that have it to be taken for the same.
    pub is_vague: bool,
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|one| one.eq_ignore_ascii_case(word))
}

fn mask_word(word: &str) -> String {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_name = ["hip", "cu"]
        .iter()
        .any(|api| word.strip_prefix(api).is_some_and(|rest| rest.contains(char::is_uppercase)));
    let mask_part = |part: &str| {
        let stem = part.trim_end_matches(is_digit);
        let is_hex = part.len() >= 6 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hex || stem.contains(is_digit) || ["nan", "inf"].iter().any(|it| it.eq_ignore_ascii_case(part))
        {
            "#".into()
        } else if stem.len() < part.len() {
            format!("{stem}#")
        } else {
            part.into()
        }
    };
    if is_name { word.into() } else { word.split('_').map(mask_part).collect::<Vec<String>>().join("_") }
}

/// The first failed check, and then what stands before it: Catch2 puts a case's remarks on either side.
fn first_check(message: &str) -> String {
    match CHECK.splitn(message, 3).collect::<Vec<_>>()[..] {
        [before, check, ..] => format!("{check}\n{before}"),
        _ => message.into(),
    }
}

impl Signature {
    pub fn of(outcome: Outcome, case: &str, message: &str) -> Signature {
        let message = if outcome == Outcome::TimedOut { "timed out" } else { message };
        let mut words =
            first_check(&COLOUR.replace_all(&message[..message.floor_char_boundary(READ_BYTES)], ""));
        // A name that is one plain word may be in the message by chance.
        if case.len() > 3 && case.contains(|c: char| !c.is_lowercase()) {
            words = words.replace(case, "<case>");
        }
        for (pattern, mask) in [(&CALL, "$1(…)"), (&UUID, "#"), (&PATH, "<path>"), (&LINE, "<path>")] {
            words = pattern.replace_all(&words, mask).into_owned();
        }
        // Where a status is compared with success, the short numbers are statuses.
        let compares_status =
            ["hipSuccess", "cudaSuccess", "CUDA_SUCCESS"].iter().any(|it| words.contains(it));
        let is_status = |word: &str| compares_status && word.len() <= 3 && word.parse::<u16>().is_ok();
        let masked = WORD.replace_all(&words, |found: &Captures| {
            match found.get(1).is_some() || is_status(&found[0]) {
                true => found[0].into(),
                false => mask_word(&found[0]),
            }
        });
        let mut shown = MASKS.replace_all(&masked, "#").split_whitespace().collect::<Vec<_>>().join(" ");

        let tokens = TOKEN.find_iter(&shown).map(|token| token.as_str());
        let mut tokens: Vec<&str> =
            tokens.filter(|it| !is_among(FRAMING, it) && !["<path>", "<case>"].contains(it)).collect();
        tokens.dedup();
        let key = Digest::of(format!("{outcome} {}", tokens.join(" ")).as_bytes()).short();
        let is_vague =
            tokens.iter().all(|token| !token.contains(char::is_alphabetic) || is_among(COMMON, token));
        text::bound(&mut shown, SHOWN_BYTES);
        Signature { key, shown: if shown.is_empty() { "no message".into() } else { shown }, is_vague }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(message: &str) -> Signature {
        Signature::of(Outcome::Failed, "Unit_Copy_2", message)
    }

    #[test]
    fn what_varies_is_masked() {
        let message = "\x1b[31mUnit_Copy_2: fault at 0x7f3a2c00 on GPU-0ab0c1d2-aaaa-4bbb-8ccc-0123456789ab (node07) \
                       after 1.5e-3 s in /opt/run-4/a.cc:12, hipMemcpy2D(a, f(b), 3) gave error 700";
        assert_eq!(
            of(message).shown,
            "<case>: fault at # on GPU# (node#) after # in <path>, hipMemcpy2D(…) gave error 700"
        );
    }

    #[test]
    fn different_causes_stay_apart() {
        let messages = [
            "hipMalloc(&a, 8) returned hipErrorOutOfMemory",
            "hipMalloc(&a, 8) returned hipErrorInvalidValue",
            "hipFree(a) returned hipErrorInvalidValue",
            "hipMemsetD8(a) returned error 2",
            "hipMemsetD8(a) returned error 700",
            "hipMemsetD32(a) returned error 700",
            "a.cc:1: FAILED:\n  REQUIRE( sum == total )",
            "a.cc:1: FAILED:\n  REQUIRE( sum != total )",
            "a.cc:1: FAILED:\n  REQUIRE( status == hipSuccess )\nwith expansion:\n  2 == 0",
            "a.cc:1: FAILED:\n  REQUIRE( status == hipSuccess )\nwith expansion:\n  700 == 0",
            "exit status 1",
            "exit status 2",
        ];
        let keys: std::collections::HashSet<i64> = messages.iter().map(|message| of(message).key).collect();
        assert_eq!(keys.len(), messages.len());
    }

    #[test]
    fn catch2_s_two_reporters_agree_and_later_checks_do_not_matter() {
        let console = "[big / pinned] /src/a.cc:12: FAILED:\n  CHECK( sum == total )\nwith expansion:\n  3 == 4\nwith message:\n  lane 7\n\
                       /src/a.cc:20: FAILED:\n  CHECK( done )";
        assert_eq!(of(console).key, of("lane 9\n/src/b.cc:99: FAILED:\nsum == total\n1 == 4").key);
    }

    #[test]
    fn a_message_that_names_no_cause_is_vague() {
        let vague = [
            "",
            "exit status 1: FAILED",
            "exit status 1: assertions: 5 | 4 passed | 1 failed",
            "a.cc:1: FAILED:\n  {Unknown expression after the reported line}\ndue to a fatal error condition:\n  SIGSEGV - Segmentation violation signal",
            "the process was killed by SIGSEGV before the case had ended",
        ];
        assert!(vague.iter().all(|message| of(message).is_vague));
        assert!(!of("exit status 1: out of memory").is_vague);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn addresses_numbers_paths_and_ids_never_split_a_group(
            address: u64, number: i32, real: f32, id in "[0-9a-f]{8,32}", path in "(/[a-z0-9_.-]{1,9}){1,4}", unit in "ms|s|KiB"
        ) {
            let message = format!("bad word at {address:#x} [{number}] = {real:e} after {real} {unit}, job {id}, see {path}:{address}");
            prop_assert_eq!(of(&message).key, of("bad word at 0x1 [2] = 3 after 4 s, job 5, see /a:6").key);
        }

        #[test]
        fn any_text_has_a_short_signature(message in "\\PC{0,900}") {
            prop_assert!(of(&message).shown.len() <= SHOWN_BYTES);
        }
    }
}
