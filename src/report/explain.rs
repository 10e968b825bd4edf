//! What `explain` prints about one error.

use std::fmt::Write as _;

use serde_json::json;
use textwrap::{Options, WordSplitter};

use crate::traffic::{Advice, Cause, Micros, Refusal};

const TEXT_WIDTH: usize = 68;

pub fn json(refusal: Option<&Refusal>, evidence: &[String]) -> String {
    let fields = json!({
        "provider": refusal.map(|refusal| &refusal.provider),
        "cause": refusal.map(|refusal| refusal.cause),
        "advice": refusal.map(|refusal| refusal.advice),
        "wait_ms": refusal.and_then(|refusal| refusal.wait).map(Micros::ceil_millis),
        "evidence": evidence,
    });
    format!("{fields}\n")
}

pub fn text(refusal: &Refusal, status: Option<u16>) -> String {
    let Refusal { provider, cause, advice, .. } = refusal;
    let mut text = format!("{}  {cause}: {}\n\n", advice.name().to_uppercase(), cause.meaning());
    let from = match provider.as_str() {
        "unknown" => "an unknown provider (--url can name it)",
        known => known,
    };
    let status = status.map(|status| format!(", HTTP {status}")).unwrap_or_default();
    let mut row = |label: &str, content: &str| {
        for (index, line) in wrapped(content).iter().enumerate() {
            let _ = writeln!(text, "  {:8} {line}", if index == 0 { label } else { "" });
        }
    };
    row("From", &format!("{from}{status}"));
    row("Waiting", &waiting(refusal));
    row("Do", refusal.remedy());
    for (index, line) in refusal.evidence.iter().enumerate() {
        row(if index == 0 { "Why" } else { "" }, line);
    }
    row("Message", &refusal.message);
    text
}

pub fn no_refusal(reason: &str) -> String {
    wrapped(&format!("Not a refusal: {reason}")).join("\n") + "\n"
}

fn wrapped(text: &str) -> Vec<String> {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let options =
        Options::new(TEXT_WIDTH).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(&words, options).into_iter().filter(|line| !line.is_empty());
    lines.map(String::from).collect()
}

fn waiting(refusal: &Refusal) -> String {
    let helps = if refusal.cause == Cause::Unknown { "probably helps" } else { "helps" };
    let renews = matches!(
        refusal.cause,
        Cause::DailyRequests | Cause::DailyTokens | Cause::UsageLimit | Cause::GatewayQuota
    );
    // Rounded up, so that the wait shown is long enough.
    let wait = refusal.wait.map(|wait| match wait.ceil_millis() {
        millis @ ..1_000 => Micros::millis(millis),
        millis @ ..60_000 => Micros::millis(millis.next_multiple_of(100)),
        _ => Micros::secs(wait.ceil_secs()),
    });
    match (refusal.advice, wait) {
        (Advice::Wait, Some(wait)) if refusal.wait_in_header => {
            format!("{helps}: retry after {wait}")
        }
        (Advice::Wait, Some(wait)) => {
            format!("{helps}: retry after {wait}. SDKs only read this from a `retry-after` header")
        }
        (Advice::Wait, None) => format!("{helps}; no time is given, so back off with jitter"),
        (Advice::Stop, Some(wait)) if renews && wait > Micros::MINUTE => {
            format!("helps only after {wait}, too long for a retry loop")
        }
        (Advice::Stop, None) if renews => "does not help until the allowance is renewed".into(),
        (_, Some(wait)) => format!("does not help, although the response suggests {wait}"),
        (_, None) => "does not help: the same request will be refused again".into(),
    }
}
