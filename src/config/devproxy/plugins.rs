//! Each plugin that we support, as a limit, a fault, a hold or a mock. The defaults are Dev Proxy's.

use std::path::Path;

use serde_json::json;

use super::Translation;
use super::folder::Folder;
use super::replies::{LONGEST_WAIT_SECONDS, as_written};
use crate::config::ConfigError;
use crate::config::document::{Document, Node};
use crate::traffic::{
    Canned, Count, Fault, FaultKind, HeaderTable, Hold, Limit, LimitKind, Micros, Mock, OneOrMany,
    Replies, Selector, Share, Span,
};

pub(super) const RANDOM_ERRORS: &str = "GenericRandomErrorPlugin";
pub(super) const MOCKS: &str = "MockResponsePlugin";

pub(super) struct Plugin {
    pub name: &'static str,
    /// Of what it becomes.
    pub id: &'static str,
    /// Those of its section.
    pub keys: &'static [&'static str],
    pub translate: fn(&mut Translation, Entry) -> Result<(), ConfigError>,
}

/// One item of `plugins`.
pub(super) struct Entry<'a> {
    pub id: String,
    pub order: u32,
    pub selector: Selector,
    pub section: Node<'a>,
    pub plugin: &'a Node<'a>,
}

pub(super) const SUPPORTED: &[Plugin] = &[
    Plugin { name: "RetryAfterPlugin", id: "retry-after", keys: &[], translate: retry_after },
    Plugin {
        name: "LatencyPlugin",
        id: "slow-replies",
        keys: &["minMs", "maxMs"],
        translate: latency,
    },
    Plugin {
        name: RANDOM_ERRORS,
        id: "random-errors",
        keys: &["errorsFile", "rate", "retryAfterInSeconds"],
        translate: random_errors,
    },
    Plugin {
        name: "RateLimitingPlugin",
        id: "rate-limit",
        keys: &[
            "rateLimit",
            "costPerRequest",
            "resetTimeWindowSeconds",
            "warningThresholdPercent",
            "headerLimit",
            "headerRemaining",
            "headerReset",
            "headerRetryAfter",
            "resetFormat",
            "whenLimitExceeded",
            "customResponseFile",
        ],
        translate: rate_limit,
    },
    Plugin {
        name: "LanguageModelRateLimitingPlugin",
        id: "token-limit",
        keys: &[
            "promptTokenLimit",
            "completionTokenLimit",
            "resetTimeWindowSeconds",
            "headerRetryAfter",
            "whenLimitExceeded",
            "customResponseFile",
        ],
        translate: token_limit,
    },
    Plugin {
        name: MOCKS,
        id: "mocks",
        keys: &["mocksFile", "blockUnmockedRequests", "noMocks"],
        translate: mocks,
    },
];

#[expect(clippy::unnecessary_wraps, reason = "every plugin has this signature")]
fn retry_after(config: &mut Translation, entry: Entry) -> Result<(), ConfigError> {
    let settings = &config.preset.settings;
    let errs = |fault: &Fault| !fault.case.is_empty();
    if !settings.limits.is_empty() || settings.faults.iter().any(errs) {
        let message =
            "RetryAfterPlugin sees only what the plugins before it let through; list it first";
        config.note(entry.plugin, message);
    }
    let hold = Hold { id: entry.id, order: Some(entry.order), selector: entry.selector };
    config.preset.settings.holds.push(hold);
    Ok(())
}

impl Entry<'_> {
    fn fault(self, kind: FaultKind) -> Fault {
        Fault { id: self.id, order: Some(self.order), selector: self.selector, ..Fault::new(kind) }
    }

    fn amount(&self, key: &str, usual: u64) -> Result<Option<Count>, ConfigError> {
        Ok(Some(Count(self.section.get(key).whole(1, Count::MAX.0)?.unwrap_or(usual))))
    }

    fn header(&self, key: &str, usual: &str) -> Result<String, ConfigError> {
        let place = self.section.get(key);
        let name = place.word()?.map_or(usual.into(), |name| name.to_lowercase());
        let is_valid = http::HeaderName::try_from(&name).is_ok();
        is_valid.then_some(name).ok_or_else(|| place.error("HTTP allows no header of this name"))
    }

    /// What both limiters share. `throttle` is the body of the refusal that is not `Custom`.
    fn window(
        self,
        config: &mut Translation,
        usual_file: &str,
        throttle: String,
    ) -> Result<Limit, ConfigError> {
        let retry_header = self.header("headerRetryAfter", "retry-after")?;
        let (manner, file) =
            (self.section.get("whenLimitExceeded"), self.section.get("customResponseFile"));
        let reply = if manner.either("Throttle", "Custom")? {
            let (document, _) = config.data_file(&file, usual_file)?;
            config.custom_response(&document.root(), &retry_header)?
        } else {
            if !file.is_absent() {
                config.note(&file, "ignored until `whenLimitExceeded` is Custom");
            }
            let headers = HeaderTable::one(&retry_header, Canned::WAIT);
            Canned { status: Some(429), headers, body: throttle, ..Canned::default() }
        };
        let seconds = self.section.get("resetTimeWindowSeconds").whole(1, LONGEST_WAIT_SECONDS)?;
        Ok(Limit {
            id: self.id,
            kind: LimitKind::Window,
            order: Some(self.order),
            selector: self.selector,
            window: Some(Span(Micros::secs(seconds.unwrap_or(60)))),
            reply: as_written(reply).into(),
            ..Limit::default()
        })
    }
}

fn latency(config: &mut Translation, entry: Entry) -> Result<(), ConfigError> {
    let millis = |key| entry.section.get(key).whole(0, LONGEST_WAIT_SECONDS * 1_000);
    let (least, most) = (millis("minMs")?.unwrap_or(0), millis("maxMs")?.unwrap_or(5_000));
    if least > most {
        let message = format!("`minMs` is above `maxMs`, which is {most}, so nothing is delayed");
        config.note(&entry.section, message);
        return Ok(());
    }
    config.preset.settings.faults.push(Fault {
        delay: Some(Span(Micros::millis(least))),
        longest_delay: (most > least).then_some(Span(Micros::millis(most))),
        ..entry.fault(FaultKind::Latency)
    });
    Ok(())
}

fn random_errors(config: &mut Translation, entry: Entry) -> Result<(), ConfigError> {
    let section = &entry.section;
    let rate = Share::percent(section.get("rate").whole(0, 100)?.unwrap_or(50) as u32);
    let wait = section.get("retryAfterInSeconds").whole(0, LONGEST_WAIT_SECONDS)?.unwrap_or(5);
    let (document, folder) = config.data_file(&section.get("errorsFile"), "errors.json")?;
    let cases = config.errors(&document.root(), &folder, wait)?;
    if cases.is_empty() {
        config.note(&document.root(), "it holds no error that can be sent");
        return Ok(());
    }
    let share = Some(config.flags.failure_rate.unwrap_or(rate));
    let fault = Fault { share, case: cases.into(), ..entry.fault(FaultKind::Custom) };
    config.preset.settings.faults.push(fault);
    Ok(())
}

fn rate_limit(config: &mut Translation, entry: Entry) -> Result<(), ConfigError> {
    let as_epoch = entry.section.get("resetFormat").either("SecondsLeft", "UtcEpochSeconds")?;
    let reset = if as_epoch { "{reset-epoch}" } else { "{reset}" };
    let headers = HeaderTable(
        [
            (entry.header("headerLimit", "ratelimit-limit")?, OneOrMany::one("{limit}")),
            (
                entry.header("headerRemaining", "ratelimit-remaining")?,
                OneOrMany::one("{remaining}"),
            ),
            (entry.header("headerReset", "ratelimit-reset")?, OneOrMany::one(reset)),
        ]
        .into(),
    );
    let percent = entry.section.get("warningThresholdPercent").whole(0, 100)?.unwrap_or(80);
    let (stated, cost) = (entry.section.get("rateLimit"), entry.section.get("costPerRequest"));
    if cost.is_absent() && !stated.is_absent() {
        config.note(&stated, "half as many requests fit, as `costPerRequest` is 2 unless given");
    }
    let limit = Limit {
        requests: entry.amount("rateLimit", 120)?,
        cost: entry.amount("costPerRequest", 2)?.filter(|cost| cost.0 > 1),
        pass_headers: headers,
        pass_headers_from: (percent > 0).then_some(Share::percent(percent as u32)),
        ..entry.window(config, "rate-limit-response.json", String::new())?
    };
    config.preset.settings.limits.push(limit);
    Ok(())
}

fn token_limit(config: &mut Translation, entry: Entry) -> Result<(), ConfigError> {
    let throttle = json!({"error": {
        "message": "You exceeded your current quota, please check your plan and billing details.",
        "type": "insufficient_quota",
        "code": "insufficient_quota",
    }});
    let limit = Limit {
        input_tokens: entry.amount("promptTokenLimit", 5_000)?,
        output_tokens: entry.amount("completionTokenLimit", 5_000)?,
        ..entry.window(config, "token-limit-response.json", format!("{throttle:#}"))?
    };
    config.preset.settings.limits.push(limit);
    Ok(())
}

fn mocks(config: &mut Translation, entry: Entry) -> Result<(), ConfigError> {
    let Entry { id, order, selector, section, .. } = entry;
    if config.flags.no_mocks || section.get("noMocks").flag()? == Some(true) {
        return Ok(());
    }
    let cases = if let Some(typed) = &config.flags.mocks_file {
        // The user chose this file, so its own folder is the one to stay in.
        let beside = config.folder.path.join(typed);
        let path = if beside.is_file() { &beside } else { typed };
        let document = Document::read(path)?;
        config.preset.files.push(path.clone());
        let own = std::mem::replace(&mut config.folder, Folder::of(path)?);
        let cases = config.mocks(&document.root(), path.parent().unwrap_or(Path::new("")));
        config.folder = own;
        cases?
    } else {
        let (document, folder) = config.data_file(&section.get("mocksFile"), "mocks.json")?;
        config.mocks(&document.root(), &folder)?
    };
    let blocks = section.get("blockUnmockedRequests").flag()? == Some(true);
    let unmocked = json!({"error": {"code": "Bad Gateway", "message": "No mock response found"}});
    let mut replies = Replies::default();
    if blocks {
        replies =
            Canned { status: Some(502), body: format!("{unmocked:#}"), ..Canned::default() }.into();
    }
    if blocks || !cases.is_empty() {
        let mock = Mock { id, order: Some(order), selector, replies, case: cases.into() };
        config.preset.settings.mocks.push(mock);
    }
    Ok(())
}
