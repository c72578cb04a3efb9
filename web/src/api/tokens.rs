use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use hipfarm_coordinator::Caller;
use hipfarm_proto::Role;
use hipfarm_proto::api::{NewToken, Page, Token, TokenRequest};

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
    Ok((StatusCode::CREATED, Json(NewToken { token: app.farm.access.create_token(&request).await? })))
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
    app.farm.access.revoke(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}
