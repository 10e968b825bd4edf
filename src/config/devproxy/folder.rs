//! Finding a config's files. None may lie outside the config's own folder, whatever it says: a
//! cloned repository must not be able to have a private file read and served.

use std::path::{Path, PathBuf};

use super::{Translation, after};
use crate::config::ConfigError;
use crate::config::document::{Document, LARGEST_DOCUMENT, Node};
use crate::config::file::read_bytes;
use crate::platform::dotnet_data_folder;

const APP_FOLDER: &str = "~appfolder";
const DATA_FOLDER: &str = "~datafolder";
const MAIN_FILES: [&str; 4] =
    ["devproxyrc.jsonc", "devproxyrc.json", "devproxyrc.yaml", "devproxyrc.yml"];
/// For all the `@file` bodies of a config together, since each is held in memory.
const MOST_BODY_BYTES: u64 = LARGEST_DOCUMENT;

/// What follows the name of one of Dev Proxy's folders in `path`.
fn inside<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    after(folder, path).map(|rest| rest.trim_start_matches(['/', '\\']))
}

/// The file that `--config-file` names.
pub(super) fn main_file(typed: &Path) -> Result<PathBuf, ConfigError> {
    let text = typed.to_string_lossy();
    let path = if let Some(rest) = inside(APP_FOLDER, &text) {
        let program = which::which("devproxy").ok().and_then(|path| path.canonicalize().ok());
        let folder = program.as_deref().and_then(Path::parent).ok_or_else(|| {
            ConfigError(format!(
                "{text}: ~appFolder is where `devproxy` is installed, and that is not on the PATH; \
                 give the file's own path"
            ))
        })?;
        folder.join(rest)
    } else if let Some(rest) = inside(DATA_FOLDER, &text) {
        let base = etcetera::base_strategy::choose_native_strategy()
            .map_err(|error| ConfigError(format!("{text}: {error}; give the file's own path")))?;
        dotnet_data_folder(&base).join("dev-proxy").join(rest)
    } else {
        typed.to_owned()
    };
    if !path.is_dir() {
        return Ok(path);
    }
    let folders = [path.clone(), path.join(".devproxy")];
    let mut files = folders.iter().flat_map(|folder| MAIN_FILES.map(|name| folder.join(name)));
    files.find(|file| file.is_file()).ok_or_else(|| {
        let path = path.display();
        ConfigError(format!(
            "there is no devproxyrc.json or .yaml in {path} or its .devproxy folder; name the file"
        ))
    })
}

pub(super) struct Folder {
    /// As the user wrote it, for messages.
    pub path: PathBuf,
    /// With every link followed.
    real: PathBuf,
    body_bytes: u64,
}

impl Folder {
    pub fn of(file: &Path) -> Result<Self, ConfigError> {
        let path = file.parent().unwrap_or(file).to_owned();
        let real = (Path::new(".").join(&path).canonicalize())
            .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
        Ok(Self { path, real, body_bytes: 0 })
    }
}

impl Translation<'_> {
    /// The file that `place` names as `written`, which is relative to `base`.
    fn locate(&mut self, place: &Node, written: &str, base: &Path) -> Result<PathBuf, ConfigError> {
        let name = written.trim().replace('\\', "/");
        let path = match inside(APP_FOLDER, &name).or_else(|| inside(DATA_FOLDER, &name)) {
            // A config that lies in one of Dev Proxy's folders, or was copied from there, has its
            // files beside it under some ending of their path.
            Some(rest) => {
                let endings = rest.match_indices('/').map(|(slash, _)| &rest[slash + 1..]);
                let mut paths =
                    [rest].into_iter().chain(endings).map(|it| self.folder.path.join(it));
                paths.find(|path| path.is_file()).ok_or_else(|| {
                    place.error(format!("{written} is not in this config's folder, and no other is read; copy it there"))
                })?
            }
            None => base.join(name),
        };
        let shown = path.display();
        let real = path.canonicalize().map_err(|error| {
            place.error(format!("cannot read {shown}: {error}. Create it, or name another file"))
        })?;
        if !real.starts_with(&self.folder.real) {
            return Err(place.error(format!(
                "{written} lies outside this config's folder, and no other is read; copy it there"
            )));
        } else if !real.is_file() {
            return Err(place.error(format!("{shown} is not a file")));
        }
        self.preset.files.push(path.clone());
        Ok(path)
    }

    /// The data file that `key` names, or else `usual`, and the folder that its `@file`s are in.
    pub(super) fn data_file(
        &mut self,
        key: &Node,
        usual: &str,
    ) -> Result<(Document, PathBuf), ConfigError> {
        let written = key.word()?.unwrap_or_else(|| usual.into());
        let path = self.locate(key, &written, &self.folder.path.clone())?;
        Ok((Document::read(&path)?, path.parent().unwrap_or(&path).to_owned()))
    }

    pub(super) fn body_file(
        &mut self,
        place: &Node,
        written: &str,
        base: &Path,
    ) -> Result<Vec<u8>, ConfigError> {
        let bytes = read_bytes(&self.locate(place, written, base)?, MOST_BODY_BYTES)?;
        self.folder.body_bytes += bytes.len() as u64;
        if self.folder.body_bytes > MOST_BODY_BYTES {
            let most = MOST_BODY_BYTES >> 20;
            return Err(place
                .error(format!("the `@file` bodies come to over {most} MiB; use smaller ones")));
        }
        Ok(bytes)
    }
}
