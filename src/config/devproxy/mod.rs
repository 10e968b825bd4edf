//! Dev Proxy's configs, translated into a preset. `docs/dev-proxy.md` says what carries over.

mod folder;
mod plugins;
mod replies;
mod urls;

use std::path::PathBuf;

use super::document::{Document, Node};
use super::{ConfigError, Imported};
use crate::traffic::text::{canonical, unknown_name};
use crate::traffic::{Selector, Share, UrlPattern};
use folder::Folder;
use plugins::{Entry, SUPPORTED};
use urls::MOST_URLS;

/// Where Dev Proxy listens unless told, and so where its users' apps expect it.
const USUAL_PORT: u16 = 8000;
const MOST_PLUGINS: usize = 200;

/// Top-level keys that ask for something we do not do, and what to do instead.
const IGNORED: &[(&str, &str)] = &[
    (
        "rate",
        "Dev Proxy ignores it here too; move it into GenericRandomErrorPlugin's section, or pass --failure-rate",
    ),
    ("record", "pass --record FILE"),
    (
        "asSystemProxy",
        "system settings are never changed; `throttlelab run` and `throttlelab env` wire an app",
    ),
    ("timeoutSeconds", "throttlelab runs until it is stopped, or with `run` until the app ends"),
    ("watchPids", "only the apps that are wired to throttlelab are watched"),
    ("watchProcessNames", "only the apps that are wired to throttlelab are watched"),
];

/// A config, and the flags that beat it.
#[derive(Debug, Clone, Default)]
pub struct DevProxy {
    /// The main file, or a folder to find it in.
    pub file: PathBuf,
    pub urls_to_watch: Vec<UrlPattern>,
    pub failure_rate: Option<Share>,
    pub mocks_file: Option<PathBuf>,
    pub no_mocks: bool,
}

/// One config being translated.
struct Translation<'a> {
    flags: &'a DevProxy,
    folder: Folder,
    preset: Imported,
}

impl Document {
    pub fn is_dev_proxy_config(&self) -> bool {
        ["plugins", "urlsToWatch", "errors", "mocks"]
            .iter()
            .any(|k| !self.root().get(k).is_absent())
    }
}

impl DevProxy {
    /// The main file, with Dev Proxy's folder names expanded.
    pub fn main_file(&self) -> Result<PathBuf, ConfigError> {
        folder::main_file(&self.file)
    }

    /// The port to listen on, on loopback.
    pub fn port(&self) -> Result<u16, ConfigError> {
        let port =
            Document::read(&self.main_file()?)?.root().get("port").whole(0, u16::MAX.into())?;
        Ok(port.map_or(USUAL_PORT, |port| port as u16))
    }

    pub fn translate(&self) -> Result<Imported, ConfigError> {
        self.translate_from(&Document::read(&self.main_file()?)?)
    }

    /// `document` is the main file, already read.
    pub fn translate_from(&self, document: &Document) -> Result<Imported, ConfigError> {
        let file = self.main_file()?;
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let preset = Imported {
            description: format!("The Dev Proxy config {name}"),
            files: vec![file.clone()],
            ..Imported::default()
        };
        let mut translation = Translation { flags: self, folder: Folder::of(&file)?, preset };
        translation.config(&document.root().object()?)?;
        Ok(translation.preset)
    }
}

impl Translation<'_> {
    fn note(&mut self, place: &Node, message: impl std::fmt::Display) {
        const MOST_NOTES: usize = 50;
        let (note, notes) = (place.remark(message), &mut self.preset.notes);
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    fn config(&mut self, root: &Node) -> Result<(), ConfigError> {
        let plugins = enabled_plugins(root)?;
        self.note_ignored_keys(root)?;
        let global = if self.flags.urls_to_watch.is_empty() {
            self.urls(&root.get("urlsToWatch"))?
        } else {
            self.flags.urls_to_watch.clone()
        };
        let header = urls::header_filter(&root.get("filterByHeaders"))?;
        let (mut watch, mut skipped, mut names) = (global.clone(), Vec::new(), Vec::new());
        for (order, plugin) in (1..).zip(&plugins) {
            let (name, own_list) = (plugin.get("name").required()?, plugin.get("urlsToWatch"));
            let urls =
                if own_list.items().is_empty() { global.clone() } else { self.urls(&own_list)? };
            let unseen: Vec<_> = urls.iter().filter(|url| !watch.contains(url)).cloned().collect();
            watch.extend(unseen);
            if watch.len() > MOST_URLS {
                return Err(own_list.error(format!("a config watches at most {MOST_URLS} URLs")));
            }
            let selector =
                Selector { url: urls.into(), header: header.clone(), ..Selector::default() };
            let Some(known) = SUPPORTED.iter().find(|known| known.name == name) else {
                let meant =
                    SUPPORTED.iter().find(|known| canonical(known.name) == canonical(&name));
                skipped
                    .push(meant.map_or(name.clone(), |k| format!("{name} (spell it {})", k.name)));
                continue;
            };
            if selector.url.includes_the_rest() {
                self.note(plugin, format!("{name} has no URL to watch, so it does nothing"));
                continue;
            }
            names.push(known.name);
            let id = match names.iter().filter(|earlier| **earlier == known.name).count() {
                1 => known.id.to_owned(),
                number => format!("{}-{number}", known.id),
            };
            let section = self.section(root, plugin, known)?;
            (known.translate)(self, Entry { id, order, selector, section, plugin })?;
        }
        if watch.iter().all(|url| url.excludes) {
            let traps = self.preset.notes.iter().find(|note| note.contains("matches no URL"));
            let fix = "there is no URL to watch; add one such as https://api.example.com/*, or pass --urls-to-watch";
            return Err(traps.map_or_else(
                || root.get("urlsToWatch").error(fix),
                |trap| ConfigError(trap.clone()),
            ));
        }
        self.preset.settings.watch = watch.into();
        if !skipped.is_empty() {
            let message =
                format!("skipped, as throttlelab has no such plugin: {}", skipped.join(", "));
            self.note(&root.get("plugins"), message);
        }
        self.check_flags(root, &names)
    }

    fn note_ignored_keys(&mut self, root: &Node) -> Result<(), ConfigError> {
        for (key, advice) in IGNORED {
            let value = root.get(key);
            if !value.items().is_empty() && value.flag().ok().flatten() != Some(false) {
                self.note(&value, format!("ignored: {advice}"));
            }
        }
        let address = root.get("ipAddress");
        if address.text()?.is_some_and(|address| address.trim() != "127.0.0.1") {
            self.note(&address, "ignored: no file sets the address; pass --listen and --token");
        }
        Ok(())
    }

    /// The section that a plugin names. With none, all its keys are absent.
    fn section<'a>(
        &mut self,
        root: &Node<'a>,
        plugin: &Node<'a>,
        known: &plugins::Plugin,
    ) -> Result<Node<'a>, ConfigError> {
        let reference = plugin.get("configSection");
        let Some(name) = reference.word()? else {
            if !root.get(known.name).is_absent() {
                let name = root.keys().find(|key| key.eq_ignore_ascii_case(known.name));
                let name = name.unwrap_or_default();
                self.note(plugin, format!("it runs on its defaults; to use the section `{name}`, name it in `configSection`"));
            }
            return Ok(reference);
        };
        // .NET reads `a:b` as the section `b` of `a`.
        let section = name.split(':').fold(root.clone(), |node, key| node.get(key)).object()?;
        if section.is_absent() && !known.keys.is_empty() {
            self.note(
                &reference,
                format!("there is no section `{name}`, so {} runs on its defaults", known.name),
            );
        }
        let is_read = |key: &&str| {
            key.starts_with('$')
                || known.keys.iter().any(|known| known.eq_ignore_ascii_case(key.trim()))
        };
        for key in section.keys().filter(|key| !known.keys.is_empty() && !is_read(key)) {
            self.note(&section, format!("ignored: {}", unknown_name("key", key, known.keys)));
        }
        Ok(section)
    }

    /// A flag that changed nothing would leave the user testing something else than they think.
    fn check_flags(&self, root: &Node, names: &[&str]) -> Result<(), ConfigError> {
        let needs = [
            (self.flags.failure_rate.is_some(), "--failure-rate", plugins::RANDOM_ERRORS),
            (self.flags.mocks_file.is_some(), "--mocks-file", plugins::MOCKS),
        ];
        let unmet = needs.iter().find(|(given, _, plugin)| *given && !names.contains(plugin));
        unmet.map_or(Ok(()), |(_, flag, plugin)| {
            Err(root
                .get("plugins")
                .error(format!("{flag} needs an enabled {plugin}; add one, or leave the flag out")))
        })
    }
}

/// What follows `token` in `text`, if it starts with that in any case.
fn after<'a>(token: &str, text: &'a str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(token.len())?;
    start.eq_ignore_ascii_case(token).then_some(rest)
}

fn enabled_plugins<'a>(root: &Node<'a>) -> Result<Vec<Node<'a>>, ConfigError> {
    let (list, mut enabled) = (root.get("plugins"), Vec::new());
    if list.is_absent() {
        let is_data =
            ["errors", "mocks", "statusCode"].iter().any(|key| !root.get(key).is_absent());
        let what =
            if is_data { "a data file" } else { "not a Dev Proxy config: it has no `plugins`" };
        return Err(
            root.error(format!("this is {what}; name the main file, such as devproxyrc.json"))
        );
    }
    for plugin in list.items() {
        let plugin = plugin.object()?;
        if !plugin.is_absent() && plugin.get("enabled").flag()? != Some(false) {
            enabled.push(plugin);
        }
    }
    match enabled.len() {
        0 => Err(list.error("no plugin is enabled; set `enabled` to true in one")),
        1..=MOST_PLUGINS => Ok(enabled),
        _ => Err(list.error(format!("at most {MOST_PLUGINS} plugins can be enabled"))),
    }
}

#[cfg(test)]
mod tests;
