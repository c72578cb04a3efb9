//! Google Benchmark's JSON. The repetitions of a benchmark become the samples of one result.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use hipfarm_proto::{Attempt, Case, Invalid, Kind, Measurement, Outcome};
use serde::Deserialize;

use crate::Reported;

/// Numbers that describe an entry rather than measure anything.
const BOOKKEEPING: [&str; 6] =
    ["family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"];
/// How versions before 1.5, which have no `run_type`, mark an aggregate.
const AGGREGATE_SUFFIXES: [&str; 6] = ["_mean", "_median", "_stddev", "_cv", "_BigO", "_RMS"];

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    context: Context,
    benchmarks: Vec<Entry>,
}

#[derive(Default, Deserialize)]
struct Context {
    executable: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    run_name: Option<String>,
    run_type: Option<String>,
    aggregate_name: Option<String>,
    time_unit: Option<String>,
    error_occurred: Option<bool>,
    error_message: Option<String>,
    skip_message: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, serde_json::Value>,
}

impl Entry {
    /// The benchmark that the entry aggregates, and the statistic.
    fn aggregate(&self, known: &HashMap<String, usize>) -> Option<(&str, &str)> {
        let by_suffix = || {
            AGGREGATE_SUFFIXES.iter().find_map(|suffix| Some((self.name.strip_suffix(suffix)?, &suffix[1..])))
        };
        match self.run_type.as_deref() {
            Some("aggregate") => Some((
                self.run_name.as_deref().or(by_suffix().map(|(name, _)| name)).unwrap_or(&self.name),
                self.aggregate_name
                    .as_deref()
                    .or(by_suffix().map(|(_, statistic)| statistic))
                    .unwrap_or_default(),
            )),
            Some(_) => None,
            None => by_suffix().filter(|(name, _)| known.contains_key(*name)),
        }
    }

    fn add_to(&self, attempt: &mut Attempt) -> Result<(), Invalid> {
        if self.error_occurred == Some(true) {
            attempt.conclude(
                Outcome::Failed,
                self.error_message.as_deref().unwrap_or("the benchmark reported an error"),
            );
            return Ok(());
        }
        // A user's counter may have this name too.
        if self.others.get("skipped").is_some_and(|skipped| *skipped == true) {
            if attempt.outcome() == Outcome::Passed {
                attempt.conclude(Outcome::Skipped, self.skip_message.clone().unwrap_or_default());
            }
            return Ok(());
        }
        let per_second = match self.time_unit.as_deref() {
            Some("ns") | None => 1e9,
            Some("us") => 1e6,
            Some("ms") => 1e3,
            Some("s") => 1.0,
            Some(other) => {
                return Err(Invalid(format!("{:?} has the unknown time unit {other:?}", self.name)));
            }
        };
        for (name, value) in self.others.iter().filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str())) {
            let (unit, divisor) = match name.as_str() {
                "real_time" | "cpu_time" => ("s", per_second),
                "bytes_per_second" => ("B/s", 1.0),
                "items_per_second" => ("items/s", 1.0),
                _ => ("", 1.0),
            };
            match value.as_f64() {
                Some(value) => add_sample(attempt, name, unit, value / divisor),
                None if unit.is_empty() || value.is_null() => {}
                None => return Err(Invalid(format!("{name} of {:?} is {value}, not a number", self.name))),
            }
        }
        let number = |name: &str| self.others.get(name).and_then(serde_json::Value::as_f64).unwrap_or(0.0);
        let spent = number("real_time") * number("iterations") * 1e9 / per_second;
        attempt.duration_ns = attempt.duration_ns.saturating_add(spent as u64);
        Ok(())
    }
}

/// The real time goes first, as the figure that a reader takes for the benchmark's.
fn add_sample(attempt: &mut Attempt, name: &str, unit: &str, value: f64) {
    match attempt.measurements.iter_mut().find(|known| known.name == name) {
        Some(known) => known.samples.push(value),
        None => {
            let place = if name == "real_time" { 0 } else { attempt.measurements.len() };
            attempt.measurements.insert(place, Measurement::new(name, unit, vec![value]));
        }
    }
}

pub fn read(file: impl Read) -> Result<Vec<Reported>, Invalid> {
    let text = std::io::read_to_string(file).map_err(|error| Invalid(error.to_string()))?;
    let File { context, benchmarks } =
        serde_json::from_str(&without_non_finite(text.trim_start_matches('\u{feff}')))
            .map_err(|error| Invalid(format!("it is not Google Benchmark JSON: {error}")))?;
    let group = context
        .executable
        .as_deref()
        .and_then(|path| path.rsplit(['/', '\\']).next())
        .unwrap_or("benchmarks");

    let mut places = HashMap::<String, usize>::new();
    let mut results = Vec::<(String, Attempt)>::new();
    for entry in &benchmarks {
        let name = match entry.aggregate(&places) {
            None => entry.name.as_str(),
            // With --benchmark_report_aggregates_only, the mean is all there is.
            Some((name, "mean")) if !places.contains_key(name) => name,
            Some(_) => continue,
        };
        Case::check_name(group, name)?;
        let place = *places.entry(name.into()).or_insert_with(|| {
            results.push((name.into(), Attempt::new(Outcome::Passed, "")));
            results.len() - 1
        });
        entry.add_to(&mut results[place].1)?;
    }
    Ok(results
        .into_iter()
        .map(|(name, attempt)| Reported::new(group.into(), name, Kind::Benchmark, vec![attempt]))
        .collect())
}

/// The library writes `NaN` and `Infinity`, which JSON lacks, each as the last word of a line.
fn without_non_finite(text: &str) -> std::borrow::Cow<'_, str> {
    let pattern = regex::Regex::new(r#"(?m)": -?(?:NaN|Infinity)(,?\r?)$"#).expect("a valid pattern");
    pattern.replace_all(text, "\": null$1")
}

#[cfg(test)]
mod tests {
    use hipfarm_proto::Verdict;

    use super::*;

    fn entries(entries: &str) -> Result<Vec<Reported>, Invalid> {
        read(
            format!(
                "\u{feff}{{\"context\": {{\"executable\": \"./bin/copy\"}}, \"benchmarks\": [{entries}]}}"
            )
            .as_bytes(),
        )
    }

    #[test]
    fn repetitions_become_samples_in_seconds() {
        let results = entries(
            r#"{"name": "a", "real_time": 2, "time_unit": "ms", "bytes_per_second": 5, "iterations": 3},
               {"name": "a", "real_time": 4000, "time_unit": "us", "ratio": NaN
               },
               {"name": "a_mean", "real_time": 3, "time_unit": "ms"}"#,
        )
        .unwrap();
        assert_eq!((results.len(), results[0].group.as_str()), (1, "copy"));
        let expected = [
            Measurement::new("real_time", "s", vec![0.002, 0.004]),
            Measurement::new("bytes_per_second", "B/s", vec![5.0]),
        ];
        assert_eq!(results[0].attempts[0].measurements, expected);
    }

    #[test]
    fn errors_skips_and_lone_aggregates_are_results() {
        let results = entries(
            r#"{"name": "a", "error_occurred": true, "error_message": "no memory"},
               {"name": "b", "skipped": true, "skip_message": "no peer"},
               {"name": "c_mean", "run_name": "c", "run_type": "aggregate", "aggregate_name": "mean", "real_time": 1},
               {"name": "c_stddev", "run_name": "c", "run_type": "aggregate", "aggregate_name": "stddev", "real_time": 9}"#,
        )
        .unwrap();
        let verdicts: Vec<_> = results.iter().map(|result| (result.name.as_str(), result.verdict)).collect();
        assert_eq!(verdicts, [("a", Verdict::Failed), ("b", Verdict::Skipped), ("c", Verdict::Passed)]);
        assert_eq!(results[2].attempts[0].measurements[0].samples, [1e-9]);
    }

    #[test]
    fn an_unknown_unit_is_refused() {
        assert!(entries(r#"{"name": "a", "time_unit": "min"}"#).unwrap_err().0.contains("\"min\""));
    }
}
