//! End-to-end tests: the real binary, a real PostgreSQL, real suites and a real browser, on
//! simulated devices. `scripts/test` installs what they need.

mod access;
mod api;
mod backups;
mod benchmarks;
mod browser;
mod builds;
mod built_in;
mod bundles;
mod commands;
mod detect;
mod doctor;
mod expectations;
mod frameworks;
mod gate;
mod health;
mod imports;
mod isolation;
mod leases;
mod lending;
mod listings;
mod manual;
mod metrics;
mod mps;
mod notifications;
mod oidc;
mod outages;
mod postgres;
mod puppet;
mod releases;
mod retention;
mod scheduling;
mod support;
mod sweeps;
mod triage;
