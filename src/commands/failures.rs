use std::io::Write;

use hipfarm_proto::api::{FailureGroup, GroupDetails};
use hipfarm_proto::text;
use reqwest::Method;

use crate::address::Address;
use crate::exit::Failure;
use crate::report::print_list;

#[derive(clap::Args)]
pub struct Arguments {
    /// Show this group, with the evidence for its cause
    group: Option<i64>,
    /// Only the groups that had failures in this run
    #[arg(long, value_name = "ID", conflicts_with = "group")]
    run: Option<i64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: Address,
}

fn lines(group: &FailureGroup) -> String {
    let FailureGroup { id, status, suite, signature, latest_failures, .. } = group;
    let cause = match &group.finding {
        Some(finding) => format!("{}: {}", finding.cause.to_string().replace('_', " "), finding.summary),
        None if group.diagnosing => "being diagnosed".into(),
        None => "not diagnosed".into(),
    };
    let simulated = if group.simulated { " (simulated)" } else { "" };
    format!("{id:>6}  {status:8}  {latest_failures} in {suite}{simulated}: {signature}\n{:18}{cause}", "")
}

pub async fn execute(Arguments { group, run, json, address }: Arguments) -> Result<(), Failure> {
    let client = address.client()?;
    let Some(id) = group else {
        let route = run.map_or("failures".into(), |run| format!("failures?run={run}"));
        return Ok(print_list(&client.all(&route).await?, json, lines)?);
    };
    let details: GroupDetails = client.json(client.request(Method::GET, &format!("failures/{id}"))).await?;
    let evidence = details.diagnosis.iter().flat_map(|diagnosis| &diagnosis.evidence);
    let evidence = evidence.map(|it| {
        format!("\n{:>6} of {:<6}  {} ({})", it.failed, it.failed + it.passed, it.title, it.device)
    });
    let words = text::printable(&(lines(&details.group) + &String::from_iter(evidence)));
    Ok(writeln!(std::io::stdout(), "{}", if json { serde_json::json!(details).to_string() } else { words })?)
}
