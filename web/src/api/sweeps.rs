use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use hipfarm_coordinator::Caller;
use hipfarm_proto::api::{Night, NightDigest, Page};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Paging;
use crate::problem::Answer;
use crate::{App, Origin};

/// Start a sweep now
#[utoipa::path(
    post, path = "/api/v1/sweeps/{name}/start", tag = "nights", params(("name" = String, Path)),
    responses((status = CREATED, description = "The night.", body = Night)),
)]
pub async fn start(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<(StatusCode, Json<Night>)> {
    Ok((StatusCode::CREATED, Json(app.farm.start_sweep(&caller.name, &name).await?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfSweep {
    sweep: Option<String>,
}

/// List sweeps' nights, newest first
#[utoipa::path(
    get, path = "/api/v1/nights", tag = "nights", params(OfSweep, Paging),
    responses((status = OK, description = "A page of nights, missed and overlapped ones too.", body = Page<Night>)),
)]
pub async fn nights(
    State(app): State<App>,
    Query(of): Query<OfSweep>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<Night>>> {
    Ok(Json(app.farm.nights(of.sweep.as_deref(), paging.cursor, paging.limit()?).await?))
}

/// Get a night's digest
#[utoipa::path(
    get, path = "/api/v1/nights/{id}", tag = "nights", params(("id" = i64, Path)),
    responses((status = OK, description = "Its runs, how they differ from the night before, and the GPUs that are out.", body = NightDigest)),
)]
pub async fn digest(
    State(app): State<App>,
    origin: Origin,
    Path(id): Path<i64>,
) -> Answer<Json<NightDigest>> {
    let mut digest = app.farm.digest(id).await?;
    digest.runs.iter_mut().for_each(|it| it.run.url.insert_str(0, &origin.0));
    Ok(Json(digest))
}
