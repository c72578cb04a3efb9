//! Signing in through an OpenID Connect provider that the test runs on loopback.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Form, Json, Router};
use openidconnect::core::{
    CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreRsaPrivateSigningKey,
};
use openidconnect::{AdditionalClaims, IdToken, PkceCodeChallenge, PkceCodeVerifier, PrivateSigningKey};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct Groups {
    groups: Vec<String>,
}

impl AdditionalClaims for Groups {}

fn new_key() -> CoreRsaPrivateSigningKey {
    let pem = say(Command::new("openssl").args(["genrsa", "-traditional", "2048"])).exits(0).stdout;
    CoreRsaPrivateSigningKey::from_pem(&pem, None).unwrap()
}

struct Provider {
    issuer: String,
    key: CoreRsaPrivateSigningKey,
    /// The ID token to give next, and the PKCE challenge that its request must meet.
    next: Arc<Mutex<(String, String)>>,
}

impl Provider {
    fn start() -> Provider {
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (issuer, key) = (format!("http://{}", listener.local_addr().unwrap()), new_key());
        let about = json!({
            "issuer": issuer, "authorization_endpoint": format!("{issuer}/authorize"), "token_endpoint": format!("{issuer}/token"),
            "jwks_uri": format!("{issuer}/keys"), "response_types_supported": ["code"], "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        });
        let (keys, next) =
            (json!({"keys": [key.as_verification_key()]}), Arc::<Mutex<(String, String)>>::default());
        let granted = next.clone();
        let token = async move |Form(form): Form<HashMap<String, String>>| {
            let (id_token, challenge) = granted.lock().unwrap().clone();
            let met = PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(
                form["code_verifier"].clone(),
            ));
            assert_eq!((met.as_str(), &*form["code"]), (&*challenge, "a-code"));
            Json(json!({"access_token": "unused", "token_type": "Bearer", "id_token": id_token}))
        };
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(async move || Json(about)))
            .route("/keys", get(async move || Json(keys)))
            .route("/token", post(token));
        block_on(async { drop(tokio::spawn(axum::serve(listener, routes).into_future())) });
        Provider { issuer, key, next }
    }

    /// Goes through the flow as a browser would, with these changes to a sound set of claims.
    fn sign_in(
        &self,
        farm: &Farm,
        changes: Value,
        key: &CoreRsaPrivateSigningKey,
        keeps_cookie: bool,
    ) -> Reply {
        let begun = send(farm.anonymous(Method::GET, "/login/oidc?next=/fleet"));
        let sent_to = Url::parse(begun.headers["location"].to_str().unwrap()).unwrap();
        let asked: HashMap<_, _> = sent_to.query_pairs().into_owned().collect();
        assert_eq!((sent_to.path(), &*asked["scope"]), ("/authorize", "openid email"));
        let mut claims = json!({
            "iss": self.issuer, "aud": "farm", "sub": "7", "iat": 1, "exp": 4_000_000_000_u32, "nonce": asked["nonce"],
            "email": "ann@example.com", "email_verified": true, "groups": [],
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let (claims, algorithm) =
            (serde_json::from_value(claims).unwrap(), CoreJwsSigningAlgorithm::RsaSsaPkcs1V15Sha256);
        let token = IdToken::<Groups, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, _>::new(
            claims, key, algorithm, None, None,
        );
        *self.next.lock().unwrap() = (token.unwrap().to_string(), asked["code_challenge"].clone());
        let back = farm.anonymous(Method::GET, asked["redirect_uri"].strip_prefix(&farm.url).unwrap());
        let back = back.query(&[("code", "a-code"), ("state", &asked["state"])]);
        send(if keeps_cookie { back.header("cookie", cookie(&begun)) } else { back })
    }
}

fn cookie(reply: &Reply) -> &str {
    reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap()
}

#[test]
fn people_get_the_role_that_the_rules_give_them_and_nobody_else_gets_in() {
    let provider = Provider::start();
    let rules = "viewer=@example.com,admin=group:operators";
    let farm = Farm::start(&[
        "--simulate",
        "0",
        "--oidc-issuer",
        &provider.issuer,
        "--oidc-client",
        "farm",
        "--oidc-role",
        rules,
    ]);
    assert!(
        send(farm.anonymous(Method::GET, "/fleet").header("accept", "text/html"))
            .text()
            .contains("/login/oidc?next=%2Ffleet")
    );
    for (changes, expected) in [(json!({}), [200, 403]), (json!({"groups": ["operators"]}), [200, 200])] {
        let reply = provider.sign_in(&farm, changes, &provider.key, true);
        assert!(reply.status == 303 && reply.headers["location"] == "/fleet", "{}", reply.text());
        let status = |page| send(farm.anonymous(Method::GET, page).header("cookie", cookie(&reply))).status;
        assert_eq!(["/fleet", "/audit"].map(status), expected);
    }
    assert!(farm.get("/audit").text().contains("ann@example.com as admin"));

    let unsound = [
        (json!({"email": "ann@example.com.invalid"}), "has no role"),
        (json!({"email_verified": false}), "has no role"),
        (json!({"aud": "another"}), "audience"),
        (json!({"iss": "http://127.0.0.1:1"}), "issuer"),
        (json!({"exp": 2}), "expired"),
        (json!({"nonce": "replayed"}), "nonce"),
    ];
    let replies =
        unsound.map(|(changes, words)| (provider.sign_in(&farm, changes, &provider.key, true), words));
    let forged = (provider.sign_in(&farm, json!({}), &new_key(), true), "ignature");
    let planted = (provider.sign_in(&farm, json!({}), &provider.key, false), "did not begin it");
    for (reply, words) in replies.into_iter().chain([forged, planted]) {
        assert!(
            reply.status == 403 && reply.text().contains(words) && !reply.headers.contains_key("set-cookie"),
            "{}",
            reply.text()
        );
    }
}
