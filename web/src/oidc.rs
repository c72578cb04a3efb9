//! Signing people in through an OpenID Connect provider, by the authorization code flow with PKCE.
//! What is pending is in the browser's cookie, so any coordinator can finish what another began.

use std::str::FromStr;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use hipfarm_coordinator::Error;
use hipfarm_proto::{Invalid, Role, require};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope,
};
use serde::{Deserialize, Serialize};

use crate::problem::{Answer, Failure};
use crate::{App, Origin, auth};

const COOKIE: &str = "hipfarm_signing_in";
const CALLBACK: &str = "/login/oidc/callback";
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// For the person to sign in at the provider.
const SIGN_IN_MINUTES: i64 = 15;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

#[derive(Debug, Serialize, Deserialize)]
struct Groups {
    #[serde(default)]
    groups: Vec<String>,
}

impl AdditionalClaims for Groups {}

/// `ROLE=WHO`, where `WHO` is an address, `@DOMAIN`, `group:NAME` or `*`.
#[derive(Clone, Debug)]
pub struct RoleRule(Role, String);

impl FromStr for RoleRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<RoleRule, Invalid> {
        let (role, who) =
            text.split_once('=').map(|(role, who)| (role.trim(), who.trim())).unwrap_or_default();
        let role = role.parse().ok().filter(|role| *role != Role::Agent);
        let role = role.ok_or(Invalid("write ROLE=WHO, with the role viewer, runner or admin".into()))?;
        require!(
            who == "*" || who.contains('@') || who.starts_with("group:"),
            "{who:?} is not an address, @DOMAIN, group:NAME or *"
        );
        Ok(RoleRule(role, who.into()))
    }
}

impl RoleRule {
    /// `email` is one that the provider has verified.
    fn applies(&self, email: Option<&str>, groups: &[String]) -> bool {
        let (who, email) = (&self.1, email.unwrap_or_default());
        let domain = email.rfind('@').map_or("", |at| &email[at..]);
        match who.strip_prefix("group:") {
            Some(group) => groups.iter().any(|it| it == group),
            None => who == "*" || who.eq_ignore_ascii_case(email) || who.eq_ignore_ascii_case(domain),
        }
    }
}

pub struct Provider {
    issuer: IssuerUrl,
    client_id: ClientId,
    secret: Option<ClientSecret>,
    scopes: Vec<Scope>,
    rules: Vec<RoleRule>,
    http: reqwest::Client,
}

fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

fn refusal(why: impl std::fmt::Display) -> Failure {
    Failure(StatusCode::FORBIDDEN, format!("signing in failed: {why}"))
}

impl Provider {
    pub fn new(
        issuer: &str,
        client_id: &str,
        secret: Option<String>,
        scopes: &[String],
        rules: &[RoleRule],
    ) -> Result<Provider, Invalid> {
        let issuer = IssuerUrl::new(issuer.into())
            .map_err(|error| Invalid(format!("the OIDC issuer is not a URL: {error}")))?;
        let mut http =
            reqwest::Client::builder().timeout(ANSWER_TIME).redirect(reqwest::redirect::Policy::none());
        http = if issuer.url().scheme() == "https" { http.https_only(true) } else { http.no_proxy() };
        Ok(Provider {
            issuer,
            client_id: ClientId::new(client_id.into()),
            secret: secret.map(ClientSecret::new),
            scopes: scopes.iter().cloned().map(Scope::new).collect(),
            rules: rules.into(),
            http: http.build().map_err(|error| Invalid(causes(&error)))?,
        })
    }

    async fn fetch(http: reqwest::Client, request: HttpRequest) -> reqwest::Result<HttpResponse> {
        let answer = http.execute(request.try_into()?).await?;
        let mut response = HttpResponse::new(Vec::new());
        (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
        *response.body_mut() = answer.bytes().await?.into();
        Ok(response)
    }

    /// Asked afresh each time, so that the provider can change its keys.
    async fn client(&self, origin: &Origin) -> Answer<Client> {
        let http = self.http.clone();
        let found = CoreProviderMetadata::discover_async(self.issuer.clone(), &move |it| {
            Provider::fetch(http.clone(), it)
        })
        .await;
        let found = found
            .map_err(|error| Error::Unavailable(format!("the identity provider: {}", causes(&error))))?;
        let back = RedirectUrl::new(format!("{}{CALLBACK}", origin.0))
            .map_err(|error| Invalid(error.to_string()))?;
        Ok(CoreClient::from_provider_metadata(found, self.client_id.clone(), self.secret.clone())
            .set_redirect_uri(back))
    }

    /// The person's name, and the highest role that a rule gives them.
    async fn identify(
        &self,
        origin: &Origin,
        code: String,
        nonce: &str,
        verifier: &str,
    ) -> Answer<(String, Role)> {
        let (client, http) = (self.client(origin).await?, self.http.clone());
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(refusal)?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(verifier.into()));
        let tokens = exchange
            .request_async(&move |it| Provider::fetch(http.clone(), it))
            .await
            .map_err(|it| refusal(causes(&it)))?;
        let token =
            tokens.extra_fields().id_token().ok_or_else(|| refusal("the provider gave no ID token"))?;
        let token: IdToken<
            Groups,
            CoreGenderClaim,
            CoreJweContentEncryptionAlgorithm,
            CoreJwsSigningAlgorithm,
        > = token.to_string().parse().map_err(refusal)?;
        let claims = token
            .claims(&client.id_token_verifier(), &Nonce::new(nonce.into()))
            .map_err(|it| refusal(causes(&it)))?;

        let email =
            claims.email().filter(|_| claims.email_verified() == Some(true)).map(|email| email.as_str());
        let (name, groups) = (email.unwrap_or(claims.subject()), &claims.additional_claims().groups);
        let is_given =
            |role: &Role| self.rules.iter().any(|rule| rule.0 == *role && rule.applies(email, groups));
        let role = [Role::Admin, Role::Runner, Role::Viewer].into_iter().find(is_given);
        Ok((name.into(), role.ok_or_else(|| refusal(format!("{name} has no role on this farm")))?))
    }
}

pub fn routes() -> Router<App> {
    Router::new().route("/login/oidc", get(begin)).route(CALLBACK, get(finish))
}

fn provider(app: &App) -> Answer<&Provider> {
    app.throttle.admit(CALLBACK, auth::SIGN_IN_COST)?;
    Ok(app.provider.as_deref().ok_or(Error::NotFound("identity provider for this farm".into()))?)
}

#[derive(Deserialize)]
struct Begin {
    next: Option<String>,
}

async fn begin(
    State(app): State<App>,
    origin: Origin,
    Query(Begin { next }): Query<Begin>,
) -> Answer<Response> {
    let (provider, ticket) = (provider(&app)?, CsrfToken::new_random().into_secret());
    let (client, (challenge, verifier)) =
        (provider.client(&origin).await?, PkceCodeChallenge::new_random_sha256());
    let state = CsrfToken::new(format!("{ticket}.{}", next.unwrap_or_default()));
    let request =
        client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, Nonce::new_random);
    let (url, _, nonce) = request.add_scopes(provider.scopes.clone()).set_pkce_challenge(challenge).url();
    let mut cookie =
        auth::private_cookie(&origin, COOKIE, format!("{ticket}.{}.{}", nonce.secret(), verifier.secret()));
    cookie.set_max_age(cookie::time::Duration::minutes(SIGN_IN_MINUTES));
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(url.as_str())).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Callback {
    state: String,
    code: Option<String>,
    error: String,
}

async fn finish(
    State(app): State<App>,
    origin: Origin,
    request: Parts,
    Query(back): Query<Callback>,
) -> Answer<Response> {
    let (provider, pending) = (provider(&app)?, auth::cookie_of(&request, COOKIE).unwrap_or_default());
    let (returned, next) = back.state.split_once('.').unwrap_or_default();
    let (nonce, verifier) = match pending.split('.').collect::<Vec<_>>()[..] {
        [ticket, nonce, verifier] if ticket == returned => (nonce, verifier),
        _ => return Err(refusal("this browser did not begin it, or that was too long ago")),
    };
    let code = back.code.ok_or_else(|| refusal(format!("the provider says {:?}", back.error)))?;
    let (name, role) = provider.identify(&origin, code, nonce, verifier).await?;
    Ok(auth::welcome(&origin, app.farm.access.open_session_for(&name, role).await?, Some(next)))
}
