use anyhow::Result;
use hipfarm_proto::Backend;
use hipfarm_proto::api::{DeviceAction, DeviceEvent, DeviceOrder, FleetDevice};
use reqwest::Method;

use crate::address::Address;
use crate::client::{Client, segment};
use crate::exit::Failure;
use crate::report::print_list;

#[derive(clap::Args)]
pub struct Arguments {
    /// With none, the devices are listed
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    address: Address,
}

#[derive(clap::Args)]
struct Targets {
    /// Devices' UUIDs, or hosts' names for all of their devices
    #[arg(value_name = "DEVICE", required = true)]
    names: Vec<String>,
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let devices finish their work, and give them no more
    Drain(Targets),
    /// Stop using devices at once, and rerun their failures in unfinished runs elsewhere
    Quarantine(Targets),
    /// Put devices back in service
    Restore(Targets),
    /// Show what has happened to a device, and with --json the evidence
    History { uuid: String },
}

pub async fn execute(Arguments { action, json, address }: Arguments) -> Result<(), Failure> {
    let client = address.client()?;
    let devices = match action {
        None => client.all("devices").await?,
        Some(Action::Drain(targets)) => order(&client, DeviceAction::Drain, targets).await?,
        Some(Action::Quarantine(targets)) => order(&client, DeviceAction::Quarantine, targets).await?,
        Some(Action::Restore(targets)) => order(&client, DeviceAction::Restore, targets).await?,
        Some(Action::History { uuid }) => {
            return Ok(print_list(
                &client.all(&format!("devices/{}/events", segment(&uuid))).await?,
                json,
                event_line,
            )?);
        }
    };
    Ok(print_list(&devices, json, device_lines)?)
}

/// Nothing is changed unless every name is known.
async fn order(
    client: &Client,
    action: DeviceAction,
    Targets { names, reason }: Targets,
) -> Result<Vec<FleetDevice>> {
    let is_named = |device: &FleetDevice, name: &String| {
        [&device.uuid, &device.host].iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    let mut devices: Vec<FleetDevice> = client.all("devices").await?;
    for name in &names {
        let is_known = devices.iter().any(|device| is_named(device, name));
        hipfarm_proto::require!(is_known, "there is no device or host {name:?}; see `hipfarm devices`");
    }
    devices.retain(|device| names.iter().any(|name| is_named(device, name)));
    let order = DeviceOrder { action, reason };
    for device in &mut devices {
        let route = format!("devices/{}/events", segment(&device.uuid));
        *device = client.json(client.request(Method::POST, &route).json(&order)).await?;
    }
    Ok(devices)
}

fn device_lines(device: &FleetDevice) -> String {
    let FleetDevice { state, uuid, host, name, .. } = device;
    let variant = if device.backend == Backend::Sim { "simulated" } else { &device.arch };
    let heat = device.telemetry.as_ref().and_then(|it| it.temperature_c).map(|heat| format!(", {heat} °C"));
    let head = format!("{state:11}  {uuid}  {host}  {name} ({variant}{})", heat.unwrap_or_default());
    device.warnings().iter().fold(head, |lines, warning| format!("{lines}\n    {warning}"))
}

fn event_line(DeviceEvent { at, action, actor, reason, .. }: &DeviceEvent) -> String {
    let (action, reason) =
        (action.map_or("spare".into(), |it| it.to_string()), reason.as_deref().unwrap_or("no reason"));
    format!("{}  {action:10}  by {actor}: {reason}", at.format("%Y-%m-%d %H:%M UTC"))
}
