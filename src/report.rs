//! Telling the user about a run: progress on standard error, and the outcome on standard output.

use std::io::{BufWriter, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use hipfarm_proto::api::{CaseResult, Run};
use hipfarm_proto::{Verdict, text};
use hipfarm_reports::summary;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::client::Client;

const MOST_SHOWN: usize = 50;
const MESSAGE_LINES: usize = 12;
/// A run of at most this many results also has its skips and measurements printed.
const SMALL_RUN: u64 = 30;
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// A bar on a terminal, and a line now and then in a log.
pub struct Progress {
    bar: Option<ProgressBar>,
    logged: Instant,
    reason: Option<String>,
}

impl Progress {
    pub fn new() -> Progress {
        let bar = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} [{bar:30}] {pos}/{len} {elapsed} {wide_msg}")
                .expect("a sound template");
            let bar = ProgressBar::new(0)
                .with_style(style.progress_chars("=> "))
                .with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        Progress { bar, logged: Instant::now(), reason: None }
    }

    pub fn show(&mut self, run: &Run) {
        let reason = run.reason.as_deref().filter(|_| run.conclusion.is_none()).map(text::printable);
        if let Some(new) = reason.as_ref().filter(|_| reason != self.reason) {
            self.bar.as_ref().map_or_else(|| eprintln!("{new}"), |bar| bar.println(new));
        }
        self.reason = reason;
        match &self.bar {
            Some(bar) => {
                bar.set_length(run.planned.max(1));
                bar.set_position(run.counts.total());
                bar.set_message(if run.planned == 0 {
                    "listing the suite".into()
                } else {
                    format!("{}{}", run.counts, time_left(run))
                });
            }
            None if self.logged.elapsed() >= LOG_INTERVAL && run.conclusion.is_none() => {
                eprintln!("{}/{}: {}{}", run.counts.total(), run.planned, run.counts, time_left(run));
                self.logged = Instant::now();
            }
            None => {}
        }
    }
}

pub fn time_left(run: &Run) -> String {
    let left = |end| {
        (std::time::SystemTime::from(end)).duration_since(std::time::SystemTime::now()).unwrap_or_default()
    };
    run.expected_end
        .map(|end| format!(", about {} left", text::seconds(left(end).as_secs().max(1) as f64)))
        .unwrap_or_default()
}

/// Prints a list as JSON, or as lines.
pub fn print_list<T: serde::Serialize>(items: &[T], json: bool, lines: fn(&T) -> String) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match json {
        true => writeln!(out, "{}", serde_json::to_string(items)?)?,
        false => items.iter().try_for_each(|item| writeln!(out, "{}", text::printable(&lines(item))))?,
    }
    Ok(())
}

fn describe(result: &CaseResult, out: &mut impl Write) -> std::io::Result<()> {
    let verdict = result.verdict.map(Verdict::words).unwrap_or_default().to_uppercase();
    let mut lines = vec![format!(
        "{verdict}  {}  ({})",
        result.case,
        format!("{} {}", result.group, result.variant).trim()
    )];
    let message: Vec<&str> = result.message.iter().flat_map(|message| message.lines()).collect();
    lines.extend(message.iter().take(MESSAGE_LINES).map(|line| format!("    {line}")));
    lines.extend((message.len() > MESSAGE_LINES).then(|| "    …".into()));
    lines.extend(
        result
            .measurements
            .iter()
            .map(|it| format!("    {}: {}", it.name, text::quantity(it.median, &it.unit))),
    );
    lines.extend(result.reproduce.iter().map(|command| format!("    reproduce: {command}")));
    writeln!(out, "{}", text::printable(&lines.join("\n")))
}

/// Prints what needs attention, the worst first, and a summary.
pub async fn print_text(client: &Client, run: &Run) -> Result<()> {
    let wanted = run.counts.0.keys().filter(|verdict| run.planned <= SMALL_RUN || verdict.is_notable());
    let (blocking, others): (Vec<&Verdict>, _) = wanted.partition(|verdict| verdict.fails_run(run.built_in));
    let mut out = std::io::stdout();
    for verdicts in [blocking, others].into_iter().filter(|verdicts| !verdicts.is_empty()) {
        let verdicts = verdicts.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let page =
            client.results(run.id, &[("verdict", &verdicts), ("limit", &MOST_SHOWN.to_string())]).await?;
        // Cases that only share the run's own reason have nothing to add to it.
        let is_telling = |result: &&CaseResult| match result.verdict {
            Some(Verdict::NotRun) => result.message != run.reason,
            Some(Verdict::Passed) => !result.measurements.is_empty(),
            _ => true,
        };
        page.items.iter().filter(is_telling).try_for_each(|result| describe(result, &mut out))?;
        if page.next_cursor.is_some() && page.items.iter().any(|result| is_telling(&result)) {
            writeln!(out, "… and more, at {}?verdict={verdicts}", run.url)?;
        }
    }
    if let Some(gate) = summary::gate(run) {
        if run.gate.is_some() {
            let comparison =
                client.request(reqwest::Method::GET, &format!("runs/{}/diff?limit={MOST_SHOWN}", run.id));
            write!(out, "{}", summary::changes(&client.json(comparison).await?))?;
        }
        writeln!(out, "{}", text::printable(&gate))?;
    }
    Ok(writeln!(out, "{}", text::printable(&summary::headline(run)))?)
}

/// Prints the run with all its results as one document, a page at a time.
pub async fn print_json(client: &Client, run: &Run) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout());
    let head = serde_json::to_string(run)?;
    write!(out, "{},\"results\":[", head.strip_suffix('}').unwrap_or(&head))?;
    let (mut cursor, mut separator) = (Some("-1".to_owned()), "\n");
    while let Some(after) = cursor {
        let page = client.results(run.id, &[("cursor", &after), ("limit", "5000")]).await?;
        for result in &page.items {
            out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
            serde_json::to_writer(&mut out, result).map_err(std::io::Error::from)?;
        }
        cursor = page.next_cursor;
    }
    writeln!(out, "]}}")?;
    Ok(out.flush()?)
}
