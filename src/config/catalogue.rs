//! Finding presets by name or path: the user's own first, then the built-in ones.

use std::path::{Path, PathBuf};

use super::{ConfigError, Home, parse_preset, read_text};
use crate::traffic::text::{canonical, unknown_name};
use crate::traffic::{Settings, check_pools};

/// Room for the bodies of a Dev Proxy config that was imported.
const LARGEST_PRESET: u64 = 128 << 20;

macro_rules! embedded {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../presets/", $name, ".toml")))),+]
    };
}

/// In the order that the picker and `]` go through them.
const BUILT_IN: &[(&str, &str)] = embedded![
    "openai-small",
    "azure-small",
    "anthropic-small",
    "gemini-small",
    "openai-throttling",
    "azure-throttling",
    "anthropic-throttling",
    "openai-build",
    "openai-launch",
    "openai-grow",
    "openai-project",
    "anthropic-start",
    "anthropic-build",
    "anthropic-scale",
    "azure-tier-1",
    "azure-burst",
    "azure-pool",
    "azure-ptu",
    "azure-apim",
    "azure-reduction",
    "ramp",
    "spend-cap",
    "outage",
    "flaky-streams",
    "hostile-hints",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PresetInfo {
    pub name: String,
    pub description: String,
}

/// Presets layered into one set of settings.
#[derive(Debug, Clone, Default)]
pub struct Resolved {
    pub settings: Settings,
    /// The files that were read, to be watched for edits.
    pub files: Vec<PathBuf>,
}

struct Source {
    name: String,
    text: String,
    file: Option<PathBuf>,
}

impl Source {
    fn find(name: &str) -> Result<Self, ConfigError> {
        let path = Path::new(name);
        if names_preset_file(name) {
            return Self::read(path);
        }
        let wanted = canonical(name);
        if let Some(file) = own_files().iter().find(|file| canonical(&stem(file)) == wanted) {
            return Self::read(file);
        }
        if let Some((name, text)) = BUILT_IN.iter().find(|(name, _)| *name == wanted) {
            return Ok(Self { name: (*name).into(), text: (*text).into(), file: None });
        }
        Err(ConfigError(unknown_name("preset", name, &names())))
    }

    fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path, LARGEST_PRESET)?;
        if text.trim().is_empty() {
            let (path, example) =
                (path.display(), "`throttlelab presets openai-small` prints an example");
            return Err(ConfigError(format!("{path} is empty; {example}")));
        }
        Ok(Self { name: stem(path), text, file: Some(path.into()) })
    }

    fn parse(&self) -> Result<(String, Settings), ConfigError> {
        let file = self.file.as_ref().map_or(self.name.clone(), |file| file.display().to_string());
        parse_preset(&self.text, &self.name, &file)
    }
}

/// Whether `name` is a path. A file in the working folder never stands in for a known preset.
pub fn names_preset_file(name: &str) -> bool {
    let path = Path::new(name);
    let is_known = || names().iter().any(|known| canonical(known) == canonical(name));
    is_toml(path) || path.components().count() > 1 || path.is_file() && !is_known()
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn own_files() -> Vec<PathBuf> {
    let folder = Home::locate().ok().and_then(|home| home.config.join("presets").read_dir().ok());
    let entries = folder.into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = entries.filter(|file| is_toml(file)).collect();
    files.sort();
    files
}

fn names() -> Vec<String> {
    let mut names: Vec<String> = BUILT_IN.iter().map(|(name, _)| (*name).into()).collect();
    let is_new = |name: &String| !names.contains(&canonical(name));
    let own: Vec<_> = own_files().iter().map(|file| stem(file)).filter(is_new).collect();
    names.extend(own);
    names
}

/// Every preset that can be loaded by name. A broken one is described by its error.
pub fn presets() -> Vec<PresetInfo> {
    let describe = |name: String| {
        let parsed = Source::find(&name).and_then(|source| source.parse());
        let description = parsed.map_or_else(|error| error.0, |(description, _)| description);
        PresetInfo { name, description: description.lines().next().unwrap_or_default().into() }
    };
    names().into_iter().map(describe).collect()
}

/// A preset as it is written, once it is known to load.
pub fn preset_text(name: &str) -> Result<String, ConfigError> {
    let source = Source::find(name)?;
    source.parse().map(|_| source.text)
}

/// Loads presets by name or path; later ones layer over earlier ones.
pub fn resolve(names: &[String]) -> Result<Resolved, ConfigError> {
    let mut resolved = Resolved::default();
    for name in names {
        let mut source = Source::find(name)?;
        // Two files of one name must not replace each other's limits through their made-up ids.
        if resolved.settings.presets.contains(&source.name) {
            source.name.clone_from(name);
        }
        resolved.settings.layer(source.parse()?.1);
        // A pipe has nothing more to read.
        resolved.files.extend(source.file.filter(|file| file.is_file()));
    }
    check_pools(&resolved.settings.limits, &resolved.settings.pools)
        .map_err(|problem| ConfigError(format!("{}: {problem}", names.join(" + "))))?;
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::preset_toml;

    #[test]
    fn every_file_in_the_folder_is_built_in() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("presets").read_dir().unwrap();
        let mut files: Vec<String> = folder.map(|entry| stem(&entry.unwrap().path())).collect();
        let mut listed: Vec<&str> = BUILT_IN.iter().map(|(name, _)| *name).collect();
        files.sort();
        listed.sort_unstable();
        assert_eq!(files, listed);
    }

    #[test]
    fn every_built_in_preset_loads_and_survives_being_written_out() {
        for (name, text) in BUILT_IN {
            let (description, settings) = parse_preset(text, name, name).unwrap();
            assert!((10..=80).contains(&description.len()), "{name}");
            check_pools(&settings.limits, &settings.pools).unwrap();
            let written = preset_toml(&description, &settings);
            assert_eq!(parse_preset(&written, name, name).unwrap().1, settings, "{name}");
        }
    }

    #[test]
    fn an_unknown_preset_gets_the_nearest_name() {
        let error = resolve(&["openai-smal".into()]).unwrap_err();
        assert!(error.0.contains("did you mean `openai-small`?"), "{error}");
    }
}
