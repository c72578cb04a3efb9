use std::collections::HashMap;

use sqlx::PgConnection;
use sqlx::types::Json;

use super::column;
use crate::Result;
use crate::plan::lesson::Lesson;

pub async fn load(db: &mut PgConnection, cases: &[i32], simulated: bool) -> Result<HashMap<i32, Lesson>> {
    let rows: Vec<(i32, Json<Lesson>)> =
        sqlx::query_as("SELECT case_id, lesson FROM lessons WHERE case_id = ANY($1) AND simulated = $2")
            .bind(cases)
            .bind(simulated)
            .fetch_all(db)
            .await?;
    Ok(rows.into_iter().map(|(case, lesson)| (case, lesson.0)).collect())
}

pub async fn save(db: &mut PgConnection, lessons: HashMap<i32, Lesson>, simulated: bool) -> Result<()> {
    if lessons.is_empty() {
        return Ok(());
    }
    let lessons = Vec::from_iter(lessons);
    // In the order of their keys, or two runs that are sealed together deadlock.
    sqlx::query(
        "INSERT INTO lessons (case_id, lesson, simulated)
         SELECT *, $3 FROM unnest($1::int[], $2::jsonb[]) ORDER BY 1
         ON CONFLICT (case_id, simulated) DO UPDATE SET lesson = excluded.lesson",
    )
    .bind(column(&lessons, |(case, _)| *case))
    .bind(column(&lessons, |(_, lesson)| Json(lesson)))
    .bind(simulated)
    .execute(db)
    .await?;
    Ok(())
}
