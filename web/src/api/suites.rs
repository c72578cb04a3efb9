use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures::TryStreamExt;
use hipfarm_coordinator::Caller;
use hipfarm_proto::api::{BundleReceipt, Page, Registration, Suite};
use hipfarm_proto::bundle::Bundle;
use hipfarm_proto::{Digest, Invalid, Role};

use crate::App;
use crate::problem::Answer;

/// Offer a suite's manifest
///
/// Upload the blobs that the answer lists as missing, and offer it again to get its digest.
#[utoipa::path(
    post, path = "/api/v1/bundles", tag = "suites", request_body = Bundle,
    responses((status = OK, description = "The bundle's digest, or what it lacks.", body = BundleReceipt)),
)]
pub async fn offer_bundle(State(app): State<App>, Json(bundle): Json<Bundle>) -> Answer<Json<BundleReceipt>> {
    Ok(Json(app.farm.offer_bundle(&bundle).await?))
}

/// Upload a file under its BLAKE3 digest
#[utoipa::path(
    put, path = "/api/v1/blobs/{digest}", tag = "suites", params(("digest" = Digest, Path)),
    request_body(content_type = "application/octet-stream"),
    responses((status = NO_CONTENT, description = "It is stored.")),
)]
pub async fn put_blob(State(app): State<App>, Path(digest): Path<Digest>, body: Body) -> Answer<StatusCode> {
    let content =
        body.into_data_stream().map_err(|error| Invalid(format!("the upload broke off: {error}")).into());
    app.farm.blobs.put(digest, content).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Register a bundle under its suite's name
///
/// Runs that name the suite use it from then on. For admins.
#[utoipa::path(
    post, path = "/api/v1/suites", tag = "suites", request_body = Registration,
    responses((status = OK, description = "The suite.", body = Suite)),
)]
pub async fn register(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Json(Registration { bundle }): Json<Registration>,
) -> Answer<Json<Suite>> {
    caller.needs(Role::Admin)?;
    Ok(Json(app.farm.register(&caller.name, bundle).await?))
}

/// List the suites that a run can name
#[utoipa::path(
    get, path = "/api/v1/suites", tag = "suites",
    responses((status = OK, description = "The built-in and the registered suites.", body = Page<Suite>)),
)]
pub async fn list(State(app): State<App>) -> Answer<Json<Page<Suite>>> {
    Ok(Json(Page::whole(app.farm.suites().await?)))
}
