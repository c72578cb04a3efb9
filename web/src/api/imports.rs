use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::{Extension, Json};
use futures::{Stream, TryStreamExt};
use hipfarm_coordinator::{Caller, Error, Upload};
use hipfarm_proto::api::Run;
use hipfarm_proto::{Invalid, limits};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use utoipa::IntoParams;

use crate::problem::{Answer, Failure};
use crate::{App, Origin};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Names {
    /// The suite whose history the results join. The default is `imported`.
    suite: Option<String>,
    /// Names what was under test.
    build: Option<String>,
}

/// Import JUnit XML or Google Benchmark JSON as a finished run
///
/// The body is one file, or a `multipart/form-data` of several. If any is bad, nothing is stored.
#[utoipa::path(
    post, path = "/api/v1/imports", tag = "runs", params(Names),
    request_body(content(("application/xml"), ("application/json"), ("multipart/form-data"))),
    responses((status = CREATED, description = "The run, without results.", body = Run)),
)]
pub async fn import(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    origin: Origin,
    Query(Names { suite, build }): Query<Names>,
    request: Request,
) -> Answer<(StatusCode, Json<Run>)> {
    let headers = request.headers().clone();
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    check_size(header(header::CONTENT_LENGTH).parse().unwrap_or(0))?;
    // On disk first, so that a slow sender holds no transaction open.
    let mut spool = Spool { file: tempfile::tempfile()?.into(), files: Vec::new(), bytes: 0 };
    if header(header::CONTENT_TYPE).starts_with("multipart/form-data") {
        let mut parts = Multipart::from_request(request, &()).await.map_err(broken)?;
        while let Some(part) = parts.next_field().await.map_err(broken)? {
            spool.add(part.file_name().or(part.name()).unwrap_or("a file").into(), part).await?;
        }
    } else {
        spool.add("the file".into(), request.into_body().into_data_stream()).await?;
    }
    spool.file.flush().await?;
    let upload = Upload { content: spool.file.into_std().await, files: spool.files };
    let run = app.farm.import(&caller, suite.as_deref().unwrap_or("imported"), build, upload).await?;
    Ok((StatusCode::CREATED, Json(origin.locate(run))))
}

fn broken(error: impl Display) -> Failure {
    Invalid(format!("the upload is broken: {error}")).into()
}

fn check_size(bytes: u64) -> Result<(), Error> {
    match bytes > limits::IMPORT {
        true => Err(Error::TooLarge(format!("an import may have at most {} MiB", limits::IMPORT >> 20))),
        false => Ok(()),
    }
}

struct Spool {
    file: tokio::fs::File,
    files: Vec<(String, u64)>,
    bytes: u64,
}

impl Spool {
    async fn add<E: Display>(
        &mut self,
        name: String,
        content: impl Stream<Item = Result<Bytes, E>>,
    ) -> Answer<()> {
        let (mut content, start) = (std::pin::pin!(content), self.bytes);
        while let Some(chunk) = content.try_next().await.map_err(broken)? {
            self.bytes += chunk.len() as u64;
            check_size(self.bytes + self.files.len() as u64 * limits::KIB as u64)?;
            self.file.write_all(&chunk).await?;
        }
        self.files.push((name, self.bytes - start));
        Ok(())
    }
}
