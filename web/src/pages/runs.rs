//! The pages of runs: the list, one run in its three views, a comparison, and the form that starts one.

use askama::Template;
use axum::extract::{Form, Path, Query, State};
use axum::response::{Html, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hipfarm_coordinator::{Caller, Error, GroupFilter, ResultFilter};
use hipfarm_proto::api::{
    CaseResult, Each, FailureGroup, HeatMap, Page, Priority, Run, RunDiff, RunRequest, Suite, Timeline,
};
use hipfarm_proto::{Invalid, Role, RunId, Selector, Verdict, text};
use serde::Deserialize;

use super::{View, render, show, submitted};
use crate::App;
use crate::api::{Filter, Of, Paging, unless_blank};
use crate::problem::Answer;

/// Results that a run's page puts first, for being notable or for running now.
const HIGHLIGHTS: usize = 20;
/// Of each kind of change.
const COMPARED: usize = 500;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/runs", get(runs).post(start))
        .route("/runs/new", get(form))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/rerun", post(rerun))
        .route("/compare", get(compare))
}

#[derive(Template)]
#[template(path = "runs.html")]
struct RunsPage {
    runs: Page<Run>,
    view: View,
    is_runner: bool,
}

async fn runs(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    view: View,
    Query(of): Query<Of>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    let runs = app.farm.runs(&of.into(), paging.cursor, paging.limit()?).await?;
    render(RunsPage { runs, view, is_runner: caller.role.covers(Role::Runner) })
}

enum Tab {
    Results(Page<CaseResult>),
    HeatMap(HeatMap),
    Timeline(Timeline),
}

/// What heads a run's page when nothing is filtered.
#[derive(Default)]
struct Highlights {
    groups: Vec<FailureGroup>,
    /// Until the run has ended, its failures are in no groups.
    failures: Vec<CaseResult>,
    running: Vec<CaseResult>,
    comparison: Option<RunDiff>,
}

async fn highlights(app: &App, run: &Run) -> Answer<Highlights> {
    if run.conclusion.is_none() {
        let verdicts: Vec<Verdict> = Verdict::all().iter().copied().filter(|it| it.fails_run(true)).collect();
        let first =
            async |filter| Ok::<_, Error>(app.farm.results(run.id, &filter, None, HIGHLIGHTS).await?.items);
        return Ok(Highlights {
            failures: first(ResultFilter { verdicts, ..ResultFilter::default() }).await?,
            running: first(ResultFilter { running: true, ..ResultFilter::default() }).await?,
            ..Highlights::default()
        });
    }
    let comparison = match run.baseline.is_some() || run.sweep.is_some() {
        true => Some(app.farm.diff(run.id, None, 0).await?).filter(|it| it.baseline.is_some()),
        false => None,
    };
    let groups = app
        .farm
        .failure_groups(&GroupFilter { run: Some(run.id), ..GroupFilter::default() }, None, HIGHLIGHTS)
        .await?;
    Ok(Highlights { groups: groups.items, comparison, ..Highlights::default() })
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    run: Run,
    view: View,
    tab: Tab,
    highlights: Highlights,
    is_runner: bool,
}

impl RunPage {
    fn is_live(&self) -> bool {
        self.run.conclusion.is_none() || self.highlights.groups.iter().any(|group| group.diagnosing)
    }
}

async fn run(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    view: View,
    Path(id): Path<RunId>,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    let run = app.farm.run(id).await?;
    let tab = match view.get("view") {
        "heat-map" => Tab::HeatMap(app.farm.heat_map(id).await?),
        "timeline" => Tab::Timeline(app.farm.timeline(id).await?),
        _ => Tab::Results(app.farm.results(id, &filter.parse()?, paging.cursor, paging.limit()?).await?),
    };
    let highlights = if view.0.is_empty() { highlights(&app, &run).await? } else { Highlights::default() };
    render(RunPage { run, view, tab, highlights, is_runner: caller.role.covers(Role::Runner) })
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
#[template(path = "compare.html")]
struct ComparePage {
    view: View,
    /// The earlier run first.
    compared: Option<(Vec<Run>, RunDiff)>,
    mistake: Option<String>,
}

async fn compare(State(app): State<App>, view: View) -> Answer<Html<String>> {
    let [base, run] = ["base", "run"].map(|name| view.get(name).trim().trim_start_matches('#').to_owned());
    let compared = async {
        let id = RunId(run.parse().map_err(|_| Invalid(format!("{run:?} is not a run's number")))?);
        let comparison = app.farm.diff(id, Some(base).filter(|base| !base.is_empty()), COMPARED).await?;
        let baseline =
            comparison.baseline.ok_or(Invalid("Name the run or the branch to compare it with".into()))?;
        Ok((vec![app.farm.run(baseline).await?, app.farm.run(id).await?], comparison))
    };
    let (compared, mistake) = match compared.await {
        Ok(compared) => (Some(compared), None),
        Err(error @ Error::Unavailable(_)) => return Err(error.into()),
        Err(error) => (None, (!run.is_empty()).then(|| error.to_string())),
    };
    render(ComparePage { view, compared, mistake })
}

/// A run's request as the form has it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Order {
    suite: String,
    /// A line for each.
    filter: String,
    on: String,
    #[serde(deserialize_with = "unless_blank")]
    each: Option<Each>,
    #[serde(deserialize_with = "unless_blank")]
    priority: Option<Priority>,
    project: String,
    build: String,
    baseline: String,
    repeat: String,
}

impl Order {
    fn request(&self) -> Result<RunRequest, Invalid> {
        let given = |typed: &str| text::given(typed).map(String::from);
        let number =
            |text: String| text.parse().map_err(|_| Invalid(format!("{text:?} is not a number of repeats")));
        Ok(RunRequest {
            suite: given(&self.suite),
            filter: self.filter.lines().filter_map(given).collect(),
            on: Selector::parse(&Vec::from_iter(self.on.lines().filter_map(given)))?,
            each: self.each,
            priority: self.priority,
            project: given(&self.project),
            build: given(&self.build),
            baseline: given(&self.baseline),
            repeat: given(&self.repeat).map(number).transpose()?,
            ..RunRequest::default()
        })
    }
}

#[derive(Template)]
#[template(path = "new_run.html")]
struct FormPage {
    suites: Vec<Suite>,
    order: Order,
    mistake: Option<String>,
}

async fn form(State(app): State<App>, Query(order): Query<Order>) -> Answer<Html<String>> {
    render(FormPage { suites: app.farm.suites().await?, order, mistake: None })
}

async fn start(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Form(order): Form<Order>,
) -> Answer<Response> {
    let outcome = async { Ok(app.farm.submit(&caller, &order.request()?, None).await?.url) }.await;
    submitted(outcome, async move |mistake| {
        render(FormPage { suites: app.farm.suites().await?, order, mistake: Some(mistake) })
    })
    .await
}
