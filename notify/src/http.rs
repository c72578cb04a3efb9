//! The services that are told over HTTP, and their ways of saying "later".

use std::time::Duration;

use chrono::Utc;
use hipfarm_proto::api::{Event, Run, RunRequest};
use hipfarm_proto::settings::{Destination, Service};
use hipfarm_proto::{Conclusion, Digest, limits, text};
use reqwest::{RequestBuilder, StatusCode};
use ring::hmac;
use serde_json::json;

use crate::Failure;
use crate::message::Message;

/// GitHub's limit, and within GitLab's.
const DESCRIPTION_BYTES: usize = 140;
const SLACK_BYTES: usize = 30_000;
/// What GitHub asks for when it names no time.
const SECONDARY_LIMIT_PAUSE: Duration = Duration::from_secs(60);

fn post(url: &str) -> Result<RequestBuilder, Failure> {
    // A redirect would take the secret somewhere that no admin has named.
    let client = reqwest::Client::builder().user_agent("hipfarm").redirect(reqwest::redirect::Policy::none());
    let client = if url.starts_with("https:") { client } else { client.tls_certs_only([]).no_proxy() };
    Ok(client.build().map_err(|error| Failure::Passing(error.to_string(), None))?.post(url))
}

async fn send(request: RequestBuilder) -> Result<(), Failure> {
    // Slack's URL is its secret.
    let mut answer = request.send().await.map_err(|error| {
        let (is_malformed, error) = (error.is_builder(), error.without_url());
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if is_malformed { Failure::Lasting(cause) } else { Failure::Passing(cause, None) }
    })?;
    let (status, headers) = (answer.status(), answer.headers().clone());
    let mut said =
        String::from_utf8_lossy(&answer.chunk().await.ok().flatten().unwrap_or_default()).into_owned();
    text::bound(&mut said, limits::KIB / 2);
    let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<i64>().ok();
    let reset = number("x-ratelimit-reset")
        .filter(|_| number("x-ratelimit-remaining") == Some(0))
        .or(number("ratelimit-reset"));
    let asked = number("retry-after").or(reset.map(|at| at.saturating_sub(Utc::now().timestamp())));
    let (asked, error) = (
        asked.map(|seconds| Duration::from_secs(seconds.max(0) as u64)),
        format!("{status}: {}", said.trim()),
    );
    match status {
        _ if status.is_success() => Ok(()),
        // GitLab refuses the state that a commit has already.
        StatusCode::BAD_REQUEST if said.contains("Cannot transition status") => Ok(()),
        StatusCode::FORBIDDEN if asked.is_some() || said.contains("rate limit") => {
            Err(Failure::Passing(error, asked.or(Some(SECONDARY_LIMIT_PAUSE))))
        }
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT | StatusCode::CONFLICT => {
            Err(Failure::Passing(error, asked))
        }
        _ if status.is_server_error() => {
            Err(Failure::Passing(error, asked.filter(|_| headers.contains_key("retry-after"))))
        }
        _ => Err(Failure::Lasting(error)),
    }
}

pub async fn webhook(to: &Destination, secret: &str, message: &Message) -> Result<(), Failure> {
    let Message { id, event, subject, body, details, .. } = message;
    let body = json!({"id": id, "event": json!(event)["event"], "subject": subject, "text": body, "details": details}).to_string();
    let timestamp = Utc::now().timestamp();
    let signature = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
        format!("{timestamp}.{body}").as_bytes(),
    );
    let signature: String = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let request = post(to.url.as_deref().unwrap_or_default())?.header("content-type", "application/json");
    send(
        request
            .header("x-hipfarm-timestamp", timestamp)
            .header("x-hipfarm-signature", format!("sha256={signature}"))
            .body(body),
    )
    .await
}

pub async fn slack(url: &str, message: &Message) -> Result<(), Failure> {
    let words = format!("{}\n{}", message.subject, message.body);
    let mut words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text::bound(&mut words, SLACK_BYTES);
    send(post(url)?.json(&json!({"text": words, "mrkdwn": false}))).await
}

/// Runs of one commit that ask different things must not overwrite each other's status.
fn context(run: &Run) -> String {
    let RunRequest { on, each, filter, exclude, tags, env, .. } = &run.request;
    let mut name = format!("hipfarm/{}", run.suite);
    name.extend((*on != hipfarm_proto::Selector::default()).then(|| format!(" {on}")));
    let with_runtime =
        run.build_details.as_ref().filter(|build| build.runtime.is_some()).map(|build| &build.label);
    name.extend(run.sweep.iter().chain(with_runtime).map(|word| format!(" {word}")));
    text::bound(&mut name, limits::LABEL);
    let is_plain =
        each.is_none() && filter.is_empty() && exclude.is_empty() && tags.is_empty() && env.is_empty();
    let rest = json!([on, each, filter, exclude, tags, env]).to_string();
    name + &if is_plain { String::new() } else { format!(" #{:.6}", Digest::of(rest.as_bytes()).to_string()) }
}

pub async fn commit_status(to: &Destination, token: &str, message: &Message) -> Result<(), Failure> {
    let of_commit =
        message.run.as_ref().and_then(|run| Some((run, run.build_details.as_ref()?.commit.as_ref()?)));
    let (run, commit) = of_commit.ok_or(Failure::Lasting("it is about no commit".into()))?;
    let (conclusion, is_github) = (
        run.conclusion.filter(|_| !matches!(message.event, Event::RunStarted { .. })),
        to.service == Service::Github,
    );
    let state = match (conclusion, is_github) {
        (None, true) => "pending",
        (None, false) => "running",
        (Some(Conclusion::Passed), _) => "success",
        (Some(Conclusion::Failed), true) => "failure",
        (Some(Conclusion::Incomplete), true) => "error",
        (Some(_), false) => "failed",
    };
    let mut description = match conclusion {
        None => run.title(),
        Some(_) => format!(
            "{}: {}",
            run.title(),
            run.gate.as_ref().map_or(run.counts.to_string(), ToString::to_string)
        ),
    };
    text::bound(&mut description, DESCRIPTION_BYTES);
    let request =
        post(&format!("{}/statuses/{commit}", to.url.as_deref().unwrap_or_default().trim_end_matches('/')))?;
    let request = match is_github {
        true => request
            .bearer_auth(token)
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28"),
        false => request.header("private-token", token),
    };
    send(request.json(
        &json!({"state": state, "target_url": run.url, "description": description, "context": context(run)}),
    ))
    .await
}
