//! One result for each `<testcase>`. The totals in headers are often wrong, and are not read.

use std::collections::HashMap;
use std::io::BufRead;

use hipfarm_proto::{Attempt, Capture, Case, Invalid, Kind, Outcome, Verdict, limits, require};
use quick_xml::encoding::DecodingReader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::VERDICT_PROPERTY;
use crate::{Reported, Sink};

/// Failed tries that one case may record before further ones are left out.
const MOST_TRIES: usize = 100;

/// An element's attributes, by lower-case name.
struct Attributes(HashMap<String, String>);

impl Attributes {
    fn of(element: &BytesStart<'_>) -> Result<Attributes, Invalid> {
        let read =
            |attribute: Result<quick_xml::events::attributes::Attribute<'_>, _>| -> quick_xml::Result<_> {
                let attribute = attribute?;
                let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
                Ok((attribute.key.0.to_ascii_lowercase(), value.into_owned()))
            };
        element
            .attributes()
            .map(read)
            .collect::<Result<_, _>>()
            .map(Attributes)
            .map_err(|error| Invalid(error.to_string()))
    }

    fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }
}

/// Surefire groups thousands with commas, and in some locales tools write a decimal comma.
fn seconds(time: &str) -> Option<f64> {
    let time = time.trim();
    let (first, rest) = time.split_once(',').unwrap_or((time, ""));
    let is_grouped = first != "0" && rest.find([',', '.']).unwrap_or(rest.len()) == 3;
    time.replace(',', if is_grouped { "" } else { "." }).parse().ok()
}

/// Which attempt's message the text being read belongs to.
#[derive(Clone, Copy)]
enum Explains {
    Last,
    Try(usize),
}

/// The `<testcase>` being read.
struct Open {
    depth: usize,
    group: String,
    name: String,
    tries: Vec<Attempt>,
    last: Attempt,
    /// Its `status` or `result` attribute says that it failed, whatever its children say.
    marked_failed: bool,
    /// Its only state is `notrun`, as CTest has for a test that skipped or that it could not start.
    is_not_run: bool,
    stated: Option<Verdict>,
    output: Capture,
    /// Set inside an element whose text has to stand in for a missing `message`.
    explaining: Option<Explains>,
}

impl Open {
    fn new(mut attributes: Attributes, suite: &str, depth: usize) -> Result<Open, Invalid> {
        // GoogleTest reports a failure outside any test as a case without a name.
        let name =
            Some(attributes.take("name")).filter(|name| !name.is_empty()).unwrap_or("(unnamed)".into());
        let class = attributes.take("classname");
        let group = if class.is_empty() { suite.into() } else { class };
        Case::check_name(&group, &name)?;
        let mut last = Attempt::new(Outcome::Passed, "");
        last.duration_ns = (seconds(&attributes.take("time")).unwrap_or(0.0) * 1e9) as u64;
        let (states, mut marked_failed) = ([attributes.take("status"), attributes.take("result")], false);
        let is_not_run = states[0].eq_ignore_ascii_case("notrun") && states[1].is_empty();
        for state in states {
            match state.to_ascii_lowercase().replace([' ', '_', '-'], "").as_str() {
                "skip" | "skipped" | "disabled" | "notrun" | "suppressed" => {
                    last.set_outcome(Outcome::Skipped)
                }
                "fail" | "failed" | "failure" | "error" => marked_failed = true,
                _ => {}
            }
        }
        let (tries, output) = (Vec::new(), Capture::default());
        Ok(Open {
            depth,
            group,
            name,
            tries,
            last,
            marked_failed,
            is_not_run,
            stated: None,
            output,
            explaining: None,
        })
    }

    fn child(&mut self, tag: &str, mut attributes: Attributes) {
        let message = attributes.take("message");
        let unexplained = message.trim().is_empty();
        let outcome = match tag {
            "failure" | "error" => Outcome::Failed,
            // CTest fails a test that it could not start, but writes it as skipped.
            "skipped"
                if self.is_not_run && !unexplained && !message.to_ascii_uppercase().starts_with("SKIP") =>
            {
                Outcome::Failed
            }
            "skipped" => Outcome::Skipped,
            "flakyfailure" | "flakyerror" | "rerunfailure" | "rerunerror"
                if self.tries.len() < MOST_TRIES =>
            {
                self.explaining = unexplained.then_some(Explains::Try(self.tries.len()));
                return self.tries.push(Attempt::new(Outcome::Failed, message));
            }
            "property" if attributes.take("name") == VERDICT_PROPERTY => {
                return self.stated = attributes.take("value").parse().ok();
            }
            _ => return,
        };
        if self.last.outcome() != Outcome::Failed {
            self.explaining = unexplained.then_some(Explains::Last);
            self.last.conclude(outcome, message);
        }
    }

    fn text(&mut self, text: &str) {
        self.output.push(text.as_bytes());
        let message = match self.explaining {
            Some(Explains::Last) => &mut self.last.message,
            Some(Explains::Try(index)) => &mut self.tries[index].message,
            None => return,
        };
        message.push_str(&text[..text.floor_char_boundary(limits::MESSAGE.saturating_sub(message.len()))]);
    }

    fn close(mut self) -> Reported {
        if self.marked_failed && self.last.outcome() != Outcome::Failed {
            self.last.conclude(Outcome::Failed, "the file marks it as failed");
        }
        if self.last.outcome() == Outcome::Skipped && self.last.message.trim().is_empty() {
            self.last.message = "the file marks it as skipped".into();
        }
        self.output.give_to(&mut self.last);
        if self.last.output.trim_ascii().is_empty() {
            self.last.output.clear();
        }
        self.tries.push(self.last);
        self.tries.iter_mut().for_each(|attempt| attempt.message = attempt.message.trim().into());
        let mut reported = Reported::new(self.group, self.name, Kind::Test, self.tries);
        // A stated verdict may refine what the elements say, but not make a failure harmless.
        let failed = reported.verdict.fails_run(false);
        let refines = |stated: &Verdict| !failed || stated.fails_run(false) || *stated == Verdict::NotRun;
        reported.verdict = self.stated.filter(refines).unwrap_or(reported.verdict);
        reported
    }
}

#[derive(Default)]
struct Document {
    /// For each open element, the name of the suite that it is in.
    suites: Vec<std::rc::Rc<str>>,
    has_root: bool,
    case: Option<Open>,
}

impl Document {
    fn start(&mut self, element: &BytesStart<'_>) -> Result<(), Invalid> {
        require!(self.suites.len() < limits::XML_DEPTH, "elements nest more than {} deep", limits::XML_DEPTH);
        let tag = element.local_name().into_inner().to_ascii_lowercase();
        let mut attributes = Attributes::of(element)?;
        let mut suite = self.suites.last().cloned().unwrap_or_default();
        match (tag.as_str(), &mut self.case) {
            ("testsuite", None) => suite = attributes.take("name").into(),
            ("testsuites", None) => {}
            _ if self.suites.is_empty() => {
                return Err(Invalid(format!("it is not JUnit XML: its root is <{tag}>")));
            }
            ("testcase", None) => self.case = Some(Open::new(attributes, &suite, self.suites.len())?),
            ("testcase", Some(_)) => return Err(Invalid("a <testcase> is inside another".into())),
            // Leaving out a suite's own failure would make its file green.
            ("error" | "failure", None) => {
                let mut case = Open::new(Attributes(HashMap::new()), &suite, self.suites.len())?;
                case.child(&tag, attributes);
                self.case = Some(case);
            }
            (_, Some(case)) => case.child(&tag, attributes),
            (_, None) => {}
        }
        self.has_root = true;
        self.suites.push(suite);
        Ok(())
    }

    fn end(&mut self) -> Option<Reported> {
        self.suites.pop();
        let case = self.case.as_mut()?;
        case.explaining = None;
        self.case.take_if(|case| case.depth == self.suites.len()).map(Open::close)
    }

    /// Text directly in a `<testcase>` is only indentation.
    fn text(&mut self, text: &str) {
        if let Some(case) =
            self.case.as_mut().filter(|case| self.suites.len() > case.depth + 1 || case.explaining.is_some())
        {
            case.text(text);
        }
    }
}

fn resolve(reference: &BytesRef<'_>) -> Result<String, Invalid> {
    if reference.is_char_ref() {
        // Some tools write control characters as references, which XML forbids.
        return Ok(reference.resolve_char_ref().ok().flatten().unwrap_or(char::REPLACEMENT_CHARACTER).into());
    }
    let name = reference.xml10_content();
    resolve_xml_entity(&name)
        .map(Into::into)
        .ok_or_else(|| Invalid(format!("the entity &{name:.40}; is not defined")))
}

fn unreadable(error: quick_xml::Error) -> Invalid {
    Invalid(match error {
        quick_xml::Error::Encoding(_) => {
            "it is not in the encoding that it declares, or else in UTF-8".into()
        }
        other => format!("broken or cut-off XML: {other}"),
    })
}

pub fn read(file: impl BufRead, sink: Sink<'_>) -> Result<(), Invalid> {
    let mut reader = Reader::from_reader(DecodingReader::new(file));
    reader.config_mut().expand_empty_elements = true;
    let (mut document, mut buffer) = (Document::default(), Vec::new());
    let mut step = |reader: &mut Reader<DecodingReader<_>>| -> Result<bool, Invalid> {
        buffer.clear();
        let at_start = reader.buffer_position() == 0;
        match reader.read_event_into(&mut buffer).map_err(unreadable)? {
            // Only a declaration at the very start may change the encoding.
            Event::Decl(declaration) if at_start && !declaration.contains('>') => {
                declaration
                    .encoder()
                    .into_iter()
                    .for_each(|encoding| reader.get_mut().set_encoding(encoding));
            }
            Event::DocType(doctype) => {
                require!(!doctype.contains("<!ENTITY"), "entity declarations are not accepted")
            }
            Event::Start(element) => document.start(&element)?,
            Event::End(_) => document.end().map_or(Ok(()), &mut *sink)?,
            Event::Text(text) => document.text(&text.xml10_content()),
            Event::CData(text) => document.text(&text.xml10_content()),
            Event::GeneralRef(reference) => document.text(&resolve(&reference)?),
            Event::Decl(_) | Event::Empty(_) | Event::Comment(_) | Event::PI(_) => {}
            Event::Eof => {
                require!(
                    document.has_root && document.suites.is_empty(),
                    "the XML is cut off before its end"
                );
                return Ok(false);
            }
        }
        Ok(true)
    };
    while step(&mut reader)
        .map_err(|cause| Invalid(format!("at byte {}: {cause}", reader.buffer_position())))?
    {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SAMPLE: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="outer" tests="99"><testsuite name="inner">
  <testcase name="twin" time="1,234.5"/>
  <testcase name="twin" classname="c"><system-out>a &lt; b</system-out></testcase>
  <testcase name="both"><skipped/><error>
     boom &amp; <![CDATA[<bust>]]></error></testcase>
  <testcase name="retried"><flakyFailure message="once"/></testcase>
  <testcase name="off" status="disabled"/>
  <testcase name="gone" status="notrun"><skipped message="Failed to change working directory"/></testcase>
  <testcase name="declined" status="notrun"><skipped message="SKIP_RETURN_CODE=9"/></testcase>
</testsuite></testsuite></testsuites>"#;

    fn all(bytes: &[u8]) -> Result<Vec<Reported>, Invalid> {
        let mut results = Vec::new();
        let mut keep = |result| {
            results.push(result);
            Ok(())
        };
        crate::read(bytes, &mut keep).map(|()| results)
    }

    #[test]
    fn each_test_case_is_one_result() {
        use Verdict::*;
        let results = all(SAMPLE.as_bytes()).unwrap();
        let verdicts: Vec<_> = results.iter().map(|result| result.verdict).collect();
        assert_eq!(verdicts, [Passed, Passed, Failed, Flaky, Skipped, Failed, Skipped]);
        assert_eq!(
            (results[0].group.as_str(), results[0].attempts[0].duration_ns),
            ("inner", 1_234_500_000_000)
        );
        assert_eq!(results[1].attempts[0].output, b"a < b");
        assert_eq!(results[2].attempts[0].message, "boom & <bust>");
    }

    #[test]
    fn a_comma_in_a_time_groups_thousands_or_starts_the_fraction() {
        let times =
            ["1.5", "1,234", "1,234,567.5", "0,5", "0,005", "12,25"].map(|time| seconds(time).unwrap());
        assert_eq!(times, [1.5, 1234.0, 1234567.5, 0.5, 0.005, 12.25]);
    }

    #[test]
    fn no_failure_is_lost() {
        let stated = |verdict| {
            format!(r#"<properties><property name="hipfarm.verdict" value="{verdict}"/></properties>"#)
        };
        let contents = [
            "<error>the tear-down failed</error>".into(),
            r#"<testcase name=""><failure/></testcase>"#.into(),
            format!(r#"<testcase name="a">{}<failure/></testcase>"#, stated("order_dependent")),
            format!(r#"<testcase name="a">{}<flakyFailure/></testcase>"#, stated("passed")),
        ];
        for content in contents {
            assert!(
                all(format!("<testsuite>{content}</testsuite>").as_bytes()).unwrap()[0]
                    .verdict
                    .fails_run(false),
                "{content}"
            );
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
        let wide: Vec<u8> =
            windows.replace("UTF-8", "UTF-16").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [windows.as_bytes(), &wide] {
            assert_eq!(format!("{:?}", all(saved)), format!("{:?}", all(SAMPLE.as_bytes())));
        }
    }

    #[test]
    fn entities_deep_nesting_and_other_documents_are_refused() {
        let refusal = |text: &str| all(text.as_bytes()).unwrap_err().0;
        assert!(refusal(r#"<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>"#).contains("entity declarations"));
        assert!(refusal(&"<testsuite>".repeat(200)).contains("nest"));
        assert!(all(b"<testsuite name='caf\xe9'/>").unwrap_err().0.contains("UTF-8"));
        assert!(refusal("<html/>").contains("<html>"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn a_cut_off_file_is_never_accepted(length in 0..SAMPLE.len()) {
            prop_assert!(all(&SAMPLE.as_bytes()[..length]).is_err());
        }

        #[test]
        fn a_damaged_file_never_panics(place in 0..SAMPLE.len(), byte in any::<u8>()) {
            let mut damaged = SAMPLE.as_bytes().to_vec();
            damaged[place] = byte;
            prop_assert!(all(&damaged).map_or(true, |results| results.len() <= 7));
        }
    }
}
