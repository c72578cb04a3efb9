//! The pages of one result, and of a case's history.

use std::collections::BTreeMap;

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query, State};
use axum::response::Html;
use axum::routing::get;
use hipfarm_proto::api::{CaseHistory, CaseResult, HistoryEntry, Run, Variant};
use hipfarm_proto::{RunId, text};

use super::log::Log;
use super::{View, render, show};
use crate::App;
use crate::api::Paging;
use crate::problem::Answer;

/// Builds in the grid of a case's history.
const COLUMNS: usize = 40;

pub fn routes() -> Router<App> {
    Router::new().route("/runs/{id}/results/{position}", get(result)).route("/cases/{id}", get(case))
}

#[derive(Template)]
#[template(path = "result.html")]
struct ResultPage {
    run: Run,
    result: CaseResult,
    view: View,
    /// The attempt that is shown, and its output.
    shown: usize,
    log: Log,
}

async fn result(
    State(app): State<App>,
    view: View,
    Path((id, position)): Path<(RunId, u32)>,
) -> Answer<Html<String>> {
    let (run, result) = (app.farm.run(id).await?, app.farm.result(id, position).await?);
    let first_failure = result.attempts.iter().position(|it| it.outcome.is_failure() && it.voided.is_none());
    let shown = view
        .get("attempt")
        .parse()
        .ok()
        .filter(|nth| *nth < result.attempts.len())
        .or(first_failure)
        .unwrap_or(0);
    let output = app.farm.output(id, position, shown).await?.unwrap_or_default();
    render(ResultPage {
        run,
        result,
        shown,
        log: Log::new(&String::from_utf8_lossy(&output), view.get("find")),
        view,
    })
}

/// Builds by variants. A run without a build has a column of its own.
struct Grid<'a> {
    /// Newest first, so that a narrow screen shows those.
    builds: Vec<String>,
    rows: BTreeMap<String, Vec<Vec<&'a HistoryEntry>>>,
}

#[derive(Template)]
#[template(path = "case.html")]
struct CasePage {
    case: CaseHistory,
    view: View,
}

impl CasePage {
    fn grid(&self) -> Grid<'_> {
        let build_of = |entry: &HistoryEntry| entry.build.clone().unwrap_or(format!("#{}", entry.run));
        let mut builds = Vec::new();
        for build in self.case.history.items.iter().map(build_of) {
            if builds.len() < COLUMNS && !builds.contains(&build) {
                builds.push(build);
            }
        }
        let mut rows = BTreeMap::new();
        for entry in self.case.history.items.iter().rev() {
            if let Some(column) = builds.iter().position(|build| *build == build_of(entry)) {
                let variant = Variant { device: None, ..entry.variant.clone() }.to_string();
                rows.entry(variant).or_insert_with(|| vec![Vec::new(); builds.len()])[column].push(entry);
            }
        }
        Grid { builds, rows }
    }

    /// The entry that stands for several: the latest failure, or else the latest.
    fn telling<'a>(&self, entries: &[&'a HistoryEntry]) -> Option<&'a HistoryEntry> {
        entries.iter().copied().max_by_key(|entry| entry.verdict.fails_run(true))
    }
}

async fn case(
    State(app): State<App>,
    view: View,
    Path(id): Path<i32>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    render(CasePage { case: app.farm.case_history(id, paging.cursor, paging.limit()?).await?, view })
}
