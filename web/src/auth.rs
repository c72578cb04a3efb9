//! Who is asking: a bearer token, or a browser's session cookie.

use axum::Router;
use axum::extract::{Form, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use cookie::{Cookie, SameSite};
use hipfarm_coordinator::{Caller, Error};
use hipfarm_proto::Role;
use serde::Deserialize;

use crate::problem::Answer;
use crate::{App, Origin};

const COOKIE: &str = "hipfarm_session";

pub fn routes() -> Router<App> {
    Router::new().route("/login", get(sign_in).post(sign_in)).route("/logout", post(sign_out))
}

fn header_of(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}

async fn identify(app: &App, request: &Parts) -> Result<Caller, Error> {
    let bearer = header_of(request, header::AUTHORIZATION);
    let cookies = request.headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
    let session = cookies.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == COOKIE);
    let Some(session) = session.filter(|_| bearer.is_none()) else {
        return app.farm.access.identify_bearer(bearer).await;
    };
    // A browser sends the cookie whoever wrote the form, and SameSite does not tell ports apart.
    let host = |origin: &str| origin.split_once("://").map(|(_, host)| host.to_owned());
    if !request.method.is_safe()
        && header_of(request, header::ORIGIN).and_then(host) != host(&Origin::of(app, request).0)
    {
        return Err(Error::Forbidden("a change must come from the farm's own pages".into()));
    }
    app.farm.access.identify(session.value()).await
}

/// Reading takes a viewer and anything else a runner, so a new route is closed from the start. A
/// handler that needs more says so.
pub async fn guard(State(app): State<App>, request: Request, next: Next) -> Answer<Response> {
    let (mut head, body) = request.into_parts();
    let caller = identify(&app, &head).await?;
    caller.needs(if head.method.is_safe() { Role::Viewer } else { Role::Runner })?;
    head.extensions.insert(caller);
    Ok(next.run(Request::from_parts(head, body)).await)
}

#[derive(Deserialize)]
struct SignIn {
    token: Option<String>,
    next: Option<String>,
}

fn session_cookie(origin: &Origin, session: String) -> Cookie<'static> {
    let secure = origin.0.starts_with("https:");
    Cookie::build((COOKIE, session))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(secure)
        .permanent()
        .build()
}

/// Trades a token, from the form or from a link, for a session.
async fn sign_in(
    State(app): State<App>,
    origin: Origin,
    Form(form): Form<SignIn>,
) -> Answer<impl IntoResponse> {
    let caller = match form.token {
        Some(token) => app.farm.access.identify(&token).await?,
        None => app.farm.access.identify_bearer(None).await?,
    };
    caller.needs(Role::Viewer)?;
    let cookie = session_cookie(&origin, app.farm.access.open_session(&caller).await?);
    let is_own_page = |next: &String| {
        next.starts_with('/')
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    Ok((
        [(header::SET_COOKIE, cookie.to_string())],
        Redirect::to(&form.next.filter(is_own_page).unwrap_or("/".into())),
    ))
}

async fn sign_out(State(app): State<App>, origin: Origin, request: Parts) -> Answer<impl IntoResponse> {
    app.farm.access.close_session(&identify(&app, &request).await?).await?;
    let mut cookie = session_cookie(&origin, String::new());
    cookie.make_removal();
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to("/")))
}
