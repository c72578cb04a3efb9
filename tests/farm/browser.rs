//! The dashboard, in Chromium.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;

use crate::support::*;

struct Browser {
    client: Client,
    _driver: Process,
}

impl Browser {
    fn start() -> Browser {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let driver =
            Process::start(Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()));
        eventually("chromedriver", || TcpStream::connect(("127.0.0.1", port)).ok());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ];
        flags.extend(["--disable-component-update", "--disable-sync"]);
        flags.extend(nix::unistd::Uid::effective().is_root().then_some("--no-sandbox"));
        let capabilities = json!({"goog:chromeOptions": {"args": flags}}).as_object().unwrap().clone();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        Browser {
            client: block_on(builder.capabilities(capabilities).connect(&format!("http://127.0.0.1:{port}")))
                .unwrap(),
            _driver: driver,
        }
    }

    fn open(&self, url: &str) {
        block_on(self.client.goto(url)).unwrap();
    }

    /// Waits for the words to appear, without loading the page again.
    fn sees(&self, words: &str) {
        let read = async || self.client.find(Locator::Css("main")).await?.text().await;
        eventually(words, || block_on(read()).ok().filter(|page| page.contains(words)));
    }

    /// A live page may swap the element between finding and clicking it.
    fn click(&self, locator: Locator) {
        eventually("a click", || block_on(async { self.client.find(locator).await?.click().await }).ok());
    }

    fn write(&self, selector: &str, words: &str) {
        block_on(async { self.client.find(Locator::Css(selector)).await?.send_keys(words).await }).unwrap();
    }

    fn count(&self, selector: &str) -> usize {
        block_on(self.client.find_all(Locator::Css(selector))).unwrap().len()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = block_on(self.client.clone().close());
    }
}

#[test]
fn a_run_is_watched_from_sign_in_to_its_log() {
    const MARKUP: &str = "<img src=x id=planted>";
    let (farm, browser) = (Farm::simulating(2), Browser::start());
    browser.open(&farm.url);
    browser.sees("Sign in");
    browser.open(farm.log().split_whitespace().find(|word| word.contains("/login?token=")).unwrap());
    browser.sees("No runs yet");
    browser.open(&format!("{}/audit", farm.url));
    browser.sees("needs the admin role");
    browser.open(&format!("{}/login?token={}", farm.url, farm.token));

    let script = format!("echo 'so far {MARKUP}'; until [ -e $STATE/go ]; do sleep 0.05; done; exit 1");
    let suite = farm.scripts("", &[("quick", "true", ""), (MARKUP, &script, "")]);
    let run = Process::capture(&mut farm.run_command(&[&suite, "--build", MARKUP]));
    browser.click(Locator::LinkText("scripts #1"));
    browser.sees("Running now");
    browser.sees("simulated");
    browser.click(Locator::LinkText(MARKUP));
    browser.sees(&format!("so far {MARKUP}"));

    farm.set_state("go");
    browser.sees("Reproduce");
    run.finish().exits(1);
    assert_eq!(browser.count("#planted"), 0);
    browser.click(Locator::LinkText("History"));
    browser.sees("#1");
    assert_eq!((browser.count("#planted"), browser.count("td .is-failed")), (0, 1));

    browser.open(&format!("{}/runs/1", farm.url));
    browser.sees("Needs attention");
    browser.click(Locator::Css(".chips .is-passed"));
    eventually("the filter", || {
        (browser.count("tbody tr") == 1 && browser.count("td .is-passed") == 1).then_some(())
    });

    browser.click(Locator::LinkText("Fleet"));
    browser.sees("0 busy, 2 idle");
    let _agent = farm.agent("node", &["--simulate", "1"]);
    browser.sees("0 busy, 3 idle");

    std::fs::remove_file(farm.path("state/go")).unwrap();
    let run = Process::capture(&mut farm.run_command(&[&suite]));
    browser.click(Locator::LinkText("#2"));
    browser.click(Locator::XPath("//button[.='Cancel run']"));
    browser.sees("cancelled by");
    run.finish().exits(3);

    browser.click(Locator::XPath("//button[.='Sign out']"));
    browser.sees("Sign in");
    browser.write("#token", &format!("{}\n", farm.token));
    browser.sees("scripts #2");

    browser.click(Locator::LinkText("Fleet"));
    browser.click(Locator::Css("tbody a.name"));
    browser.sees("never been out of service");
    browser.write("[name=reason]", &format!("{MARKUP}\n"));
    browser.click(Locator::XPath("//button[.='Quarantine']"));
    browser.sees(MARKUP);
    assert_eq!(
        (browser.count("#planted"), browser.count("h1 + .is-quarantined"), browser.count("article")),
        (0, 1, 1)
    );
    browser.click(Locator::XPath("//button[.='Restore']"));
    browser.sees("restored");
    browser.open(&format!("{}/audit", farm.url));
    browser.sees("device.quarantine");
}

#[test]
fn a_sweep_is_added_and_run_and_its_failure_marked_as_expected() {
    let (farm, browser) = (Farm::simulating(1), Browser::start());
    browser.open(&format!("{}/login?token={}&next=/sweeps", farm.url, farm.token));
    browser.click(Locator::Css("summary"));
    browser.write("textarea", "on.gpu = 'sim'");
    browser.click(Locator::XPath("//button[.='Save']"));
    browser.sees("not a device key");
    browser.write(
        "textarea",
        &format!("{}backend = 'sim'\nfilter = ['*Aborts', '*Spoils*']", "\u{e003}".repeat(11)),
    );
    browser.click(Locator::XPath("//button[.='Save']"));
    browser.click(Locator::XPath("//button[.='Pause']"));
    browser.sees("paused");
    let mut sweep = farm.get("/api/v1/sweeps").json::<serde_json::Value>()["items"][0].take();
    sweep["suites"] = json!(["hip-drills"]);
    assert_eq!(send(farm.request(reqwest::Method::POST, "/api/v1/sweeps").json(&sweep)).status, 200);

    browser.click(Locator::XPath("//button[.='Run now']"));
    browser.click(Locator::LinkText("Drill_5_Aborts"));
    browser.click(Locator::LinkText("Mark as expected"));
    browser.sees("Nothing is expected");
    browser.write("[name=reason]", "it always does\n");
    browser.sees("hip-drills: Drill_5_Aborts");
    browser.open(&format!("{}/runs/1", farm.url));
    browser.click(Locator::XPath("//button[.='Rerun failures']"));
    browser.sees("expected failure");
}
