//! Weighs codes, wording, figures, headers and status to name one cause.

use super::Response;
use super::body::ErrorText;
use super::hint::Hints;
use super::rules::{RULES, broad_code, decisive_code};
use super::vendor::Vendor;
use crate::provider::readings::{Reading, read_limits};
use crate::provider::wording::{patterns, stated_status};
use crate::traffic::text::clip;
use crate::traffic::{Advice, Cause, Dimension, Micros};

const QUOTE_BYTES: usize = 80;

patterns! {
    NO_ALLOWANCE = concat!(
        r#"\blimit:? 0(?:,|[.0]* ?/ ?1?(?:min|day))|quota_?(?:limit_)?value\W+(?:value\W+)?0\b"#,
        r"|limit of 0 |\) of 0 |, limit: 0\b",
    );
    LIMIT_AND_REQUEST = r"\blimit:? (\d+), (?:used:? \d+, )?requested:? ~?(\d+)";
    /// OpenAI's words for an empty account, which Gemini uses for every limit.
    QUOTA_SPENT = r"exceeded your current quota";
    /// Said of both a minute's limit and a day's allowance, by Gemini Code Assist and by relays.
    CAPACITY_SPENT = r"exhausted your capacity|model_cooldown";
    THROTTLED = concat!(
        r"rate[ -]?limit(?:ed|s? (?:is |was |has been )?(?:exceeded|reached|hit))",
        r"|(?:exceed|exhaust|hit|reach)\w* [\w'/ ]{0,30}rate limit|too many requests|have been limited",
        r"|resource (?:has been )?exhausted|quota exceeded|\bthrottled|due to rate limiting",
        r"|token limit reached for|limiting requests",
    );
    FAILED = concat!(
        r"internal (?:server )?error|server had an error|bad gateway|gateway time-?out",
        r"|service (?:is )?(?:currently |temporarily )?unavailable|upstream connect error",
        r"|error occurred while processing your request",
    );
    /// A message or code that stands in for a missing 401 or 403.
    DENIED = r"\b(?:code|type|error|message|detail): (?:unauthorized|forbidden|access ?denied)\b";
    INVALID_CODE = r"\bcode\W+invalid_";
    CALLERS_FAULT = r"invalid_|_invalid|content_filter|_policy|not_found|validation";
    /// A 403 about what was asked, not about who asked.
    REQUEST_DECLINED = r"model_not_found|moderation|was flagged|prompt injection|content_?filter";
}

pub(super) struct Diagnosis {
    pub cause: Cause,
    pub evidence: Vec<String>,
}

impl Diagnosis {
    fn new(cause: Cause, evidence: impl Into<String>) -> Self {
        Self { cause, evidence: vec![evidence.into()] }
    }

    fn quoting(cause: Cause, words: &str) -> Self {
        let words = clip(words, QUOTE_BYTES).replace('\n', ", ");
        Self::new(cause, format!("it says \"{words}\""))
    }

    fn overruled(mut self, other: Self) -> Self {
        self.evidence.extend(other.evidence);
        Self { cause: other.cause, ..self }
    }
}

struct Clues<'a> {
    response: &'a Response<'a>,
    error: &'a ErrorText,
    author: Vendor,
    wait: Option<Micros>,
}

/// None if the error is no refusal.
pub(super) fn diagnose(
    response: &Response,
    error: &ErrorText,
    author: Vendor,
    hints: &Hints,
) -> Option<Diagnosis> {
    let clues = Clues { response, error, author, wait: hints.wait() };
    let status = clues.status();
    // A 400 can be a quota, but its talk of rates or load is more likely about a parameter.
    let ordinary =
        status.is_some_and(|status| cause_of_status(status).is_none()) && !error.has(&THROTTLED);
    let declined = status.is_none_or(|status| status == 403) && error.has(&REQUEST_DECLINED);
    let credible = |diagnosis: &Diagnosis| {
        !ordinary || diagnosis.cause.advice(Some(Micros::ZERO)) != Advice::Wait
    };
    // Such an error names the caller's own things, which may be called anything.
    let blames_caller = ordinary && error.has(&INVALID_CODE);
    let diagnosis = (clues.by_code(decisive_code, blames_caller).filter(credible))
        .or_else(|| clues.by_phrase().filter(credible))
        .or_else(|| clues.by_elimination(status).filter(credible))
        .filter(|diagnosis| !(declined && diagnosis.cause == Cause::Unauthorized))?;
    Some(match clues.second_look(diagnosis.cause) {
        Some(better) => diagnosis.overruled(better),
        None => diagnosis,
    })
}

fn cause_of_status(status: u16) -> Option<Cause> {
    Some(match status {
        401 | 403 => Cause::Unauthorized,
        402 => Cause::Credit,
        413 => Cause::RequestTooLarge,
        429 => Cause::Unknown,
        498 | 529 => Cause::Overloaded,
        408 | 500.. => Cause::ServerError,
        _ => return None,
    })
}

impl Clues<'_> {
    /// The failing status: the response's own, or the one that it wraps.
    fn status(&self) -> Option<u16> {
        let stated = || stated_status(&self.error.lower);
        match self.response.status {
            Some(429) => Some(429),
            Some(own @ 400..) => stated().filter(|s| *s == 429).or(Some(own)),
            _ => stated(),
        }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.response.headers.get(name).map(str::trim)
    }

    fn readings(&self) -> Vec<Reading> {
        read_limits(self.response.host, self.response.headers, self.response.utc)
    }

    /// Of several codes, as in a wrapped error, one that says to stop counts most and a bare
    /// failure least. With `labelled`, a word counts only where the error calls it a code.
    fn by_code(&self, meaning: fn(&str) -> Option<Cause>, labelled: bool) -> Option<Diagnosis> {
        let mut last = "";
        let is_label = |word| matches!(word, "code" | "error_code" | "type" | "reason" | "status");
        let (cause, code) = (self.error.words())
            .filter(|(lower, _)| is_label(std::mem::replace(&mut last, lower)) || !labelled)
            .filter_map(|(lower, code)| Some((meaning(lower)?, code)))
            .min_by_key(|(cause, _)| {
                (cause.advice(None) == Advice::Wait, *cause == Cause::ServerError)
            })?;
        Some(Diagnosis::new(cause, format!("code is `{code}`")))
    }

    fn by_phrase(&self) -> Option<Diagnosis> {
        let error = self.error;
        let by_rule = (RULES.find(&error.lower))
            .and_then(|(cause, place)| Some(Diagnosis::quoting(cause, error.written(place)?)));
        by_rule.or_else(|| {
            if let Some(words) = error.quote(&CAPACITY_SPENT) {
                let soon = Cause::DailyRequests.advice(self.wait) == Advice::Wait;
                let cause = if soon { Cause::Unknown } else { Cause::UsageLimit };
                return Some(Diagnosis::quoting(cause, words));
            }
            let cause = if self.author == Vendor::Gemini { Cause::Unknown } else { Cause::Credit };
            Some(Diagnosis::quoting(cause, error.quote(&QUOTA_SPENT)?))
        })
    }

    /// The reading of an error that names no particular limit.
    fn by_elimination(&self, status: Option<u16>) -> Option<Diagnosis> {
        let error = self.error;
        let by_status = status.and_then(|status| {
            Some(Diagnosis::new(cause_of_status(status)?, format!("status is {status}")))
        });
        let said = |cause, pattern| Some(Diagnosis::quoting(cause, error.quote(pattern)?));
        let candidates = [
            self.by_code(broad_code, false),
            said(Cause::Unknown, &THROTTLED),
            by_status,
            said(Cause::Unauthorized, &DENIED).filter(|_| status.is_none()),
            said(Cause::ServerError, &FAILED),
        ];
        // Gateways label whatever they pass on a server error, so anything else says more.
        let best = candidates.into_iter().flatten().min_by_key(|v| v.cause == Cause::ServerError);
        best.or_else(|| {
            let in_success = self.response.status.is_some() && status.is_none();
            (in_success && !error.has(&CALLERS_FAULT)).then(|| {
                Diagnosis::new(Cause::Unknown, "an error came inside a successful response")
            })
        })
    }

    /// Figures and headers that turn a limit which seems to pass with time into something else.
    fn second_look(&self, cause: Cause) -> Option<Diagnosis> {
        use Cause::{
            DailyRequests, DailyTokens, InputTokensRate, OutputTokensRate, RequestsRate,
            TokensRate, Unknown,
        };
        match cause {
            Cause::RequestTooLarge => self.no_allowance().or_else(|| self.over_the_limit()),
            DailyRequests | DailyTokens => self.no_allowance().or_else(|| self.over_the_limit()),
            RequestsRate | TokensRate | InputTokensRate | OutputTokensRate | Unknown => (self
                .no_allowance())
            .or_else(|| self.over_the_limit())
            .or_else(|| self.never_fits(cause))
            .or_else(|| self.lasts_the_day(cause))
            .or_else(|| (cause == Unknown).then(|| self.by_headers())?),
            Cause::GatewayRate => self.unspent_budget(),
            _ => None,
        }
    }

    fn no_allowance(&self) -> Option<Diagnosis> {
        (self.error.has(&NO_ALLOWANCE))
            .then(|| Diagnosis::new(Cause::UsageLimit, "the limit is 0, so no request can pass"))
    }

    fn over_the_limit(&self) -> Option<Diagnosis> {
        let lower = &self.error.lower;
        let figures = LIMIT_AND_REQUEST.captures(lower.as_bytes())?;
        let figure = |group| lower[figures.get(group)?.range()].parse::<u64>().ok();
        let (limit, requested) = (figure(1)?, figure(2)?);
        (requested > limit).then(|| {
            Diagnosis::new(Cause::RequestTooLarge, format!("Requested {requested} > Limit {limit}"))
        })
    }

    /// Anthropic and Azure word a request above the whole limit like any other refusal.
    fn never_fits(&self, cause: Cause) -> Option<Diagnosis> {
        let of_tokens = !matches!(cause, Cause::RequestsRate | Cause::Unknown);
        let why = if of_tokens && self.header("x-should-retry") == Some("false") {
            "`x-should-retry` is false, so the request can never fit"
        } else if self.author == Vendor::Azure && self.wait == Some(Micros::DAY) {
            "a wait of 86400 s on a per-minute limit means that the request can never fit"
        } else {
            return None;
        };
        Some(Diagnosis::new(Cause::RequestTooLarge, why))
    }

    /// Gemini's message gives the same name to a minute's quota and a day's.
    fn lasts_the_day(&self, cause: Cause) -> Option<Diagnosis> {
        let daily = match cause {
            Cause::RequestsRate => Cause::DailyRequests,
            Cause::InputTokensRate => Cause::DailyTokens,
            _ => return None,
        };
        let long = daily.advice(Some(self.wait?)) == Advice::Stop;
        (long && self.author == Vendor::Gemini && !self.error.lower.contains("minute"))
            .then(|| Diagnosis::new(daily, "the wait is too long for a per-minute quota"))
    }

    fn unspent_budget(&self) -> Option<Diagnosis> {
        let whole = |reading: &Reading| {
            reading.dimension == Dimension::Tpm
                && reading.limit.is_some()
                && reading.remaining == reading.limit
        };
        (self.error.lower.contains("will exceed") && self.readings().iter().any(whole))
            .then(|| Diagnosis::new(Cause::RequestTooLarge, "it does not fit the unspent budget"))
    }

    fn by_headers(&self) -> Option<Diagnosis> {
        if self.header("anthropic-ratelimit-unified-status") == Some("rejected") {
            return Some(Diagnosis::new(
                Cause::UsageLimit,
                "the subscription's status is `rejected`",
            ));
        }
        let limiter = ["policy-id", "x-ratelimit-type"].into_iter().find_map(|name| {
            let value = clip(self.header(name)?, QUOTE_BYTES);
            let lower = value.to_ascii_lowercase();
            let kinds = [
                ("day", Cause::DailyRequests),
                ("token", Cause::TokensRate),
                ("call", Cause::RequestsRate),
            ];
            let (_, cause) = kinds.into_iter().find(|(word, _)| lower.contains(word))?;
            Some(Diagnosis::new(cause, format!("`{name}` is {value}")))
        });
        limiter.or_else(|| self.readings().iter().find_map(emptied))
    }
}

fn emptied(reading: &Reading) -> Option<Diagnosis> {
    let label = &reading.label;
    let cause = match reading.dimension {
        _ if reading.remaining != Some(0) => return None,
        _ if reading.limit == Some(0) => {
            return Some(Diagnosis::new(Cause::UsageLimit, format!("the headers allow 0 {label}")));
        }
        Dimension::Rpm | Dimension::Requests => Cause::RequestsRate,
        Dimension::Tpm => Cause::TokensRate,
        Dimension::Itpm | Dimension::InputTokens => Cause::InputTokensRate,
        Dimension::Otpm | Dimension::OutputTokens => Cause::OutputTokensRate,
        Dimension::Rpd => Cause::DailyRequests,
        Dimension::Tpd => Cause::DailyTokens,
        Dimension::Provisioned => Cause::ProvisionedSaturated,
        Dimension::GatewayTpm => Cause::GatewayRate,
        Dimension::Quota => Cause::UsageLimit,
        Dimension::Concurrency | Dimension::Ramp | Dimension::Spend => return None,
    };
    Some(Diagnosis::new(cause, format!("the headers show 0 {label} remaining")))
}
