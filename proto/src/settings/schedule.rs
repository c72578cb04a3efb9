//! When a sweep is due.

use chrono::{DateTime, TimeDelta, TimeZone, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Invalid;

/// Minute, hour, day, month and weekday, as in `0 2 * * MON-FRI`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Cron(String);

/// A name from the IANA database, such as `Europe/Berlin`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Zone(String);

impl TryFrom<String> for Cron {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Cron, Invalid> {
        crate::text::check_label("the cron line", &text)?;
        let parsed = text
            .parse::<croner::Cron>()
            .and_then(|cron| cron.find_next_occurrence(&DateTime::<Utc>::UNIX_EPOCH, false));
        parsed.map_err(|error| Invalid(format!("{text:?} is not a cron line that is ever due: {error}")))?;
        Ok(Cron(text))
    }
}

impl TryFrom<String> for Zone {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Zone, Invalid> {
        let known = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(&text));
        known
            .map(|zone| Zone(zone.name().into()))
            .ok_or(Invalid(format!("{text:?} is not a time zone like \"Europe/Berlin\"")))
    }
}

impl Cron {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A time that the clocks repeat is due the first time, and one that they skip as soon as they have.
    pub fn next_after(&self, zone: &Zone, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let (cron, zone) = (self.0.parse::<croner::Cron>().ok()?, zone.0.parse::<chrono_tz::Tz>().ok()?);
        // The line is matched against the wall clock alone, for which UTC stands in.
        let instant = |wall: DateTime<Utc>| {
            let later = (0..=24 * 60).map(|minutes| wall.naive_utc() + TimeDelta::minutes(minutes));
            later
                .filter_map(|wall| zone.from_local_datetime(&wall).earliest())
                .next()
                .map(|found| found.to_utc())
        };
        cron.iter_after(after.with_timezone(&zone).naive_local().and_utc())
            .filter_map(instant)
            .find(|due| *due > after)
    }
}

impl Zone {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(line: &str, zone: &str, after: &str) -> impl Iterator<Item = DateTime<Utc>> {
        let (cron, zone) =
            (Cron::try_from(line.to_owned()).unwrap(), Zone::try_from(zone.to_owned()).unwrap());
        std::iter::successors(after.parse().ok(), move |last| cron.next_after(&zone, *last)).skip(1)
    }

    #[test]
    fn a_skipped_time_is_due_at_the_jump_and_a_repeated_one_the_first_time() {
        let three = |after| {
            due("30 2 * * *", "Europe/Berlin", after)
                .take(3)
                .map(|it| it.format("%d %H:%M").to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(three("2027-03-27T00:00:00Z"), ["27 01:30", "28 01:00", "29 00:30"]);
        assert_eq!(three("2027-10-30T00:00:00Z"), ["30 00:30", "31 00:30", "01 01:30"]);
        assert_eq!(three("2027-10-31T01:10:00Z")[0], "01 01:30");
    }

    #[test]
    fn a_daily_sweep_is_due_once_on_every_day_of_a_year() {
        for zone in ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"] {
            for line in ["0 0 * * *", "30 1 * * *", "15 2 * * *", "0 3 * * *"] {
                let days: Vec<_> = due(line, zone, "2027-01-01T12:00:00Z").take(366).collect();
                assert!(
                    days.windows(2).all(|two| (23..=25).contains(&(two[1] - two[0]).num_hours())),
                    "{line} in {zone}"
                );
                assert_eq!((days[365] - days[0]).num_hours(), 365 * 24);
            }
        }
    }
}
