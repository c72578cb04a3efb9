use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use hipfarm_coordinator::{Caller, GroupFilter};
use hipfarm_proto::RunId;
use hipfarm_proto::api::{
    Cause, FailureGroup, GroupAction, GroupDetails, GroupStatus, Overview, Page, SearchResults,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Paging, unless_blank};
use crate::problem::Answer;
use crate::{App, Origin};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Which {
    #[serde(deserialize_with = "unless_blank")]
    pub status: Option<GroupStatus>,
    #[serde(deserialize_with = "unless_blank")]
    pub cause: Option<Cause>,
    #[serde(deserialize_with = "unless_blank")]
    pub suite: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    pub assignee: Option<String>,
    /// Only those that had failures in this run.
    run: Option<i64>,
    /// Only those that have had failures on this device.
    device: Option<String>,
    /// Text in the signature, or in a recent failure's message.
    #[serde(deserialize_with = "unless_blank")]
    pub search: Option<String>,
}

impl From<Which> for GroupFilter {
    fn from(Which { status, cause, suite, assignee, run, device, search }: Which) -> GroupFilter {
        GroupFilter { status, cause, suite, assignee, run: run.map(RunId), device, search }
    }
}

/// List failure groups
///
/// New ones come first, and then the largest. For a group's results, see the `failure` filter of a run's results.
#[utoipa::path(
    get, path = "/api/v1/failures", tag = "failures", params(Which, Paging),
    responses((status = OK, description = "A page of groups.", body = Page<FailureGroup>)),
)]
pub async fn list(
    State(app): State<App>,
    Query(which): Query<Which>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<FailureGroup>>> {
    Ok(Json(app.farm.failure_groups(&which.into(), paging.cursor, paging.limit()?).await?))
}

fn located(origin: &Origin, details: GroupDetails) -> Json<GroupDetails> {
    Json(GroupDetails { rerun: details.rerun.map(|run| origin.locate(run)), ..details })
}

/// Get a failure group
#[utoipa::path(
    get, path = "/api/v1/failures/{id}", tag = "failures", params(("id" = i64, Path)),
    responses((status = OK, description = "The group, what it follows, its diagnosis and its comments.", body = GroupDetails)),
)]
pub async fn show(State(app): State<App>, origin: Origin, Path(id): Path<i64>) -> Answer<Json<GroupDetails>> {
    Ok(located(&origin, app.farm.failure_group(id).await?))
}

/// Assign, link, comment on, expect, rerun or diagnose a failure group
#[utoipa::path(
    post, path = "/api/v1/failures/{id}", tag = "failures", params(("id" = i64, Path)), request_body = GroupAction,
    responses((status = OK, description = "The group, as it now is.", body = GroupDetails)),
)]
pub async fn act(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    origin: Origin,
    Path(id): Path<i64>,
    Json(action): Json<GroupAction>,
) -> Answer<Json<GroupDetails>> {
    Ok(located(&origin, app.farm.act_on_group(&caller, id, &action).await?))
}

/// Get what the home page shows
#[utoipa::path(
    get, path = "/api/v1/overview", tag = "farm",
    responses((status = OK, description = "Last night, the failures, the fleet and the queue.", body = Overview)),
)]
pub async fn overview(State(app): State<App>, origin: Origin) -> Answer<Json<Overview>> {
    let mut overview = app.farm.overview().await?;
    let nightly = overview.nights.iter_mut().flat_map(|night| &mut night.runs).map(|it| &mut it.run);
    nightly.chain(&mut overview.queue.items).for_each(|run| run.url.insert_str(0, &origin.0));
    Ok(Json(overview))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Words {
    /// In any letter case.
    #[serde(default)]
    pub q: String,
}

/// Search cases' names and failures' messages
#[utoipa::path(
    get, path = "/api/v1/search", tag = "farm", params(Words),
    responses((status = OK, description = "Up to 50 of each.", body = SearchResults)),
)]
pub async fn search(State(app): State<App>, Query(words): Query<Words>) -> Answer<Json<SearchResults>> {
    Ok(Json(app.farm.search(&words.q).await?))
}
