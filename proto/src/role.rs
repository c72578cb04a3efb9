use serde::{Deserialize, Serialize};

/// What a token may do.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Reads everything.
    Viewer,
    /// Also uploads suites, starts and cancels runs, and imports results.
    Runner,
    /// Takes work and reports on it, and nothing else.
    Agent,
    /// Does everything.
    Admin,
}

impl Role {
    pub fn covers(self, needed: Role) -> bool {
        self == needed || self == Role::Admin || (self, needed) == (Role::Runner, Role::Viewer)
    }
}
