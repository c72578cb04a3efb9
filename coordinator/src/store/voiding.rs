//! Taking attempts out of the count, on evidence from outside their case.

use sqlx::PgConnection;

use crate::Result;

/// The device's open leases, and those from `since` on in which a case of an unsealed run went wrong.
pub async fn leases_at_risk(db: &mut PgConnection, device: i32, since: i64) -> Result<Vec<i64>> {
    let ids = sqlx::query_scalar(
        "SELECT id FROM leases WHERE open AND device_id = $1 AND agent_id = (SELECT agent_id FROM devices WHERE id = $1)
         UNION SELECT lease_id FROM runs r, LATERAL (
             SELECT lease_id FROM attempts
             WHERE day = r.day AND run_id = r.id AND device_id = $1 AND lease_id >= $2 AND outcome IN (0, 2, 3, 4) OFFSET 0
         ) a WHERE sealed_at IS NULL AND NOT is_trial",
    );
    Ok(ids.bind(device).bind(since).fetch_all(db).await?)
}

#[derive(sqlx::FromRow)]
pub struct Victim {
    pub lease_id: i64,
    pub position: i32,
    pub attempts: i64,
}

/// Voids what went wrong in these locked leases, and unsettles those cases. With `unless_repeated`,
/// a crash or timeout stands if the case has been let off one before: it may be what breaks devices.
pub async fn void(
    db: &mut PgConnection,
    leases: &[i64],
    why: &str,
    unless_repeated: bool,
) -> Result<Vec<Victim>> {
    let victims = sqlx::query_as(
        "WITH wronged AS (
             SELECT DISTINCT a.day, a.run_id, a.position, a.lease_id FROM leases l JOIN runs r ON r.id = l.run_id, LATERAL (
                 SELECT * FROM attempts WHERE day = r.day AND run_id = r.id AND device_id = l.device_id AND lease_id = l.id
                    AND outcome IN (0, 2, 3, 4) AND purpose NOT IN (4, 5) AND NOT victim AND expectation IS NULL OFFSET 0
             ) a
             WHERE l.id = ANY($1) AND sealed_at IS NULL AND NOT ($3 AND outcome IN (3, 4) AND EXISTS (
                 SELECT FROM attempts earlier WHERE (earlier.day, earlier.run_id, earlier.position) = (a.day, a.run_id, a.position)
                    AND earlier.victim AND earlier.outcome IN (3, 4)))
         ), voided AS (
             UPDATE attempts a SET settles = false, victim = outcome IN (0, 2, 3, 4),
                                   voided = CASE WHEN outcome IN (0, 2, 3, 4) THEN $2 END
             FROM wronged w WHERE (a.day, a.run_id, a.position, a.lease_id) = (w.day, w.run_id, w.position, w.lease_id)
             RETURNING a.lease_id, a.position, victim
         )
         SELECT lease_id, position, count(*) FILTER (WHERE victim) AS attempts FROM voided GROUP BY 1, 2 ORDER BY 1, 2",
    );
    Ok(victims.bind(leases).bind(why).bind(unless_repeated).fetch_all(db).await?)
}

/// Withdraws the blame for these leases' hosts, which turn out to have stayed up. Returns the leases that had any.
pub async fn pardon_hosts(db: &mut PgConnection, leases: &[i64]) -> Result<Vec<i64>> {
    let pardoned = sqlx::query_scalar(
        "UPDATE attempts a SET settles = false, victim = true, voided = 'the host was only out of reach'
         FROM leases l JOIN runs r ON r.id = l.run_id
         WHERE l.id = ANY($1) AND sealed_at IS NULL AND outcome IN (0, 2, 3, 4) AND purpose = 5 AND NOT victim
           AND (a.day, a.run_id, a.device_id, a.lease_id) = (r.day, r.id, l.device_id, l.id)
         RETURNING l.id",
    );
    Ok(pardoned.bind(leases).fetch_all(db).await?)
}

/// Withdraws the blame from cases that turn out to have ended, given by run and position.
pub async fn pardon_cases(db: &mut PgConnection, cases: &[(i64, i32)]) -> Result<()> {
    sqlx::query(
        "UPDATE attempts a SET settles = false, victim = true, voided = 'it had ended on a host that was only out of reach'
         FROM unnest($1::bigint[], $2::int[]) AS ended (run_id, position) JOIN runs r ON r.id = ended.run_id
         WHERE (a.day, a.run_id, a.position) = (r.day, r.id, ended.position) AND outcome IN (0, 2, 3, 4) AND purpose = 5 AND NOT victim",
    )
    .bind(super::column(cases, |(run, _)| *run))
    .bind(super::column(cases, |(_, position)| *position))
    .execute(db)
    .await?;
    Ok(())
}
