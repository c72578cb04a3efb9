//! Catch2 2 and 3.
//!
//! A lone case runs under the console reporter, which leaves its output as it is. Several run under
//! the XML reporter, the only built-in one that says when a case begins.

mod benchmarks;
mod console;
mod listing;
mod xml;

use hipfarm_proto::Case;
use hipfarm_proto::wire::Catch2;

pub use self::listing::list;
use super::{Launch, Reader, Suite, join_fitting};

/// Version 3's exit status when every case skipped.
const ALL_SKIPPED: i32 = 4;

/// A test specification that means the name literally, but for a star at either end.
fn escape(name: &str) -> String {
    let (mut escaped, mut in_name) = (String::new(), false);
    // That prefix negates, but only in lower case, and names match in any.
    let name = name.strip_prefix("exclude:").map_or(name.into(), |rest| format!("Exclude:{rest}"));
    for character in name.chars() {
        // Until a plain character starts the name, spaces are dropped and a dash makes an option.
        let is_special = r#"\,[]"~"#.contains(character) || (!in_name && " -".contains(character));
        in_name |= !is_special;
        escaped.extend(is_special.then_some('\\').into_iter().chain([character]));
    }
    // Or the farm would put the suite's folder there.
    escaped.replace("${", r"$\{")
}

/// Newer versions shuffle by default, and a replay needs the same order as the listing and the run.
fn order(suite: &Suite) -> &'static [&'static str] {
    if suite.checkout.arguments.iter().any(|argument| argument.starts_with("--order")) {
        &[]
    } else {
        &["--order", "decl"]
    }
}

pub fn launch(suite: &Suite, how: &Catch2, cases: &[Case]) -> Launch {
    let (names, count) = join_fitting(cases.iter().map(|case| escape(&case.name)), ",");
    let mut program = suite.executable(&how.path, &[&names]);
    if count == 1 && !how.ambiguous {
        return Launch { program, reader: Box::new(console::Console::default()), cases: 1 };
    }
    program.arguments.extend(order(suite).iter().map(ToString::to_string));
    program.farm_arguments = vec!["--reporter".into(), "xml".into()];
    let reader: Box<dyn Reader> = Box::new(xml::Xml::default());
    Launch { program, reader, cases: count }
}
