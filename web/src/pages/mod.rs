//! The dashboard. Pages are rendered here, and keep themselves fresh by fetching themselves again.

mod fleet;
mod settings;
mod show;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hipfarm_coordinator::{Caller, Error, ResultFilter};
use hipfarm_proto::api::{CaseHistory, CaseResult, Comparison, Page, Problem, Run};
use hipfarm_proto::{Role, RunId, Verdict, text};

use crate::App;
use crate::api::{Filter, Of, Paging};
use crate::problem::Answer;

/// Results that a run's page puts first, for being notable or for running now.
const HIGHLIGHTS: usize = 20;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(runs))
        .route("/runs", get(runs))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/results/{position}", get(result))
        .route("/cases/{id}", get(case))
        .route("/runs/{id}/rerun", post(rerun))
        .merge(fleet::routes())
        .merge(settings::routes())
}

pub fn assets() -> Router<App> {
    let asset = |kind, content| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], content))
    };
    Router::new()
        .route("/assets/style.css", asset("text/css", include_str!("../../assets/style.css")))
        .route("/assets/live.js", asset("text/javascript", include_str!("../../assets/live.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../../assets/icon.svg")))
}

fn render(page: impl Template) -> Answer<Html<String>> {
    Ok(Html(page.render().map_err(|error| Error::Unavailable(error.to_string()))?))
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    problem: Problem,
    /// Where the browser was going.
    place: &'a str,
    has_provider: bool,
}

/// The page for an error. For a missing token it is the sign-in form.
pub fn problem(problem: Problem, place: &str, has_provider: bool) -> impl IntoResponse + use<> {
    render(ProblemPage { problem, place, has_provider })
}

#[derive(Template)]
#[template(path = "runs.html")]
struct RunsPage {
    runs: Page<Run>,
}

async fn runs(
    State(app): State<App>,
    Query(of): Query<Of>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    render(RunsPage { runs: app.farm.runs(&of.into(), paging.cursor, paging.limit()?).await? })
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    run: Run,
    filter: Filter,
    results: Page<CaseResult>,
    notable: Page<CaseResult>,
    running: Vec<CaseResult>,
    comparison: Option<Comparison>,
    is_runner: bool,
}

async fn run(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<RunId>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    let run = app.farm.run(id).await?;
    let results = app.farm.results(id, &filter.parse()?, paging.cursor, paging.limit()?).await?;
    let is_overview = filter.verdict.is_empty() && filter.search.is_empty() && paging.cursor.is_none();
    let highlights = async |wanted: bool, filter: ResultFilter| match wanted && is_overview {
        true => app.farm.results(id, &filter, None, HIGHLIGHTS).await,
        false => Ok(Page::whole(Vec::new())),
    };
    // Cases that did not run share one cause, which heads the page.
    let verdicts: Vec<Verdict> =
        run.counts.0.keys().copied().filter(|it| it.is_notable() && *it != Verdict::NotRun).collect();
    let notable =
        highlights(!verdicts.is_empty(), ResultFilter { verdicts, ..ResultFilter::default() }).await?;
    let running =
        highlights(run.conclusion.is_none(), ResultFilter { running: true, ..ResultFilter::default() })
            .await?
            .items;
    let comparison =
        match is_overview && run.conclusion.is_some() && (run.baseline.is_some() || run.sweep.is_some()) {
            true => Some(app.farm.compare(id, None, HIGHLIGHTS).await?).filter(|it| it.baseline.is_some()),
            false => None,
        };
    render(RunPage {
        run,
        filter,
        results,
        notable,
        running,
        comparison,
        is_runner: caller.role.covers(Role::Runner),
    })
}

async fn cancel(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<RunId>,
) -> Answer<Redirect> {
    Ok(Redirect::to(&app.farm.cancel(id, &caller.name).await?.url))
}

async fn rerun(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<RunId>,
) -> Answer<Redirect> {
    Ok(Redirect::to(&app.farm.rerun(&caller, id, false, None).await?.url))
}

#[derive(Template)]
#[template(path = "result.html")]
struct ResultPage {
    run: Run,
    result: CaseResult,
    /// For each attempt.
    outputs: Vec<String>,
}

async fn result(State(app): State<App>, Path((id, position)): Path<(RunId, u32)>) -> Answer<Html<String>> {
    let (run, result) = (app.farm.run(id).await?, app.farm.result(id, position).await?);
    let outputs = app
        .farm
        .outputs(id, position)
        .await?
        .iter()
        .map(|output| show::log(&String::from_utf8_lossy(output)))
        .collect();
    render(ResultPage { run, result, outputs })
}

#[derive(Template)]
#[template(path = "case.html")]
struct CasePage {
    case: CaseHistory,
}

async fn case(
    State(app): State<App>,
    Path(id): Path<i32>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    render(CasePage { case: app.farm.case_history(id, paging.cursor, paging.limit()?).await? })
}
