use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use hipfarm_coordinator::Caller;
use hipfarm_proto::Role;
use hipfarm_proto::api::{AuditEntry, NewToken, Page, Token, TokenRequest};

use super::Paging;
use crate::App;
use crate::problem::Answer;

/// Create a token
///
/// For admins.
#[utoipa::path(
    post, path = "/api/v1/tokens", tag = "tokens", request_body = TokenRequest,
    responses((status = CREATED, description = "The token.", body = NewToken)),
)]
pub async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Json(request): Json<TokenRequest>,
) -> Answer<(StatusCode, Json<NewToken>)> {
    caller.needs(Role::Admin)?;
    Ok((
        StatusCode::CREATED,
        Json(NewToken { token: app.farm.access.create_token(&caller.name, &request).await? }),
    ))
}

/// List the tokens
///
/// For admins.
#[utoipa::path(
    get, path = "/api/v1/tokens", tag = "tokens",
    responses((status = OK, description = "Their names and roles.", body = Page<Token>)),
)]
pub async fn list(State(app): State<App>, Extension(caller): Extension<Caller>) -> Answer<Json<Page<Token>>> {
    caller.needs(Role::Admin)?;
    Ok(Json(Page::whole(app.farm.access.tokens().await?)))
}

/// Revoke every token of a name
///
/// Their browser sessions end too. For admins.
#[utoipa::path(
    delete, path = "/api/v1/tokens/{name}", tag = "tokens", params(("name" = String, Path)),
    responses((status = NO_CONTENT, description = "They are revoked.")),
)]
pub async fn revoke(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    caller.needs(Role::Admin)?;
    app.farm.access.revoke(&caller.name, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List who changed what, newest first
///
/// For admins.
#[utoipa::path(
    get, path = "/api/v1/audit", tag = "tokens", params(Paging),
    responses((status = OK, description = "A page of the audit log.", body = Page<AuditEntry>)),
)]
pub async fn audit(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<AuditEntry>>> {
    caller.needs(Role::Admin)?;
    Ok(Json(app.farm.access.audit_log(paging.cursor, paging.limit()?).await?))
}
