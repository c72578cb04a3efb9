//! Tokens, and the browser sessions made from them. Only their hashes are stored.

use std::time::Duration;

use hipfarm_proto::api::{AuditEntry, Page, Token, TokenRequest};
use hipfarm_proto::suite::parse_duration;
use hipfarm_proto::{Digest, Role, text};
use sqlx::PgPool;
use sqlx::postgres::PgConnectOptions;

use crate::store::tokens::NewToken;
use crate::store::{self, audit, tokens};
use crate::{Error, Result};

const SESSION_LIFE: Duration = Duration::from_secs(14 * 24 * 3600);
/// The farm does not hear when a provider drops someone, so it asks again each day.
const PERSON_SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone)]
pub struct Access(PgPool);

/// Whoever presented a valid token.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) token: i64,
    pub name: String,
    pub role: Role,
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

    async fn issue(&self, actor: &str, token: NewToken<'_>) -> Result<String> {
        text::check_label("the token's name", token.name)?;
        let secret = format!("hf_{}", Digest::of(&rand::random::<[u8; 32]>()));
        let mut transaction = self.0.begin().await?;
        tokens::insert(&mut transaction, Digest::of(secret.as_bytes()), &token).await?;
        let action = if token.is_session { "session.open" } else { "token.create" };
        audit::record(&mut transaction, actor, action, &format!("{} as {}", token.name, token.role)).await?;
        transaction.commit().await?;
        Ok(secret)
    }

    /// Returns the new token, which can't be read back later.
    pub async fn create_token(
        &self,
        actor: &str,
        TokenRequest { name, role, expires }: &TokenRequest,
    ) -> Result<String> {
        let life = expires.as_deref().map(parse_duration).transpose()?;
        self.issue(actor, NewToken { name, role: *role, life, is_session: false, parent: None }).await
    }

    /// Returns a token for a cookie. It ends no later than the caller's own.
    pub async fn open_session(&self, Caller { token, name, role }: &Caller) -> Result<String> {
        let (life, parent) = (Some(SESSION_LIFE), Some(*token));
        self.issue(name, NewToken { name, role: *role, life, is_session: true, parent }).await
    }

    /// The same, for a person whom an identity provider has vouched for.
    pub async fn open_session_for(&self, name: &str, role: Role) -> Result<String> {
        self.issue(
            name,
            NewToken { name, role, life: Some(PERSON_SESSION_LIFE), is_session: true, parent: None },
        )
        .await
    }

    /// Newest first.
    pub async fn audit_log(&self, before: Option<i64>, limit: usize) -> Result<Page<AuditEntry>> {
        let entries = audit::list(&self.0, before.unwrap_or(i64::MAX), limit as i64 + 1).await?;
        Ok(Page::of(entries, limit, |entry| entry.id))
    }

    pub async fn close_session(&self, caller: &Caller) -> Result<()> {
        tokens::delete_session(&self.0, caller.token).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        tokens::list(&self.0).await
    }

    /// Ends every token of that name, and their sessions.
    pub async fn revoke(&self, actor: &str, name: &str) -> Result<()> {
        text::check_label("the token's name", name)?;
        let mut transaction = self.0.begin().await?;
        if tokens::delete_named(&mut transaction, name).await? == 0 {
            return Err(Error::NotFound(format!("token named {name:?}")));
        }
        audit::record(&mut transaction, actor, "token.revoke", name).await?;
        Ok(transaction.commit().await?)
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
