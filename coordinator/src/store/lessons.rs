//! Lessons, packed by stretches of case ids, since a row for each would cost more than running a quick case.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use prost::Message;
use sqlx::PgConnection;

use super::column;
use super::runs::RunRow;
use crate::plan::lesson::{Apart, Lesson};
use crate::{Error, Result};

const STRETCH: i32 = 256;
/// By their stored numbers, of which two mean the same.
const APARTS: [Apart; 3] = [Apart::Fresh, Apart::Fresh, Apart::Exclusive];

#[derive(Message)]
struct Stretch {
    #[prost(message, repeated, tag = "1")]
    lessons: Vec<Stored>,
}

#[derive(Message)]
struct Stored {
    #[prost(int32, tag = "1")]
    case: i32,
    #[prost(uint64, optional, tag = "2")]
    fresh_ns: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    shared_ns: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    proven_fresh: Option<i64>,
    #[prost(uint32, tag = "5")]
    apart: u32,
    #[prost(int64, optional, tag = "6")]
    apart_until: Option<i64>,
    #[prost(sfixed64, optional, tag = "7")]
    failed_alone: Option<i64>,
    #[prost(int64, optional, tag = "8")]
    failed_at: Option<i64>,
}

impl Stored {
    fn new(
        case: i32,
        Lesson { fresh_ns, shared_ns, proven_fresh, apart, failed_alone, failed_at }: Lesson,
    ) -> Stored {
        let number = apart.and_then(|(apart, _)| APARTS.iter().position(|it| *it == apart)).unwrap_or(0);
        let (apart, apart_until) = (number as u32, apart.map(|(_, until)| until));
        Stored { case, fresh_ns, shared_ns, proven_fresh, apart, apart_until, failed_alone, failed_at }
    }

    fn lesson(&self) -> Lesson {
        let &Stored { fresh_ns, shared_ns, proven_fresh, failed_alone, failed_at, .. } = self;
        let apart = APARTS.get(self.apart as usize).copied().zip(self.apart_until);
        Lesson { fresh_ns, shared_ns, proven_fresh, apart, failed_alone, failed_at }
    }
}

/// In the order of their cases.
fn decode(encoded: &[u8]) -> Result<Vec<Stored>> {
    Ok(Stretch::decode(encoded).map_err(Error::corrupt)?.lessons)
}

/// One for each case.
pub async fn load(db: &mut PgConnection, run: &RunRow, cases: &[i32]) -> Result<Vec<Lesson>> {
    let mut places = HashMap::<i32, Vec<usize>>::new();
    let mut start = 0;
    for together in cases.chunk_by(|a, b| a / STRETCH == b / STRETCH) {
        places.entry(together[0] / STRETCH).or_default().extend(start..start + together.len());
        start += together.len();
    }
    let rows = sqlx::query_as(
        "SELECT stretch, lessons FROM lessons WHERE suite_id = $1 AND simulated = $2 AND stretch = ANY($3)",
    );
    let rows: Vec<(i32, Vec<u8>)> = rows
        .bind(run.suite_id)
        .bind(run.is_simulated())
        .bind(Vec::from_iter(places.keys().copied()))
        .fetch_all(db)
        .await?;
    let mut lessons = vec![Lesson::default(); cases.len()];
    for (stretch, encoded) in rows {
        let stored = decode(&encoded)?;
        for &place in &places[&stretch] {
            if let Ok(found) = stored.binary_search_by_key(&cases[place], |it| it.case) {
                lessons[place] = stored[found].lesson();
            }
        }
    }
    Ok(lessons)
}

pub async fn save(db: &mut PgConnection, run: &RunRow, lessons: Vec<(i32, Lesson)>) -> Result<()> {
    if lessons.is_empty() {
        return Ok(());
    }
    let stretches = Vec::from_iter(BTreeSet::from_iter(lessons.iter().map(|(case, _)| case / STRETCH)));
    // It locks them in the order of their keys, or two runs that are sealed together deadlock.
    let locked = sqlx::query_as(
        "INSERT INTO lessons (suite_id, simulated, stretch, lessons) SELECT $1, $2, stretch, '' FROM unnest($3::int[]) stretch ORDER BY 3
         ON CONFLICT (suite_id, simulated, stretch) DO UPDATE SET stretch = excluded.stretch RETURNING stretch, lessons",
    );
    let mut merged = HashMap::<i32, BTreeMap<i32, Stored>>::new();
    for row in locked.bind(run.suite_id).bind(run.is_simulated()).bind(&stretches).fetch_all(&mut *db).await?
    {
        let (stretch, encoded): (i32, Vec<u8>) = row;
        merged.insert(stretch, decode(&encoded)?.into_iter().map(|it| (it.case, it)).collect());
    }
    for (case, lesson) in lessons {
        merged.entry(case / STRETCH).or_default().insert(case, Stored::new(case, lesson));
    }
    let rows = Vec::from_iter(
        merged
            .into_iter()
            .map(|(at, all)| (at, Stretch { lessons: all.into_values().collect() }.encode_to_vec())),
    );
    let saved = sqlx::query(
        "INSERT INTO lessons (suite_id, simulated, stretch, lessons) SELECT $1, $2, * FROM unnest($3::int[], $4::bytea[])
         ON CONFLICT (suite_id, simulated, stretch) DO UPDATE SET lessons = excluded.lessons",
    );
    let saved =
        saved.bind(run.suite_id).bind(run.is_simulated()).bind(column(&rows, |(stretch, _)| *stretch));
    Ok(saved.bind(column(&rows, |(_, encoded)| &encoded[..])).execute(db).await.map(drop)?)
}
