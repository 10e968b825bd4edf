//! The variables that tell the SDKs where their API is.

use http::Uri;

use super::{Environment, Target, Wiring};
use crate::provider::hosts;
use crate::proxy::{Endpoint, HostPattern};

const OPENAI: &str = "OPENAI_BASE_URL";
/// The older name. LangChain prefers it, and OpenAI's own SDK ignores it.
const OPENAI_OLD: &str = "OPENAI_API_BASE";
const AZURE: &str = "AZURE_OPENAI_ENDPOINT";

/// Each variable, with the URL that holds when it is unset if we are to set it then.
const VARIABLES: [(&str, Option<&str>); 9] = [
    (OPENAI, Some("https://api.openai.com/v1")),
    (OPENAI_OLD, Some("https://api.openai.com/v1")),
    ("ANTHROPIC_BASE_URL", Some("https://api.anthropic.com")),
    ("GOOGLE_GEMINI_BASE_URL", Some("https://generativelanguage.googleapis.com")),
    (AZURE, None),
    ("AZURE_API_BASE", None),
    ("ANTHROPIC_API_URL", None),
    ("ANTHROPIC_API_BASE", None),
    ("GROQ_BASE_URL", None),
];

struct BaseUrl {
    /// `user:password@`, or empty.
    login: String,
    endpoint: Endpoint,
    /// With no final slash.
    path: String,
}

impl BaseUrl {
    fn parse(text: &str) -> Option<Self> {
        let uri = text.trim().parse::<Uri>().ok().filter(|uri| uri.scheme().is_some())?;
        let path = uri.path_and_query().map_or("", |path| path.as_str()).trim_end_matches('/');
        let authority = uri.authority()?.as_str();
        let login = authority[..authority.rfind('@').map_or(0, |at| at + 1)].to_owned();
        Some(Self { login, endpoint: Endpoint::of(&uri)?, path: path.to_owned() })
    }

    fn is_gateway(&self) -> bool {
        !hosts::is_known_host(&self.endpoint.name)
    }

    fn through(&self, target: &Target) -> String {
        let token = target.token.map(|token| format!("/t/{token}")).unwrap_or_default();
        // The simulator needs no host, and would refuse one that it does not watch.
        let nameless = self.is_gateway() && target.offline && !target.watches_gateways;
        let host = if nameless { String::new() } else { format!("/{}", self.endpoint) };
        format!("http://{}{}{token}{host}{}", self.login, target.address, self.path)
    }
}

/// The hosts other than the providers' own that the environment sends LLM traffic to.
pub fn gateways(inherited: &Environment) -> Vec<HostPattern> {
    let urls = VARIABLES.iter().filter_map(|(name, _)| BaseUrl::parse(inherited.text(name)?));
    let pattern = |url: BaseUrl| {
        let Endpoint { port, .. } = url.endpoint;
        // With its port always, so that the host's other services are left alone.
        let origin = url.endpoint.url();
        let origin = origin.strip_suffix(&format!(":{port}")).unwrap_or(&origin);
        format!("{origin}:{port}").parse().ok()
    };
    urls.filter(BaseUrl::is_gateway).filter_map(pattern).collect()
}

/// Returns whether the base URLs alone lead every SDK to the instance.
pub(super) fn wire(wiring: &mut Wiring, target: &Target, inherited: &Environment) -> bool {
    // Node's AzureOpenAI takes OPENAI_BASE_URL over its endpoint, and would send Azure's key there.
    let spare_azure = inherited.get(AZURE).is_some() && inherited.get(OPENAI).is_none();
    let mut suffice = target.by_base_url && !spare_azure;
    for (name, usual) in VARIABLES {
        let unset_means = match name {
            _ if !target.by_base_url => None,
            OPENAI | OPENAI_OLD if spare_azure => None,
            OPENAI_OLD => inherited.text(OPENAI).or(usual),
            _ => usual,
        };
        let Some(text) = inherited.text(name).or(unset_means) else { continue };
        let Some(url) = BaseUrl::parse(text) else {
            wiring
                .notes
                .push(format!("{name} is not an http or https URL, so it is left as it is"));
            suffice = false;
            continue;
        };
        if url.endpoint.is_loopback() && url.endpoint.port == target.address.port() {
            // Already pointed at the instance, by hand.
            wiring.variables.set(name, text);
            continue;
        }
        let unwatched = url.is_gateway() && !target.watches_gateways;
        if unwatched && !target.offline {
            let origin = url.endpoint.url();
            wiring.notes.push(format!(
                "{name} names a gateway, which the instance meters only with --watch {origin}"
            ));
        }
        // Go and Java never use a proxy for loopback, where a gateway can spend real money too.
        let escapes_proxy = if unwatched { target.offline } else { url.endpoint.is_loopback() };
        if target.by_base_url || escapes_proxy {
            wiring.variables.set(name, url.through(target));
        }
    }
    if target.by_base_url && spare_azure {
        wiring.notes.push(format!(
            "{AZURE} is set, and {OPENAI} would override it in Node, so calls to OpenAI itself \
             are wired by proxy"
        ));
    }
    suffice
}
