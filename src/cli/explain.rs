//! `explain`: says what a pasted error response means and what to do about it.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::INCONCLUSIVE;
use super::output::{eprint, print};
use crate::config::{ConfigError, decode_text, read_text};
use crate::platform::END_OF_INPUT;
use crate::provider::classify::{Response, classify, error_message};
use crate::provider::paste::{Pasted, read_paste};
use crate::report::explain;
use crate::traffic::redact::{Secrets, names_credential};
use crate::traffic::text::{clip, printable};

const MOST_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file holding curl output, a response body, a traceback or a log [default: standard input]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Where the request went, if the text does not show the provider
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// Print provider, cause, advice, wait and evidence as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let given = args.url.as_deref().map(host_and_path).transpose()?;
    let text = read_input(args.file.as_deref())?;
    let pasted = read_paste(&text).map_err(|problem| {
        ConfigError(format!("{problem}; give curl's output, an error body or an exception line"))
    })?;
    let seen = || host_and_path(pasted.url.as_deref()?).ok();
    let (host, path) = given.or_else(seen).unwrap_or_default();
    let refusal = classify(&Response {
        provider: None,
        host: &host,
        path: &path,
        status: pasted.status,
        headers: &pasted.headers,
        body: &pasted.body,
        utc: jiff::Timestamp::now(),
    });

    let secrets = secrets_in(&text);
    let safe = |text: &str| printable(&secrets.scrub(text)).into_owned();
    let code = if refusal.is_some() { ExitCode::SUCCESS } else { INCONCLUSIVE.into() };
    let output = match refusal {
        Some(mut refusal) => {
            refusal.message = safe(&refusal.message);
            refusal.evidence = refusal.evidence.iter().map(|line| safe(line)).collect();
            if args.json {
                explain::json(Some(&refusal), &refusal.evidence)
            } else {
                explain::text(&refusal, pasted.status)
            }
        }
        None if args.json => explain::json(None, &[safe(&why_no_refusal(&pasted))]),
        None => explain::no_refusal(&safe(&why_no_refusal(&pasted))),
    };
    print(output)?;
    Ok(code)
}

fn read_input(file: Option<&Path>) -> anyhow::Result<String> {
    if let Some(path) = file.filter(|path| *path != Path::new("-")) {
        return Ok(read_text(path, MOST_BYTES)?);
    }
    if io::stdin().is_terminal() {
        eprint(&format!("Paste the error, then press {END_OF_INPUT} on an empty line.\n"));
    }
    let mut bytes = Vec::new();
    io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        let message = "the input is over 16 MiB; give only the part around the error";
        return Err(ConfigError(message.into()).into());
    }
    Ok(decode_text(&bytes))
}

/// A bare host will do for a URL.
fn host_and_path(url: &str) -> Result<(String, String), ConfigError> {
    let url = url.trim();
    let uri = if url.contains("://") { url.parse() } else { format!("https://{url}").parse() };
    (uri.ok())
        .and_then(|uri: http::Uri| Some((uri.host()?.to_ascii_lowercase(), uri.path().to_owned())))
        .ok_or_else(|| ConfigError("--url needs a URL or a host, such as api.openai.com".into()))
}

/// The credentials in any request headers that were pasted along, which the error may echo.
fn secrets_in(text: &str) -> Secrets {
    const MOST: usize = 100;
    let headers = text.split(['\n', '"', '\'']).filter_map(|part| part.split_once(':'));
    let mut secrets = Secrets::default();
    for (_, value) in headers.filter(|(name, _)| is_credential_header(name)).take(MOST) {
        secrets.add(clip(value.trim(), 4_096));
    }
    secrets
}

fn is_credential_header(name: &str) -> bool {
    let name = name.trim_start_matches(['>', ' ']);
    !name.contains(' ') && names_credential(name)
}

fn why_no_refusal(pasted: &Pasted) -> String {
    let message = error_message(&pasted.body);
    let said = message.as_deref().map(|message| format!(" It says: {message}"));
    match pasted.status {
        Some(status @ ..400) => format!("the status is {status} and the body reports no limit."),
        Some(status) => format!(
            "this {status} is not about limits, capacity, billing or the key, so the same \
             request will fail again.{}",
            said.unwrap_or_default()
        ),
        None => "nothing here tells of a limit, capacity, billing or the key. If a request did \
                 fail, include its status and body, as `curl -i` prints them."
            .into(),
    }
}
