//! Tokens, and the browser sessions made from them. Only their hashes are stored.

use std::time::Duration;

use chrono::{DateTime, Utc};
use hipfarm_proto::api::{Token, TokenRequest};
use hipfarm_proto::suite::parse_duration;
use hipfarm_proto::{Digest, Role, text};
use sqlx::PgPool;
use sqlx::postgres::PgConnectOptions;

use crate::store::{self, tokens};
use crate::{Error, Result};

const SESSION_LIFE: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Clone)]
pub struct Access(PgPool);

/// Whoever presented a valid token.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) token: i64,
    pub name: String,
    pub role: Role,
    pub(crate) expires_at: Option<DateTime<Utc>>,
}

impl Caller {
    pub fn needs(&self, role: Role) -> Result<()> {
        if self.role.covers(role) {
            return Ok(());
        }
        Err(Error::Forbidden(format!(
            "this needs the {role} role, and the token {:?} has {}",
            self.name, self.role
        )))
    }
}

impl Access {
    pub(crate) fn new(db: PgPool) -> Access {
        Access(db)
    }

    /// For making a farm's first token, with no coordinator running.
    pub async fn open(database: &PgConnectOptions) -> Result<Access> {
        store::open(database).await.map(Access)
    }

    async fn issue(
        &self,
        name: &str,
        role: Role,
        expires_at: Option<DateTime<Utc>>,
        parent: Option<i64>,
    ) -> Result<String> {
        let secret = format!("hf_{}", Digest::of(&rand::random::<[u8; 32]>()));
        tokens::insert(&self.0, name, role, Digest::of(secret.as_bytes()), expires_at, parent).await?;
        Ok(secret)
    }

    /// Returns the new token, which can't be read back later.
    pub async fn create_token(&self, TokenRequest { name, role, expires }: &TokenRequest) -> Result<String> {
        text::check_label("the token's name", name)?;
        let life = expires.as_deref().map(parse_duration).transpose()?;
        self.issue(name, *role, life.map(|life| Utc::now() + life), None).await
    }

    /// Returns a token for a cookie. It ends no later than the caller's own.
    pub async fn open_session(&self, caller: &Caller) -> Result<String> {
        let latest = Utc::now() + SESSION_LIFE;
        let expires_at = caller.expires_at.map_or(latest, |expiry| expiry.min(latest));
        self.issue(&caller.name, caller.role, Some(expires_at), Some(caller.token)).await
    }

    pub async fn close_session(&self, caller: &Caller) -> Result<()> {
        tokens::delete_session(&self.0, caller.token).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        tokens::list(&self.0).await
    }

    /// Ends every token of that name, and their sessions.
    pub async fn revoke(&self, name: &str) -> Result<()> {
        text::check_label("the token's name", name)?;
        match tokens::delete_named(&self.0, name).await? {
            0 => Err(Error::NotFound(format!("token named {name:?}"))),
            _ => Ok(()),
        }
    }

    pub async fn identify(&self, secret: &str) -> Result<Caller> {
        let found = tokens::find(&self.0, Digest::of(secret.trim().as_bytes())).await?;
        found.ok_or(Error::Unauthenticated("the token is unknown, expired or revoked"))
    }

    /// Identifies the sender of an `Authorization` header.
    pub async fn identify_bearer(&self, header: Option<&str>) -> Result<Caller> {
        match header.and_then(|header| header.split_once(' ')) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => self.identify(secret).await,
            _ => Err(Error::Unauthenticated(
                "send a token as `Authorization: Bearer TOKEN`, or set HIPFARM_TOKEN",
            )),
        }
    }
}
