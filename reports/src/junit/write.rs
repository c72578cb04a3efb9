//! A run as one `<testsuite>`, written a page of results at a time.

use std::fmt::Write;

use hipfarm_proto::api::{CaseResult, Run};
use hipfarm_proto::{Conclusion, Verdict};

use super::VERDICT_PROPERTY;

pub const FOOTER: &str = "  </testsuite>\n</testsuites>\n";

/// Escapes text for an attribute or an element. XML can't hold most control characters at all.
fn escaped(text: &str) -> String {
    let forbidden = |c: char| (c < ' ' && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    quick_xml::escape::escape(text.replace(forbidden, "\u{fffd}"))
        .replace('\n', "&#10;")
        .replace('\t', "&#9;")
}

/// The element that makes a CI system treat the verdict as the farm does.
fn element(verdict: Verdict, built_in: bool) -> Option<&'static str> {
    match verdict {
        _ if verdict.fails_run(built_in) => Some("failure"),
        Verdict::NotRun => Some("error"),
        Verdict::Skipped | Verdict::ExpectedFailure => Some("skipped"),
        _ => None,
    }
}

pub fn header(run: &Run) -> String {
    let count = |wanted| -> u64 {
        let counts = run.counts.0.iter();
        counts
            .filter(|(verdict, _)| element(**verdict, run.built_in) == Some(wanted))
            .map(|(_, count)| count)
            .sum()
    };
    // With no error in it, a run that gave no answer or lost coverage would read as green.
    let unanswered = run.conclusion != Some(Conclusion::Passed) && count("error") + count("failure") == 0;
    let totals = format!(
        r#"name="{}{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3}""#,
        escaped(&run.suite),
        if run.simulated { " (simulated)" } else { "" },
        run.counts.total(),
        count("failure"),
        count("error") + u64::from(unanswered),
        count("skipped"),
        run.elapsed_s(),
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals} timestamp=\"{}\">\n",
        run.created_at.format("%Y-%m-%dT%H:%M:%S"),
    );
    xml += "    <properties>\n";
    for (name, value) in
        [("url", Some(&run.url)), ("build", run.build.as_ref()), ("reason", run.reason.as_ref())]
    {
        if let Some(value) = value {
            let _ = writeln!(xml, r#"      <property name="hipfarm.{name}" value="{}"/>"#, escaped(value));
        }
    }
    xml + "    </properties>\n"
}

pub fn test_cases(run: &Run, results: &[CaseResult]) -> String {
    let mut xml = String::new();
    for result in results {
        let verdict = result.verdict.unwrap_or(Verdict::NotRun);
        // CI systems merge cases of one class and name, so each variant gets its own class.
        let class = match run.request.each {
            Some(_) => format!("{} [{}]", result.group, result.variant),
            None => result.group.clone(),
        };
        let (name, class, time) =
            (escaped(&result.case), escaped(&class), result.duration_s().unwrap_or(0.0));
        let _ = write!(xml, r#"    <testcase name="{name}" classname="{class}" time="{time:.6}""#);
        if verdict == Verdict::Passed {
            xml += "/>\n";
            continue;
        }
        let _ = writeln!(
            xml,
            ">\n      <properties><property name=\"{VERDICT_PROPERTY}\" value=\"{verdict}\"/></properties>"
        );
        if let Some(element) = element(verdict, run.built_in) {
            let message = result.message.as_deref().unwrap_or_default();
            let mut details = format!("{message}\n\n{}/results/{}", run.url, result.position);
            details.extend(result.reproduce.iter().map(|command| format!("\nReproduce: {command}")));
            let (message, details) = (escaped(message), escaped(&details));
            let _ = writeln!(
                xml,
                r#"      <{element} type="{verdict}" message="{message}">{details}</{element}>"#
            );
        }
        xml += "    </testcase>\n";
    }
    xml
}
