//! End-to-end tests: the real binary, a real PostgreSQL, real suites and a real browser, on
//! simulated devices. `scripts/test` installs what they need.

mod access;
mod api;
mod browser;
mod built_in;
mod bundles;
mod commands;
mod frameworks;
mod health;
mod imports;
mod isolation;
mod leases;
mod oidc;
mod outages;
mod postgres;
mod puppet;
mod support;
