use axum::extract::{Query, State};
use axum::{Extension, Json};
use hipfarm_coordinator::Caller;
use hipfarm_proto::api::{Build, Page};

use super::Paging;
use crate::App;
use crate::problem::Answer;

/// Store a build, or add to what is known of it
///
/// A build's runtime never changes.
#[utoipa::path(
    post, path = "/api/v1/builds", tag = "builds", request_body = Build,
    responses((status = OK, description = "All that is known of it.", body = Build)),
)]
pub async fn add(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Json(build): Json<Build>,
) -> Answer<Json<Build>> {
    Ok(Json(app.farm.add_build(&caller.name, &build).await?))
}

/// List builds, newest first
#[utoipa::path(
    get, path = "/api/v1/builds", tag = "builds", params(Paging),
    responses((status = OK, description = "A page of builds.", body = Page<Build>)),
)]
pub async fn list(State(app): State<App>, Query(paging): Query<Paging>) -> Answer<Json<Page<Build>>> {
    Ok(Json(app.farm.builds(paging.cursor, paging.limit()?).await?))
}
