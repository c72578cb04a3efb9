//! End-to-end tests: the real binary, a real PostgreSQL, real suites and a real browser, on
//! simulated devices. `scripts/test` installs what they need.

mod api;
mod browser;
mod built_in;
mod bundles;
mod commands;
mod frameworks;
mod imports;
mod isolation;
mod leases;
mod postgres;
mod support;
