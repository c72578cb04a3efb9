//! A suite's folder on its way from the user to an agent: packed into a manifest, fetched by
//! content into a cache, and checked out for each run.

mod cache;
mod checkout;
mod pack;
mod relocate;
mod search_path;

pub use cache::Cache;
pub use checkout::{configured, remove_folder};
pub use pack::{pack, pack_runtime, read_config};
pub use relocate::replace_folder;
