//! Results for a spreadsheet.

use hipfarm_proto::api::CaseResult;

/// The byte-order mark tells Excel that the file is UTF-8.
pub const HEADER: &str = "\u{feff}case,group,variant,verdict,duration_s,attempts,failure_group,message\r\n";

/// A spreadsheet takes a cell for text only if it starts with a letter, and is no date or truth value.
fn cell(text: &str) -> String {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let is_date = || {
        let month = text.get(..3).is_some_and(|start| MONTHS.iter().any(|it| it.eq_ignore_ascii_case(start)));
        month && !text.contains('_') && text.ends_with(|c: char| c.is_ascii_digit())
    };
    let is_truth = ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text));
    let is_text = text.is_empty() || (text.starts_with(char::is_alphabetic) && !is_truth && !is_date());
    format!("\"{}{}\"", if is_text { "" } else { "'" }, text.replace('"', "\"\""))
}

pub fn lines(results: &[CaseResult]) -> String {
    fn shown(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let line = |it: &CaseResult| {
        let [case, group, variant, message] =
            [&it.case, &it.group, &it.variant.to_string(), &shown(it.message.as_ref())]
                .map(|text| cell(text));
        let (verdict, duration, failure_group) =
            (shown(it.verdict), shown(it.duration_s()), shown(it.failure_group));
        format!(
            "{case},{group},{variant},{verdict},{duration},{},{failure_group},{message}\r\n",
            it.attempts.len()
        )
    };
    results.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        for text in ["=1+1", "+x", "-x", "@x", "\t=x", " =x", "007", "1e5", "TRUE", "Sep-1"] {
            assert_eq!(cell(text), format!("\"'{text}\""));
        }
        assert_eq!(cell("say \"a\",\nb"), "\"say \"\"a\"\",\nb\"");
    }
}
