//! Files that people write or keep: presets, the folders where they live, and other tools' files
//! that become presets.

mod azure;
mod catalogue;
mod devproxy;
mod document;
mod file;
mod home;
mod imported;
mod preset;
mod preset_writer;

pub use azure::import_azure;
pub use catalogue::{PresetInfo, Resolved, names_preset_file, preset_text, presets, resolve};
pub use devproxy::DevProxy;
pub use document::Document;
pub use file::{ConfigError, decode_text, parse_toml, read_text};
pub use home::Home;
pub use imported::Imported;
pub use preset::parse_preset;
pub use preset_writer::{comment, preset_toml, step_toml, write_preset};
