//! The environment variables that send an unchanged app's traffic through an instance.
//! `docs/run.md` says which client needs which.

mod base_urls;
mod files;
mod keys;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;

use crate::platform::FOLDER_SEPARATOR;

pub use base_urls::gateways;
pub use files::Files;
pub use shell::Shell;

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// Each takes a library past the proxy that the usual variables name.
const RIVAL_PROXY_VARIABLES: [&str; 2] = ["OPENAI_PROXY", "ANTHROPIC_PROXY"];

/// Variables by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Environment(BTreeMap<String, OsString>);

impl Environment {
    pub fn inherited() -> Self {
        let named = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value));
        Self(std::env::vars_os().filter_map(named).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// An empty variable counts as unset, as it does for the clients.
    fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// Lower case wins in most clients, and is the only case that some read.
    fn set_both_cases(&mut self, name: &str, value: &str) {
        self.set(name, value);
        self.set(&name.to_lowercase(), value);
    }

    /// Whether this process is itself wired to an instance at `address`.
    pub fn is_wired_to(&self, address: SocketAddr) -> bool {
        let address = address.to_string();
        let names_it = |name| {
            self.text(name).is_some_and(|url| url.split(['/', '@']).any(|part| part == address))
        };
        // A base URL alone may have been set by hand, for the instance that is about to start.
        names_it("THROTTLELAB_LISTEN")
            && (names_it("HTTPS_PROXY") || names_it("ANTHROPIC_BASE_URL"))
    }
}

/// The instance to wire an app to, and how.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub address: SocketAddr,
    pub token: Option<&'a str>,
    /// It simulates or replays, so the app needs no real key and must reach no real host.
    pub offline: bool,
    /// It watches the [`gateways`] of the environment.
    pub watches_gateways: bool,
    pub by_base_url: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Wiring {
    /// What to set, over the inherited variables.
    pub variables: Environment,
    /// What the user should know about it.
    pub notes: Vec<String>,
}

impl Wiring {
    pub fn new(target: &Target, files: &Files, inherited: &Environment) -> Self {
        let mut wiring = Self::default();
        wiring.variables.set("THROTTLELAB_LISTEN", target.address.to_string());
        if let Some(token) = target.token {
            wiring.variables.set("THROTTLELAB_TOKEN", token);
        }
        let base_urls_suffice = base_urls::wire(&mut wiring, target, inherited);
        // A URL in the app's code beats any variable, and offline it must not get out.
        if target.offline || !base_urls_suffice {
            wiring.use_proxy(target, files, inherited);
        } else {
            wiring.avoid_other_proxy(target, inherited);
        }
        if target.offline {
            keys::replace(&mut wiring.variables, inherited);
        }
        wiring
    }

    fn use_proxy(&mut self, target: &Target, files: &Files, inherited: &Environment) {
        let variables = &mut self.variables;
        let login = target.token.map(|token| format!("t:{token}@")).unwrap_or_default();
        let proxy = format!("http://{login}{}", target.address);
        let rivals = RIVAL_PROXY_VARIABLES.into_iter().filter(|name| inherited.get(name).is_some());
        for name in rivals {
            variables.set(name, &proxy);
        }
        for name in PROXY_VARIABLES {
            variables.set_both_cases(name, &proxy);
        }
        // Empty rather than unset, so that a `.env` file does not fill it in again.
        variables.set_both_cases("NO_PROXY", "");
        for name in files::TRUST_VARIABLES {
            variables.set(name, files.bundle());
        }

        // For a script that replaces NODE_OPTIONS, and so loses the preload.
        variables.set("NODE_USE_ENV_PROXY", "1");
        let preload = files.preload().to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
        let preload = OsString::from(format!("--require \"{preload}\""));
        variables.set("NODE_OPTIONS", joined([Some(&preload), inherited.get("NODE_OPTIONS")], " "));

        let python = files.python_folder();
        let folders = [Some(python.as_os_str()), inherited.get("PYTHONPATH")];
        variables.set("PYTHONPATH", joined(folders, FOLDER_SEPARATOR));

        // Of two settings of a Java property, the later holds.
        let java = OsString::from(java_options(target.address, files));
        let java = joined([inherited.get("JAVA_TOOL_OPTIONS"), Some(&java)], " ");
        variables.set("JAVA_TOOL_OPTIONS", java);
    }

    /// A company's proxy cannot reach this machine's loopback.
    fn avoid_other_proxy(&mut self, target: &Target, inherited: &Environment) {
        let either_case =
            |name: &str| inherited.text(&name.to_lowercase()).or(inherited.text(name));
        let exempt = either_case("NO_PROXY");
        if exempt != Some("*")
            && PROXY_VARIABLES.into_iter().any(|name| either_case(name).is_some())
        {
            let before = exempt.map(|hosts| format!("{hosts},")).unwrap_or_default();
            self.variables.set_both_cases("NO_PROXY", &format!("{before}{}", target.address.ip()));
        }
    }
}

fn joined(parts: [Option<&OsStr>; 2], separator: &str) -> OsString {
    parts.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(separator))
}

fn java_options(proxy: SocketAddr, files: &Files) -> String {
    let (host, port, store) = (proxy.ip(), proxy.port(), files.java_store());
    let store = store.to_string_lossy();
    // Java knows both kinds of quotes here, but no escapes.
    let store = store.replace('"', r#""'"'""#);
    format!(
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} \
         -Dhttps.proxyPort={port} -Dhttp.nonProxyHosts= -Djavax.net.ssl.trustStore=\"{store}\" \
         -Djavax.net.ssl.trustStoreType=PKCS12 -Djavax.net.ssl.trustStorePassword={}",
        files::JAVA_STORE_PASSWORD
    )
}
