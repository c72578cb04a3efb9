//! What `/metrics` shows. Nothing is labelled by case or run, which have no bound.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::Coordinator;

#[derive(Default)]
pub struct Metrics {
    registry: Registry,
    pub attempts: Counter,
    pub leases: Counter,
    pub lost_leases: Counter,
    pub sealed_runs: Counter,
    pub agents: Gauge,
}

impl Metrics {
    pub fn new() -> Metrics {
        let mut metrics = Metrics { registry: Registry::with_prefix("hipfarm"), ..Metrics::default() };
        let Metrics { registry, attempts, leases, lost_leases, sealed_runs, agents } = &mut metrics;
        registry.register("attempts", "Attempts stored", attempts.clone());
        registry.register("leases", "Leases granted", leases.clone());
        registry.register(
            "lost_leases",
            "Leases taken from an agent that did not finish them",
            lost_leases.clone(),
        );
        registry.register("sealed_runs", "Runs sealed", sealed_runs.clone());
        registry.register("agents", "Agents connected to this coordinator", agents.clone());
        metrics
    }
}

impl Coordinator {
    /// The metrics, as OpenMetrics text.
    pub fn metrics(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.metrics.registry)
            .expect("a String takes any text");
        text
    }
}
