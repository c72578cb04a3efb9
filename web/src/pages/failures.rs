//! The pages for triage: home, the failure groups, and search.

use askama::Template;
use axum::extract::{Form, Path, Query, State};
use axum::response::{Html, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hipfarm_coordinator::{Caller, ResultFilter};
use hipfarm_proto::api::{
    CaseResult, Cause, Change, Changes, FailureGroup, GroupAction, GroupDetails, GroupStatus, Overview, Page,
    SearchResults,
};
use hipfarm_proto::{Role, RunId, text};

use super::{View, render, show, submitted};
use crate::App;
use crate::api::{Paging, Which, Words};
use crate::problem::Answer;

/// Of a group's results, and of last night's changes of one kind.
const EXAMPLES: usize = 5;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/", get(home))
        .route("/failures", get(groups))
        .route("/failures/{id}", get(group).post(act))
        .route("/search", get(search))
}

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage {
    overview: Overview,
    has_runs: bool,
}

type InRun<'a> = (RunId, &'a Change);

impl HomePage {
    /// Over the last nights' runs.
    fn totals(&self) -> Changes<u64> {
        let all =
            || self.overview.nights.iter().flat_map(|night| &night.runs).flat_map(|run| &run.comparison);
        let sum = |of: fn(&Changes<u64>) -> u64| all().map(|it| of(&it.counts)).sum();
        Changes {
            new_failures: sum(|it| it.new_failures),
            lost_coverage: sum(|it| it.lost_coverage),
            fixed: sum(|it| it.fixed),
            known_failures: sum(|it| it.known_failures),
        }
    }

    /// The fixes and the lost coverage: a title, how many there are, and the first of them.
    fn changes(&self) -> [(&str, u64, Vec<InRun<'_>>); 2] {
        let first = |of: fn(&Changes<Vec<Change>>) -> &Vec<Change>| {
            let all =
                self.overview.nights.iter().flat_map(|night| &night.runs).flat_map(|run| &run.comparison);
            all.flat_map(|it| of(&it.cases).iter().map(|change| (it.run, change))).take(EXAMPLES).collect()
        };
        [
            ("Fixed", self.totals().fixed, first(|it| &it.fixed)),
            ("Lost coverage", self.totals().lost_coverage, first(|it| &it.lost_coverage)),
        ]
    }
}

async fn home(State(app): State<App>) -> Answer<Html<String>> {
    let has_runs = !app.farm.runs(&Default::default(), None, 1).await?.items.is_empty();
    render(HomePage { overview: app.farm.overview().await?, has_runs })
}

#[derive(Template)]
#[template(path = "failures.html")]
struct GroupsPage {
    groups: Page<FailureGroup>,
    view: View,
}

async fn groups(
    State(app): State<App>,
    view: View,
    Query(which): Query<Which>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    render(GroupsPage {
        groups: app.farm.failure_groups(&which.into(), paging.cursor, paging.limit()?).await?,
        view,
    })
}

#[derive(Template)]
#[template(path = "failure.html")]
struct GroupPage {
    details: GroupDetails,
    /// In its last run.
    results: Page<CaseResult>,
    is_runner: bool,
    /// What was wrong with the action, and the comment if it was one.
    mistake: Option<String>,
    draft: String,
}

async fn group_page(app: &App, caller: &Caller, id: i64) -> Answer<GroupPage> {
    let (details, filter) = (
        app.farm.failure_group(id).await?,
        ResultFilter { failure_group: Some(id), ..ResultFilter::default() },
    );
    let results = app.farm.results(details.group.last.run, &filter, None, EXAMPLES).await?;
    Ok(GroupPage {
        details,
        results,
        is_runner: caller.role.covers(Role::Runner),
        mistake: None,
        draft: String::new(),
    })
}

async fn group(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<i64>,
) -> Answer<Html<String>> {
    render(group_page(&app, &caller, id).await?)
}

async fn act(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<i64>,
    Form(action): Form<GroupAction>,
) -> Answer<Response> {
    let outcome = app.farm.act_on_group(&caller, id, &action).await.map(|_| format!("/failures/{id}"));
    let draft = if let GroupAction::Comment { text } = action { text } else { String::new() };
    submitted(outcome, async move |mistake| {
        render(GroupPage { mistake: Some(mistake), draft, ..group_page(&app, &caller, id).await? })
    })
    .await
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    words: String,
    found: Option<SearchResults>,
}

async fn search(State(app): State<App>, Query(Words { q }): Query<Words>) -> Answer<Html<String>> {
    let found = if q.trim().is_empty() { None } else { Some(app.farm.search(&q).await?) };
    render(SearchPage { words: q, found })
}
