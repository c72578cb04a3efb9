//! Who is asking: a bearer token, or a browser's session cookie.

use std::num::NonZeroU32;

use axum::Router;
use axum::extract::{Form, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use cookie::{Cookie, SameSite};
use hipfarm_coordinator::{Caller, Error};
use hipfarm_proto::Role;
use serde::Deserialize;

use crate::problem::{Answer, Failure};
use crate::{App, Origin};

const COOKIE: &str = "hipfarm_session";
/// A sign-in is stored, or asks the identity provider, so it counts as this many requests.
pub const SIGN_IN_COST: NonZeroU32 = NonZeroU32::new(50).unwrap();

pub fn routes() -> Router<App> {
    Router::new().route("/login", get(sign_in).post(sign_in)).route("/logout", post(sign_out))
}

fn header_of(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}

pub fn cookie_of(request: &Parts, name: &str) -> Option<String> {
    let cookies = request.headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
    cookies
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|it| it.value().into())
}

/// A browser sends the cookie whoever wrote the form, and SameSite does not tell ports apart.
fn is_from_own_page(app: &App, request: &Parts) -> bool {
    let host = |origin: &str| origin.split_once("://").map(|(_, host)| host.to_owned());
    header_of(request, header::ORIGIN).and_then(host) == host(&Origin::of(app, request).0)
}

fn forged() -> Failure {
    Error::Forbidden("a change must come from the farm's own pages".into()).into()
}

async fn identify(app: &App, request: &Parts) -> Answer<Caller> {
    let bearer = header_of(request, header::AUTHORIZATION);
    let session = cookie_of(request, COOKIE).filter(|_| bearer.is_none());
    // A suite has up to 200,000 files, and an upload that has begun can't be asked to wait.
    if let Some(secret) = session.as_deref().or(bearer).filter(|_| request.method != Method::PUT) {
        app.throttle.admit(secret.trim().rsplit(' ').next().unwrap_or_default(), NonZeroU32::MIN)?;
    }
    match session {
        None => Ok(app.farm.access.identify_bearer(bearer).await?),
        Some(_) if !request.method.is_safe() && !is_from_own_page(app, request) => Err(forged()),
        Some(session) => Ok(app.farm.access.identify(&session).await?),
    }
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

pub fn private_cookie(origin: &Origin, name: &'static str, value: String) -> Cookie<'static> {
    let secure = origin.0.starts_with("https:");
    Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax).secure(secure).build()
}

/// Gives the browser its session, and sends it on to `next` if that is one of the farm's pages.
pub fn welcome(origin: &Origin, session: String, next: Option<&str>) -> Response {
    let mut cookie = private_cookie(origin, COOKIE, session);
    cookie.make_permanent();
    let is_own_page = |next: &&str| {
        next.starts_with('/')
            && !next.starts_with("//")
            && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    };
    ([(header::SET_COOKIE, cookie.to_string())], Redirect::to(next.filter(is_own_page).unwrap_or("/")))
        .into_response()
}

/// Trades a token, from the form or from a link, for a session.
async fn sign_in(
    State(app): State<App>,
    origin: Origin,
    request: Parts,
    Form(form): Form<SignIn>,
) -> Answer<Response> {
    if !request.method.is_safe()
        && request.headers.contains_key(header::ORIGIN)
        && !is_from_own_page(&app, &request)
    {
        return Err(forged());
    }
    let caller = match form.token {
        Some(token) => {
            app.throttle.admit(&token, SIGN_IN_COST)?;
            app.farm.access.identify(&token).await?
        }
        None => app.farm.access.identify_bearer(None).await?,
    };
    caller.needs(Role::Viewer)?;
    Ok(welcome(&origin, app.farm.access.open_session(&caller).await?, form.next.as_deref()))
}

async fn sign_out(State(app): State<App>, origin: Origin, request: Parts) -> Answer<impl IntoResponse> {
    app.farm.access.close_session(&identify(&app, &request).await?).await?;
    let mut cookie = private_cookie(&origin, COOKIE, String::new());
    cookie.make_removal();
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to("/")))
}
