//! The pages for admins: tokens, and the audit log.

use askama::Template;
use axum::extract::{Form, Path, Query, State};
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hipfarm_coordinator::{Caller, Error};
use hipfarm_proto::api::{AuditEntry, Page, Token, TokenRequest};
use hipfarm_proto::{Invalid, Role};

use super::{View, render, show};
use crate::App;
use crate::api::Paging;
use crate::problem::Answer;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/tokens", get(tokens).post(create))
        .route("/tokens/{name}", post(revoke))
        .route("/audit", get(audit))
}

#[derive(Template)]
#[template(path = "tokens.html")]
struct TokensPage {
    tokens: Vec<Token>,
    /// The token that was just asked for, or why it was not made.
    made: Option<Result<String, String>>,
}

async fn tokens(State(app): State<App>, Extension(caller): Extension<Caller>) -> Answer<Html<String>> {
    caller.needs(Role::Admin)?;
    render(TokensPage { tokens: app.farm.access.tokens().await?, made: None })
}

async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Form(mut request): Form<TokenRequest>,
) -> Answer<Html<String>> {
    caller.needs(Role::Admin)?;
    request.expires.take_if(|life| life.trim().is_empty());
    let made = match app.farm.access.create_token(&caller.name, &request).await {
        Err(Error::Invalid(Invalid(mistake))) => Err(mistake),
        made => Ok(made?),
    };
    render(TokensPage { tokens: app.farm.access.tokens().await?, made: Some(made) })
}

async fn revoke(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<Redirect> {
    caller.needs(Role::Admin)?;
    app.farm.access.revoke(&caller.name, &name).await?;
    Ok(Redirect::to("/tokens"))
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage {
    entries: Page<AuditEntry>,
    view: View,
}

async fn audit(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    view: View,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    caller.needs(Role::Admin)?;
    render(AuditPage { entries: app.farm.access.audit_log(paging.cursor, paging.limit()?).await?, view })
}
