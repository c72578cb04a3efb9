//! The pages of sweeps, their nights, and expectations.

use std::collections::HashMap;

use askama::Template;
use axum::extract::{Form, Path, Query, State};
use axum::response::{Html, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use chrono::{DateTime, Utc};
use hipfarm_coordinator::Caller;
use hipfarm_proto::api::{Application, Night, NightDigest, Page, Proposal};
use hipfarm_proto::settings::{Expectation, Setting, Sweep, to_toml};
use hipfarm_proto::{Expect, Invalid, Role, text};
use serde::Deserialize;

use super::{View, render, show, submitted};
use crate::App;
use crate::api::Paging;
use crate::problem::Answer;

const NEW_SWEEP: &str = "[[sweep]]\nname = \"nightly\"\nsuites = [\"hip\"]\neach = \"arch\"\ncron = \"0 2 * * *\"\nzone = \"UTC\"\n";

pub fn routes() -> Router<App> {
    Router::new()
        .route("/sweeps", get(sweeps).post(save_sweep))
        .route("/sweeps/{name}", post(act_on_sweep))
        .route("/nights/{id}", get(night))
        .route("/expectations", get(expectations).post(add_expectation))
        .route("/expectations/{name}", post(remove_expectation))
}

#[derive(Template)]
#[template(path = "sweeps.html")]
struct SweepsPage {
    sweeps: Vec<Sweep>,
    due: HashMap<String, DateTime<Utc>>,
    nights: Page<Night>,
    view: View,
    is_runner: bool,
    /// What is in the editor, and what is wrong with it.
    draft: String,
    mistake: Option<String>,
    is_editing: bool,
}

async fn sweeps_page(app: &App, caller: &Caller, paging: &Paging) -> Answer<SweepsPage> {
    let (sweeps, due) = (app.farm.settings().await?, app.farm.schedules().await?);
    let (nights, is_runner) =
        (app.farm.nights(None, paging.cursor, paging.limit()?).await?, caller.role.covers(Role::Runner));
    Ok(SweepsPage {
        sweeps,
        due,
        nights,
        view: View::default(),
        is_runner,
        draft: NEW_SWEEP.into(),
        mistake: None,
        is_editing: false,
    })
}

#[derive(Deserialize)]
struct Editing {
    edit: Option<String>,
}

async fn sweeps(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(Editing { edit }): Query<Editing>,
    Query(paging): Query<Paging>,
) -> Answer<Html<String>> {
    let mut page = sweeps_page(&app, &caller, &paging).await?;
    if let Some(name) = edit {
        (page.draft, page.is_editing) =
            (to_toml(Sweep::KIND, &app.farm.setting::<Sweep>(&name).await?.document()?.content), true);
    }
    render(page)
}

#[derive(Deserialize)]
struct Draft {
    text: String,
}

async fn save_sweep(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Form(Draft { text }): Form<Draft>,
) -> Answer<Response> {
    let file = Application { text, source: "the dashboard".into(), dry_run: false, prune: false };
    let outcome = app.farm.apply(&caller, &file).await.map(|_| "/sweeps".into());
    let again = async move |mistake| {
        let page = sweeps_page(&app, &caller, &Paging::default()).await?;
        render(SweepsPage { draft: file.text, mistake: Some(mistake), is_editing: true, ..page })
    };
    submitted(outcome, again).await
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Start,
    Pause,
    Resume,
    Remove,
}

async fn act_on_sweep(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    Form(action): Form<Action>,
) -> Answer<Redirect> {
    match action {
        Action::Start => {
            return Ok(Redirect::to(&format!(
                "/nights/{}",
                app.farm.start_sweep(&caller.name, &name).await?.id
            )));
        }
        Action::Remove => app.farm.remove_setting::<Sweep>(&caller, &name).await?,
        Action::Pause | Action::Resume => {
            let sweep = Sweep { paused: matches!(action, Action::Pause), ..app.farm.setting(&name).await? };
            app.farm.put_setting(&caller, sweep).await?;
        }
    }
    Ok(Redirect::to("/sweeps"))
}

#[derive(Template)]
#[template(path = "night.html")]
struct NightPage {
    digest: NightDigest,
}

async fn night(State(app): State<App>, Path(id): Path<i64>) -> Answer<Html<String>> {
    render(NightPage { digest: app.farm.digest(id).await? })
}

/// An expectation as the form has it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    suite: String,
    case: String,
    kind: Expect,
    arch: String,
    from_version: String,
    before_version: String,
    reason: String,
    owner: String,
    link: String,
    expires: String,
}

impl Entry {
    fn expectation(&self) -> Result<Expectation, Invalid> {
        let given = |typed: &str| text::given(typed).map(String::from);
        let date = |text: String| {
            text.parse().map_err(|_| Invalid(format!("{text:?} is not a date like 2027-03-31")))
        };
        Ok(Expectation {
            suite: self.suite.trim().into(),
            cases: Vec::from_iter(given(&self.case)),
            kind: self.kind,
            arch: self.arch.split(',').filter_map(given).collect(),
            from_version: given(&self.from_version),
            before_version: given(&self.before_version),
            reason: self.reason.trim().into(),
            owner: given(&self.owner),
            link: given(&self.link),
            expires: given(&self.expires).map(date).transpose()?,
            ..Expectation::default()
        })
    }
}

#[derive(Template)]
#[template(path = "expectations.html")]
struct ExpectationsPage {
    expectations: Vec<Expectation>,
    proposals: Vec<Proposal>,
    is_runner: bool,
    entry: Entry,
    mistake: Option<String>,
}

async fn expectations_page(
    app: &App,
    caller: &Caller,
    entry: Entry,
    mistake: Option<String>,
) -> Answer<Html<String>> {
    let (mut expectations, proposals) =
        (app.farm.settings::<Expectation>().await?, app.farm.proposals().await?);
    expectations.sort_by(|a, b| (&a.suite, &a.cases).cmp(&(&b.suite, &b.cases)));
    render(ExpectationsPage {
        expectations,
        proposals,
        is_runner: caller.role.covers(Role::Runner),
        entry,
        mistake,
    })
}

async fn expectations(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(entry): Query<Entry>,
) -> Answer<Html<String>> {
    expectations_page(&app, &caller, entry, None).await
}

async fn add_expectation(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Form(entry): Form<Entry>,
) -> Answer<Response> {
    let outcome = async { app.farm.put_setting(&caller, entry.expectation()?).await }
        .await
        .map(|_| "/expectations".into());
    submitted(outcome, async move |mistake| expectations_page(&app, &caller, entry, Some(mistake)).await)
        .await
}

async fn remove_expectation(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<Redirect> {
    app.farm.remove_setting::<Expectation>(&caller, &name).await?;
    Ok(Redirect::to("/expectations"))
}
