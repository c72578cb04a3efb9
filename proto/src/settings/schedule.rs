//! When a sweep is due.

use chrono::{DateTime, Utc};
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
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
        let known = TimeZone::get(&text).ok();
        known
            .and_then(|zone| Some(Zone(zone.iana_name()?.into())))
            .ok_or(Invalid(format!("{text:?} is not a time zone like \"Europe/Berlin\"")))
    }
}

impl Cron {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A time that the clocks repeat is due the first time, and one that they skip as soon as they have.
    pub fn next_after(&self, zone: &Zone, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let (cron, zone) = (self.0.parse::<croner::Cron>().ok()?, TimeZone::get(&zone.0).ok()?);
        // The line is matched against the wall clock alone, for which UTC stands in.
        let stamp = |time: DateTime<Utc>| Timestamp::from_second(time.timestamp()).ok();
        let instant = |wall| {
            let meant = zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(stamp(wall)?));
            let (is_skipped, earlier) =
                (matches!(meant.offset(), AmbiguousOffset::Gap { .. }), meant.earlier().ok()?);
            let due = if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier };
            DateTime::from_timestamp_secs(due.as_second())
        };
        let wall = after + chrono::TimeDelta::seconds(zone.to_offset(stamp(after)?).seconds().into());
        cron.iter_after(wall).filter_map(instant).find(|due| *due > after)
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
    fn a_zone_may_be_in_any_letter_case_and_must_be_known() {
        let name = |text: &str| Zone::try_from(text.to_owned()).ok().map(|zone| zone.0);
        let expected = [Some("Europe/Berlin".into()), Some("UTC".into()), None, None];
        assert_eq!(["europe/BERLIN", "utc", "Mars/Olympus", "Etc/Unknown"].map(name), expected);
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
