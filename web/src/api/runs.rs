use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::{Extension, Json};
use futures::StreamExt;
use hipfarm_coordinator::Caller;
use hipfarm_proto::RunId;
use hipfarm_proto::api::{Page, Run, RunRequest};

use super::Paging;
use crate::problem::Answer;
use crate::{App, Origin};

/// Start a run
#[utoipa::path(
    post, path = "/api/v1/runs", tag = "runs", request_body = RunRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "Sending a key again gives the same run.")),
    responses((status = CREATED, description = "The run, without results.", body = Run)),
)]
pub async fn submit(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    origin: Origin,
    headers: HeaderMap,
    Json(request): Json<RunRequest>,
) -> Answer<(StatusCode, Json<Run>)> {
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()));
    Ok((StatusCode::CREATED, Json(origin.locate(app.farm.submit(&caller, &request, key.as_deref()).await?))))
}

/// List runs, newest first
#[utoipa::path(
    get, path = "/api/v1/runs", tag = "runs", params(Paging),
    responses((status = OK, description = "A page of runs.", body = Page<Run>)),
)]
pub async fn list(
    State(app): State<App>,
    origin: Origin,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<Run>>> {
    Ok(Json(app.farm.runs(paging.cursor, paging.limit()?).await?.map(|run| origin.locate(run))))
}

/// Get a run
#[utoipa::path(
    get, path = "/api/v1/runs/{id}", tag = "runs", params(("id" = i64, Path)),
    responses((status = OK, description = "The run, without results.", body = Run)),
)]
pub async fn show(State(app): State<App>, origin: Origin, Path(id): Path<RunId>) -> Answer<Json<Run>> {
    Ok(Json(origin.locate(app.farm.run(id).await?)))
}

/// Cancel a run
///
/// Its unfinished cases become `not_run`. A run that has ended stays as it is.
#[utoipa::path(
    post, path = "/api/v1/runs/{id}/cancel", tag = "runs", params(("id" = i64, Path)),
    responses((status = OK, description = "The run, now sealed.", body = Run)),
)]
pub async fn cancel(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    origin: Origin,
    Path(id): Path<RunId>,
) -> Answer<Json<Run>> {
    Ok(Json(origin.locate(app.farm.cancel(id, &caller.name).await?)))
}

/// Follow a run
///
/// Each `run` event holds the run as it now is. The stream ends after the one with a conclusion;
/// if it ends before, connect again.
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/events", tag = "runs", params(("id" = i64, Path)),
    responses((status = OK, description = "Server-sent events.", content_type = "text/event-stream")),
)]
pub async fn events(
    State(app): State<App>,
    origin: Origin,
    Path(id): Path<RunId>,
) -> Answer<impl IntoResponse> {
    let stream = app.throttle.open_stream()?;
    let mut changes = app.farm.follow(id).inspect(move |_| _ = &stream).boxed();
    // Awaited here, so that an unknown run gets a status and not an empty stream.
    let first = changes.next().await.transpose()?;
    let rest = changes.filter_map(async |run| run.ok());
    let events = futures::stream::iter(first)
        .chain(rest)
        .map(move |run| Event::default().event("run").json_data(origin.locate(run)));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
