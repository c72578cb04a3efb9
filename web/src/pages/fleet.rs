//! The pages for operators: the fleet, a device, and the audit log.

use askama::Template;
use axum::extract::{Form, Path, Query, State};
use axum::response::{Html, Redirect};
use axum::routing::get;
use axum::{Extension, Router};
use hipfarm_coordinator::Caller;
use hipfarm_proto::api::{
    AuditEntry, DeviceAction, DeviceEvent, DeviceOrder, DeviceState, FleetDevice, Page,
};
use hipfarm_proto::{Backend, Role, text};

use super::{render, show};
use crate::App;
use crate::api::Paging;
use crate::problem::Answer;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/fleet", get(fleet))
        .route("/fleet/{uuid}", get(device).post(order))
        .route("/audit", get(audit))
}

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage {
    devices: Page<FleetDevice>,
    is_admin: bool,
}

impl FleetPage {
    fn counts(&self) -> String {
        use DeviceState::{Busy, Drained, Draining, Idle, Offline, Quarantined};
        let count = |state| (self.devices.items.iter().filter(|device| device.state == state).count(), state);
        let counts = [Busy, Idle, Offline, Draining, Drained, Quarantined].map(count);
        let shown = counts.iter().filter(|(count, state)| *count > 0 || [Busy, Idle].contains(state));
        shown.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
    }
}

async fn fleet(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    let devices = app.farm.devices(paging.cursor.unwrap_or(0), paging.limit()?).await?;
    render(FleetPage { devices, is_admin: caller.role == Role::Admin })
}

#[derive(Template)]
#[template(path = "device.html")]
struct DevicePage {
    device: FleetDevice,
    events: Page<DeviceEvent>,
    is_admin: bool,
}

async fn device(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(uuid): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    let events = app.farm.device_events(&uuid, paging.cursor, paging.limit()?).await?;
    render(DevicePage { device: app.farm.device(&uuid).await?, events, is_admin: caller.role == Role::Admin })
}

async fn order(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(uuid): Path<String>,
    Form(order): Form<DeviceOrder>,
) -> Answer<Redirect> {
    caller.needs(Role::Admin)?;
    app.farm.order(&caller.name, &uuid, &order).await?;
    Ok(Redirect::to("?"))
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage {
    entries: Page<AuditEntry>,
}

async fn audit(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    caller.needs(Role::Admin)?;
    render(AuditPage { entries: app.farm.access.audit_log(paging.cursor, paging.limit()?).await? })
}
