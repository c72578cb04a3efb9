use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use hipfarm_coordinator::Caller;
use hipfarm_proto::Role;
use hipfarm_proto::api::{DeviceEvent, DeviceOrder, FleetDevice, Page};

use super::Paging;
use crate::App;
use crate::problem::Answer;

/// List the fleet's devices
#[utoipa::path(
    get, path = "/api/v1/devices", tag = "fleet", params(Paging),
    responses((status = OK, description = "A page of devices, in the order of their enrolment.", body = Page<FleetDevice>)),
)]
pub async fn devices(
    State(app): State<App>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<FleetDevice>>> {
    Ok(Json(app.farm.devices(paging.cursor.unwrap_or(0), paging.limit()?).await?))
}

/// Retire an offline device
///
/// Runs on each device no longer wait for it. It returns if an agent finds it again. For admins.
#[utoipa::path(
    delete, path = "/api/v1/devices/{uuid}", tag = "fleet", params(("uuid" = String, Path)),
    responses((status = NO_CONTENT, description = "It is retired.")),
)]
pub async fn retire(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(uuid): Path<String>,
) -> Answer<StatusCode> {
    caller.needs(Role::Admin)?;
    app.farm.retire(&caller.name, &uuid).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get a device
#[utoipa::path(
    get, path = "/api/v1/devices/{uuid}", tag = "fleet", params(("uuid" = String, Path)),
    responses((status = OK, description = "The device, with its latest telemetry.", body = FleetDevice)),
)]
pub async fn device(State(app): State<App>, Path(uuid): Path<String>) -> Answer<Json<FleetDevice>> {
    Ok(Json(app.farm.device(&uuid).await?))
}

/// Drain, quarantine or restore a device
///
/// For admins.
#[utoipa::path(
    post, path = "/api/v1/devices/{uuid}/events", tag = "fleet", params(("uuid" = String, Path)), request_body = DeviceOrder,
    responses((status = OK, description = "The device, as it now is.", body = FleetDevice)),
)]
pub async fn order(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(uuid): Path<String>,
    Json(order): Json<DeviceOrder>,
) -> Answer<Json<FleetDevice>> {
    caller.needs(Role::Admin)?;
    Ok(Json(app.farm.order(&caller.name, &uuid, &order).await?))
}

/// List what has happened to a device, newest first
#[utoipa::path(
    get, path = "/api/v1/devices/{uuid}/events", tag = "fleet", params(("uuid" = String, Path), Paging),
    responses((status = OK, description = "A page of events, with the evidence for each fault.", body = Page<DeviceEvent>)),
)]
pub async fn events(
    State(app): State<App>,
    Path(uuid): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<DeviceEvent>>> {
    Ok(Json(app.farm.device_events(&uuid, paging.cursor, paging.limit()?).await?))
}
