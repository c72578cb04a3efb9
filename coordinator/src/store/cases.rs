use std::collections::{HashMap, HashSet};

use futures::TryStreamExt;
use hipfarm_proto::api::FoundCase;
use hipfarm_proto::{Case, Kind};
use sqlx::{PgConnection, PgPool, Row};

use super::column;
use super::copy::Copy;
use crate::Result;

/// Only a list that is shorter than this may name a case twice.
const AT_ONCE: usize = 100_000;
const LOOK_AHEAD: usize = 16;
/// In place of the id of a case that has none yet.
pub const NEW: i32 = 0;

#[derive(sqlx::FromRow)]
pub struct CaseRow {
    pub id: i32,
    pub suite_id: i32,
    pub suite: String,
    pub group: String,
    pub name: String,
    #[sqlx(try_from = "i32")]
    pub kind: Kind,
}

/// The id of each case, in order. New ones are added, so the caller must have locked the suite.
pub async fn ids(db: &mut PgConnection, suite: i32, cases: &[Case]) -> Result<Vec<i32>> {
    let mut ids = known(db, suite, cases).await?;
    add(db, suite, cases, &mut ids).await?;
    Ok(ids)
}

/// The id of each case, in order, or [`NEW`].
pub async fn known(db: &mut PgConnection, suite: i32, cases: &[Case]) -> Result<Vec<i32>> {
    if let Some(ids) = known_by_scan(db, suite, cases).await? {
        return Ok(ids);
    }
    let mut ids = Vec::with_capacity(cases.len());
    for cases in cases.chunks(AT_ONCE) {
        // The look-up is a subquery so that it goes by index, whatever the table's statistics say.
        let known = sqlx::query_scalar(
            r#"SELECT ARRAY(SELECT coalesce((SELECT id FROM cases c WHERE c.suite_id = $1 AND c."group" = given."group" AND c.name = given.name), $4)
                            FROM unnest($2::text[], $3::text[]) WITH ORDINALITY AS given ("group", name, place) ORDER BY place)"#,
        );
        let known = known.persistent(false).bind(suite).bind(column(cases, |case| case.group.as_str()));
        let known = known.bind(column(cases, |case| case.name.as_str())).bind(NEW);
        ids.extend::<Vec<i32>>(known.fetch_one(&mut *db).await?);
    }
    Ok(ids)
}

/// For a long list of distinct cases that is much of its suite, reading the suite is quicker than asking for each.
async fn known_by_scan(db: &mut PgConnection, suite: i32, cases: &[Case]) -> Result<Option<Vec<i32>>> {
    if cases.len() < AT_ONCE {
        return Ok(None);
    }
    let (most, mut ids, mut count) = (2 * cases.len(), vec![NEW; cases.len()], 0);
    let rows = sqlx::query(r#"SELECT id, "group", name FROM cases WHERE suite_id = $1 LIMIT $2"#);
    let mut rows = rows.persistent(false).bind(suite).bind(most as i64).fetch(db);
    let (mut next, mut strays) = (0, HashMap::<String, HashMap<String, i32>>::new());
    while let Some(row) = rows.try_next().await? {
        let (id, group, name): (i32, &str, &str) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        // They were mostly added in the order in which they are still listed.
        match cases[next..].iter().take(LOOK_AHEAD).position(|case| case.name == name && case.group == group)
        {
            Some(skipped) => (ids[next + skipped], next) = (id, next + skipped + 1),
            None => drop(strays.entry(group.into()).or_default().insert(name.into(), id)),
        }
        count += 1;
    }
    for (id, case) in ids.iter_mut().zip(cases).filter(|(id, _)| **id == NEW) {
        *id = strays.get(&case.group).and_then(|group| group.get(&case.name)).map_or(NEW, |id| *id);
    }
    Ok((count < most).then_some(ids))
}

/// Gives an id to each case that is [`NEW`]. The caller must have locked the suite since it learnt which are.
pub async fn add(db: &mut PgConnection, suite: i32, cases: &[Case], ids: &mut [i32]) -> Result<()> {
    for (cases, ids) in cases.chunks(AT_ONCE).zip(ids.chunks_mut(AT_ONCE)) {
        let count = ids.iter().filter(|id| **id == NEW).count();
        if count == 0 {
            continue;
        }
        let unused = sqlx::query_scalar(
            "SELECT ARRAY(SELECT nextval('cases_id_seq')::int FROM generate_series(1, $1))",
        );
        let unused: Vec<i32> = unused.bind(count as i32).fetch_one(&mut *db).await?;
        let mut unused = unused.into_iter();
        let (mut added, mut copy) = (HashMap::with_capacity(count), Copy::default());
        for (id, case @ Case { group, name, .. }) in ids.iter_mut().zip(cases).filter(|(id, _)| **id == NEW) {
            *id = *added.entry((group, name)).or_insert_with(|| {
                let id = unused.next().expect("there is one for each");
                copy.row(5).put(id).put(suite).put(group).put(name).put(case.kind() as i16);
                id
            });
        }
        copy.send(db, r#"COPY cases (id, suite_id, "group", name, kind) FROM STDIN (FORMAT binary)"#).await?;
    }
    Ok(())
}

pub async fn by_ids(db: &mut PgConnection, ids: &[i32]) -> Result<HashMap<i32, CaseRow>> {
    let rows: Vec<CaseRow> = sqlx::query_as(
        r#"SELECT c.id, suite_id, s.name AS suite, "group", c.name, kind::int
           FROM cases c JOIN suites s ON s.id = c.suite_id WHERE c.id = ANY($1)"#,
    )
    .bind(ids)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|row| (row.id, row)).collect())
}

/// The suite's cases with this text in their name or group. Their collation folds the case of ASCII alone.
pub async fn search(db: &mut PgConnection, suite: i32, text: &str) -> Result<HashSet<i32>> {
    let found = sqlx::query_scalar(
        r#"SELECT id FROM cases WHERE suite_id = $1 AND strpos(lower("group" || ' ' || name), $2) > 0"#,
    );
    Ok(found.bind(suite).bind(text.to_ascii_lowercase()).fetch_all(db).await?.into_iter().collect())
}

/// The same over all suites. The shortest names come first, so an exact one does.
pub async fn find(db: &PgPool, text: &str, most: i64) -> Result<Vec<FoundCase>> {
    let found = sqlx::query_as(
        r#"SELECT c.id, s.name, "group", c.name FROM (
               SELECT * FROM cases WHERE strpos(lower("group" || ' ' || name), $1) > 0 ORDER BY octet_length(name), name LIMIT $2
           ) c JOIN suites s ON s.id = suite_id ORDER BY octet_length(c.name), c.name"#,
    );
    let found = found.bind(text.to_ascii_lowercase()).bind(most).fetch_all(db).await?;
    Ok(found.into_iter().map(|(id, suite, group, case)| FoundCase { id, suite, group, case }).collect())
}

/// The group of each case, in order.
pub async fn groups(db: &mut PgConnection, ids: &[i32]) -> Result<Vec<String>> {
    let groups = sqlx::query_scalar(
        r#"SELECT "group" FROM unnest($1::int[]) WITH ORDINALITY AS given (id, place) JOIN cases USING (id) ORDER BY place"#,
    );
    Ok(groups.bind(ids).fetch_all(db).await?)
}
