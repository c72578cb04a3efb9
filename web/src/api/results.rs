use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use hipfarm_coordinator::{Error, ResultFilter};
use hipfarm_proto::api::{CaseHistory, CaseResult, Page};
use hipfarm_proto::{Invalid, RunId, Verdict, limits, text};
use hipfarm_reports::{csv, junit};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Paging;
use crate::problem::Answer;
use crate::{App, Origin};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct Filter {
    /// Verdicts, between commas.
    #[param(required = false)]
    pub verdict: String,
    /// Text in the case's name or group, or in a failure's message.
    #[param(required = false)]
    pub search: String,
    /// The case's group.
    pub group: Option<String>,
    pub arch: Option<String>,
    /// The id of a failure group.
    pub failure: Option<i64>,
    /// Only cases that have been running for a second or more, with the end of their output.
    #[param(required = false)]
    running: bool,
}

impl Filter {
    pub fn parse(&self) -> Result<ResultFilter, Invalid> {
        let verdict = |word: &str| {
            let known: Vec<_> = Verdict::all().iter().map(ToString::to_string).collect();
            word.parse().map_err(|_| Invalid(format!("{word:?} is not a verdict; use {}", known.join(", "))))
        };
        Ok(ResultFilter {
            verdicts: self
                .verdict
                .split(',')
                .filter(|word| !word.is_empty())
                .map(verdict)
                .collect::<Result<_, _>>()?,
            search: text::given(&self.search).map(Into::into),
            group: self.group.clone(),
            arch: self.arch.clone(),
            failure_group: self.failure,
            running: self.running,
        })
    }
}

/// List a run's results
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/results", tag = "results", params(("id" = i64, Path), Filter, Paging),
    responses((status = OK, description = "A page of results, by position.", body = Page<CaseResult>)),
)]
pub async fn list(
    State(app): State<App>,
    Path(id): Path<RunId>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Json<Page<CaseResult>>> {
    Ok(Json(app.farm.results(id, &filter.parse()?, paging.cursor, paging.limit()?).await?))
}

/// Export a finished run as JUnit XML
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/junit", tag = "results", params(("id" = i64, Path)),
    responses((status = OK, description = "JUnit XML.", content_type = "application/xml")),
)]
pub async fn junit(
    State(app): State<App>,
    origin: Origin,
    Path(id): Path<RunId>,
) -> Answer<impl IntoResponse> {
    let run = origin.locate(app.farm.run(id).await?);
    if run.conclusion.is_none() {
        return Err(Error::Conflict(format!("run {id} is still going")).into());
    }
    let header = junit::header(&run);
    let pages =
        pages(app, id, ResultFilter::default()).map_ok(move |results| junit::test_cases(&run, &results));
    let xml = stream::iter([Ok(header)]).chain(pages).chain(stream::iter([Ok(junit::FOOTER.into())]));
    Ok(([(header::CONTENT_TYPE, "application/xml")], Body::from_stream(xml)))
}

fn pages(app: App, id: RunId, filter: ResultFilter) -> impl Stream<Item = Result<Vec<CaseResult>, Error>> {
    stream::try_unfold(Some((app, filter, None)), move |state| async move {
        let Some((app, filter, after)) = state else { return Ok(None) };
        let page = app.farm.results(id, &filter, after, limits::PAGE).await?;
        let last = page.next_cursor.and(page.items.last()).map(|result| i64::from(result.position));
        Ok(Some((page.items, last.map(|last| (app, filter, Some(last))))))
    })
}

/// Export a run's results as CSV
///
/// Text that a spreadsheet would take for a formula, a number or a date starts with an apostrophe.
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/csv", tag = "results", params(("id" = i64, Path), Filter),
    responses((status = OK, description = "A line for each result.", content_type = "text/csv")),
)]
pub async fn csv(
    State(app): State<App>,
    Path(id): Path<RunId>,
    Query(filter): Query<Filter>,
) -> Answer<impl IntoResponse> {
    let mut pages = pages(app, id, filter.parse()?).map_ok(|results| csv::lines(&results)).boxed();
    // Awaited here, so that a bad request gets a status and not a broken file.
    let first = pages.try_next().await?.unwrap_or_default();
    let lines = stream::iter([Ok(csv::HEADER.to_owned() + &first)]).chain(pages);
    Ok(([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], Body::from_stream(lines)))
}

/// Get one result, with its raw samples
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/results/{position}", tag = "results",
    params(("id" = i64, Path), ("position" = u32, Path)),
    responses((status = OK, description = "The result.", body = CaseResult)),
)]
pub async fn show(
    State(app): State<App>,
    Path((id, position)): Path<(RunId, u32)>,
) -> Answer<Json<CaseResult>> {
    Ok(Json(app.farm.result(id, position).await?))
}

/// Download an attempt's output
///
/// Attempts are counted from 0, in the order in which their result lists them.
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/results/{position}/attempts/{attempt}/output", tag = "results",
    params(("id" = i64, Path), ("position" = u32, Path), ("attempt" = u32, Path)),
    responses((status = OK, description = "The bytes as the case wrote them.", content_type = "text/plain")),
)]
pub async fn output(
    State(app): State<App>,
    Path((id, position, attempt)): Path<(RunId, u32, usize)>,
) -> Answer<impl IntoResponse> {
    let output = app.farm.output(id, position, attempt).await?;
    Ok((
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
        output.ok_or(Error::NotFound("such attempt".into()))?,
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Named {
    /// As the attempt lists it.
    path: String,
}

/// Download a file that an attempt left
#[utoipa::path(
    get, path = "/api/v1/runs/{id}/results/{position}/attempts/{attempt}/artifact", tag = "results",
    params(("id" = i64, Path), ("position" = u32, Path), ("attempt" = u32, Path), Named),
    responses((status = OK, description = "The file.", content_type = "application/octet-stream")),
)]
pub async fn artifact(
    State(app): State<App>,
    Path((id, position, attempt)): Path<(RunId, u32, usize)>,
    Query(Named { path }): Query<Named>,
) -> Answer<impl IntoResponse> {
    let content = app.farm.blobs.stream(app.farm.artifact(id, position, attempt, &path).await?).await?;
    let name = path
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    // As a download, so that a page which a case wrote never runs as one of the farm's.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, Body::from_stream(content)))
}

/// Get a case's history
///
/// `limit` counts runs. A run on several variants gives an entry for each.
#[utoipa::path(
    get, path = "/api/v1/cases/{id}", tag = "results", params(("id" = i32, Path), Paging),
    responses((status = OK, description = "The case and its verdicts, newest first.", body = CaseHistory)),
)]
pub async fn history(
    State(app): State<App>,
    Path(id): Path<i32>,
    Query(paging): Query<Paging>,
) -> Answer<Json<CaseHistory>> {
    Ok(Json(app.farm.case_history(id, paging.cursor, paging.limit()?).await?))
}
