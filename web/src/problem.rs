//! Gives every error one shape: a page for a browser, and `application/problem+json` for the rest.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hipfarm_coordinator::Error;
use hipfarm_proto::Invalid;
use hipfarm_proto::api::Problem;

use crate::{App, pages};

const LONGEST_DETAIL: usize = 1 << 20;

/// A status and its cause in plain text, as axum's own rejections are. [`render`] dresses both.
pub struct Failure(pub StatusCode, pub String);

pub type Answer<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let status = match error {
            Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::Unavailable(_) => {
                tracing::warn!("{error}");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Failure(status, error.to_string())
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Failure {
        Error::from(invalid).into()
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Error::Unavailable(format!("the coordinator's disk: {error}")).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

pub async fn render(State(app): State<App>, request: Request, next: Next) -> Response {
    let accepts =
        request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let wants_page = accepts.contains("text/html") && !request.uri().path().starts_with("/api/");
    let place = request.uri().path_and_query().map_or("/".into(), ToString::to_string);
    let response = next.run(request).await;
    let status = response.status();
    if !status.is_client_error() && !status.is_server_error() {
        return response;
    }
    let title = status.canonical_reason().unwrap_or("Error");
    let detail = axum::body::to_bytes(response.into_body(), LONGEST_DETAIL).await.unwrap_or_default();
    let detail = if detail.is_empty() { title.into() } else { String::from_utf8_lossy(&detail).into() };
    let problem = Problem { title: title.into(), status: status.as_u16(), detail };
    let mut response = match wants_page {
        true => (status, pages::problem(problem, &place, app.provider.is_some())).into_response(),
        false => {
            (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(problem)).into_response()
        }
    };
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    } else if status == StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
