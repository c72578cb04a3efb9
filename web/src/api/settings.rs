use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use hipfarm_coordinator::Caller;
use hipfarm_proto::Role;
use hipfarm_proto::api::{Application, Notification, Page, Proposal, SettingChange};
use hipfarm_proto::settings::{Destination, Expectation, Project, Sweep};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Paging;
use crate::App;
use crate::problem::Answer;

/// The three routes of each kind of setting. Only `$reader` may list them.
macro_rules! settings {
    ($($module:ident: $kind:ident, $tag:literal, $all:literal, $one:literal, $reader:ident;)*) => {
        $(mod $module {
            use super::*;

            /// List them
            #[utoipa::path(get, path = $all, tag = $tag, responses((status = OK, description = "All of them.", body = Page<$kind>)))]
            pub async fn list(State(app): State<App>, Extension(caller): Extension<Caller>) -> Answer<Json<Page<$kind>>> {
                caller.needs(Role::$reader)?;
                Ok(Json(Page::whole(app.farm.settings().await?)))
            }

            /// Add one, or replace the one of its name
            #[utoipa::path(
                post, path = $all, tag = $tag, request_body = $kind,
                responses((status = OK, description = "It, as it is stored.", body = $kind)),
            )]
            pub async fn put(
                State(app): State<App>,
                Extension(caller): Extension<Caller>,
                Json(one): Json<$kind>,
            ) -> Answer<Json<$kind>> {
                Ok(Json(app.farm.put_setting(&caller, one).await?))
            }

            /// Remove one
            #[utoipa::path(
                delete, path = $one, tag = $tag, params(("name" = String, Path)),
                responses((status = NO_CONTENT, description = "It is gone.")),
            )]
            pub async fn remove(
                State(app): State<App>,
                Extension(caller): Extension<Caller>,
                Path(name): Path<String>,
            ) -> Answer<StatusCode> {
                app.farm.remove_setting::<$kind>(&caller, &name).await?;
                Ok(StatusCode::NO_CONTENT)
            }
        })*

        pub fn routes() -> OpenApiRouter<App> {
            OpenApiRouter::new().routes(routes!(apply)).routes(routes!(proposals)).routes(routes!(notifications))
                $(.routes(routes!($module::list, $module::put)).routes(routes!($module::remove)))*
        }
    };
}

settings! {
    sweeps: Sweep, "sweeps", "/api/v1/sweeps", "/api/v1/sweeps/{name}", Viewer;
    expectations: Expectation, "expectations", "/api/v1/expectations", "/api/v1/expectations/{name}", Viewer;
    projects: Project, "projects", "/api/v1/projects", "/api/v1/projects/{name}", Viewer;
    destinations: Destination, "destinations", "/api/v1/destinations", "/api/v1/destinations/{name}", Admin;
}

/// Apply a file of settings
///
/// All of it is stored, or none. Changing a project or a destination takes an admin.
#[utoipa::path(
    post, path = "/api/v1/settings", tag = "settings", request_body = Application,
    responses((status = OK, description = "What differs from the stored settings.", body = Page<SettingChange>)),
)]
pub async fn apply(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Json(file): Json<Application>,
) -> Answer<Json<Page<SettingChange>>> {
    Ok(Json(Page::whole(app.farm.apply(&caller, &file).await?)))
}

/// List the disabled cases that now pass
#[utoipa::path(
    get, path = "/api/v1/proposals", tag = "expectations",
    responses((status = OK, description = "From each suite's latest probe.", body = Page<Proposal>)),
)]
pub async fn proposals(State(app): State<App>) -> Answer<Json<Page<Proposal>>> {
    Ok(Json(Page::whole(app.farm.proposals().await?)))
}

/// List notifications, newest first
///
/// For admins.
#[utoipa::path(
    get, path = "/api/v1/notifications", tag = "destinations", params(Paging),
    responses((status = OK, description = "A page of them, with what went wrong.", body = Page<Notification>)),
)]
pub async fn notifications(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<Notification>>> {
    caller.needs(Role::Admin)?;
    Ok(Json(app.farm.notifications(paging.cursor, paging.limit()?).await?))
}
