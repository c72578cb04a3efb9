//! Hosts on one machine. Each is a network and a mount namespace, which last as long as a process
//! that sleeps in them, and a bridge in one of them joins the rest.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

pub struct Host {
    holder: Process,
    pub address: String,
    /// Its port on the bridge.
    port: String,
}

impl Host {
    fn new(number: u8) -> Host {
        let holder = Process::start(Command::new("unshare").args(["--net", "--mount", "sleep", "infinity"]));
        let name = format!("/proc/{}/comm", holder.0.id());
        eventually("the namespaces", || (std::fs::read_to_string(&name).unwrap() == "sleep\n").then_some(()));
        Host { holder, address: format!("10.0.0.{number}"), port: format!("port{number}") }
    }

    pub fn hub() -> Host {
        let hub = Host::new(1);
        hub.shell(
            "ip link set lo up; ip link add hub type bridge; ip link set hub address 02:00:00:00:00:01",
        );
        hub.shell("ip address add 10.0.0.1/24 dev hub; ip link set hub up");
        hub
    }

    pub fn joined_to(hub: &Host, number: u8) -> Host {
        let host = Host::new(number);
        let (port, id) = (&host.port, host.holder.0.id());
        hub.shell(&format!(
            "ip link add {port} type veth peer name eth0 netns {id}; ip link set {port} master hub up"
        ));
        host.shell(&format!(
            "ip link set lo up; ip address add {}/24 dev eth0; ip link set eth0 up",
            host.address
        ));
        host
    }

    /// `options` are for nsenter, which becomes the program.
    pub fn command(&self, options: &[&str], program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(["--net", "--mount", "--target", &self.holder.0.id().to_string()])
            .args(options)
            .arg(program.as_ref());
        command
    }

    pub fn shell(&self, script: &str) {
        say(self.command(&[], "sh").args(["-ec", script])).exits(0);
    }

    /// How to reach a path of this host's from outside it.
    pub fn path(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.0.id(), path.display()).into()
    }

    /// Without a link, packets vanish and nobody is told.
    pub fn set_link(&self, hub: &Host, is_up: bool) {
        hub.shell(&format!("ip link set {} {}", self.port, if is_up { "master hub" } else { "nomaster" }));
    }

    /// The same, for only the traffic between it and the hub itself.
    pub fn set_route(&self, hub: &Host, is_up: bool) {
        hub.shell(&format!(
            "ip route {} blackhole {}/32",
            if is_up { "delete" } else { "add" },
            self.address
        ));
    }
}
