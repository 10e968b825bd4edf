//! The presets in use, the flags that stay on top of them, and edits to their files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::config::{self, ConfigError, DevProxy, Resolved};
use crate::traffic::{Count, Dimension, Settings, check_pools};

/// What the command line sets. It stays in force whatever the presets.
#[derive(Debug, Clone, Default)]
pub struct Flags {
    /// Lies under the presets.
    pub dev_proxy: Option<DevProxy>,
    pub layer: Settings,
    pub limits: Vec<(Dimension, Count)>,
    /// Every limit only states what the upstream is expected to allow.
    pub no_enforce: bool,
    /// The user has chosen hosts to watch, so a file may have a pattern for every host.
    pub chose_hosts: bool,
}

impl Flags {
    /// These flags with the presets `names`.
    pub fn resolve(&self, names: &[String]) -> Result<Resolved, ConfigError> {
        let mut all = Resolved::default();
        if let Some(dev_proxy) = &self.dev_proxy {
            let imported = dev_proxy.translate()?;
            let name = imported.files[0].file_name().unwrap_or_default().to_string_lossy();
            // By way of its text, so that it cannot differ from the preset that `import` prints.
            all.settings = config::parse_preset(&imported.text(), &name, &name)?.1;
            (all.files, all.settings.notes) = (imported.files, imported.notes);
        }
        let Resolved { settings: presets, files } = config::resolve(names)?;
        all.files.extend(files);
        let settings = &mut all.settings;
        settings.layer(presets);
        if let Some(url) =
            settings.watch.iter().find(|url| url.is_for_any_host() && !self.chose_hosts)
        {
            return Err(ConfigError(format!(
                "{}: `{url}` is a pattern for any host, which a file may not have decrypted. Add \
                 --watch HOST for each host that you mean, or --watch '*' for them all",
                settings.presets.join(" + ")
            )));
        }
        settings.layer(self.layer.clone());
        for (dimension, value) in &self.limits {
            settings.set_limit(None, *dimension, Some(*value)).map_err(ConfigError)?;
        }
        for limit in settings.limits.iter_mut().filter(|_| self.no_enforce) {
            limit.enforce = Some(false);
        }
        check_pools(&settings.limits, &settings.pools).map_err(ConfigError)?;
        Ok(all)
    }
}

/// Each file's time and size; None for one that is missing.
type Stamps = Vec<Option<(SystemTime, u64)>>;

pub(super) struct Presets {
    pub names: Vec<String>,
    flags: Flags,
    files: Vec<PathBuf>,
    loaded: Stamps,
    last_seen: Stamps,
}

impl Presets {
    pub fn load(names: Vec<String>, flags: Flags) -> Result<(Self, Settings), ConfigError> {
        let mut presets = Self {
            names: Vec::new(),
            flags,
            files: Vec::new(),
            loaded: Vec::new(),
            last_seen: Vec::new(),
        };
        let settings = presets.switch(names)?;
        Ok((presets, settings))
    }

    /// On failure the earlier presets stay.
    pub fn switch(&mut self, names: Vec<String>) -> Result<Settings, ConfigError> {
        let Resolved { settings, files } = self.flags.resolve(&names)?;
        if files != self.files {
            self.files = files;
            self.loaded = self.stamps();
        }
        self.names = names;
        Ok(settings)
    }

    /// The settings again, if a file has changed. It must look the same twice running, so that a
    /// save in progress is not taken for an empty preset.
    pub fn edited(&mut self) -> Option<Result<Settings, ConfigError>> {
        let stamps = self.stamps();
        let settled = stamps == std::mem::replace(&mut self.last_seen, stamps.clone());
        (settled && stamps != self.loaded).then(|| {
            self.loaded = stamps;
            self.switch(self.names.clone()).inspect_err(|_| self.watch_folders())
        })
    }

    /// Until the next good load, since an edit may name a file that has yet to be made.
    fn watch_folders(&mut self) {
        let folders: BTreeSet<PathBuf> = self
            .files
            .iter()
            .filter_map(|file| Some(Path::new(".").join(file.parent()?)))
            .collect();
        if self.flags.dev_proxy.is_some() && !self.files.iter().any(|file| file.is_dir()) {
            self.files.extend(folders);
            self.loaded.extend(self.stamps().drain(self.loaded.len()..));
        }
    }

    fn stamps(&self) -> Stamps {
        let stamp = |file: &PathBuf| {
            let metadata = file.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len()))
        };
        self.files.iter().map(stamp).collect()
    }
}
