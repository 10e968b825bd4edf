//! The wiring as lines for a shell to evaluate.
//!
//! The shell itself copies each old value aside, so that no real key is ever printed. Starting from
//! those copies makes a second evaluation the same as the first, and lets it be undone.

use std::ffi::OsStr;
use std::path::Path;

use super::Environment;
use crate::platform::USUAL_SHELL;
use crate::traffic::text::named_enum;

/// Lists the variables that were changed.
const CHANGED: &str = "THROTTLELAB_CHANGED";
/// Before a variable's name, holds its old value.
const OLD: &str = "THROTTLELAB_OLD_";

named_enum!(
    "shell",
    pub enum Shell {
        Sh,
        Fish,
        Powershell,
    }
);

impl Shell {
    /// The user's, going by `$SHELL`.
    pub fn usual() -> Self {
        let named = std::env::var("SHELL").ok().and_then(|program| Self::of(&program).ok());
        named.or_else(|| Self::of(USUAL_SHELL).ok()).unwrap_or(Self::Sh)
    }

    /// The syntax of the shell with this name or path.
    pub fn of(program: &str) -> Result<Self, String> {
        let name = Path::new(program.trim()).file_stem().unwrap_or_default().to_string_lossy();
        match &*name.to_lowercase() {
            "bash" | "zsh" | "dash" | "ksh" | "ash" => Ok(Self::Sh),
            "pwsh" => Ok(Self::Powershell),
            other => other.parse(),
        }
    }

    /// Lines that take a shell with the `current` variables to the original ones plus `wired`.
    pub fn script(self, current: &Environment, wired: &Environment) -> String {
        let wired = || wired.iter().filter(|(name, _)| is_plain(name));
        let (mut lines, original) = (Vec::new(), current.before_wiring());
        for name in current.changed() {
            let old = format!("{OLD}{name}");
            if current.0.contains_key(&old) {
                lines.extend([self.copy(&old, name), self.unset(&old)]);
            } else {
                lines.push(self.unset(name));
            }
        }
        for (name, value) in wired() {
            if original.0.contains_key(name) {
                lines.push(self.copy(name, &format!("{OLD}{name}")));
            }
            lines.push(self.set(name, value));
        }
        let names: Vec<&str> = wired().map(|(name, _)| name).collect();
        lines.push(match &*names {
            [] => self.unset(CHANGED),
            _ => self.set(CHANGED, names.join(" ").as_ref()),
        });
        // With semicolons, the lines survive an `eval` that joins them into one.
        lines.join(";\n") + ";\n"
    }

    /// How to evaluate what `command` prints.
    pub fn evaluation(self, command: &str) -> String {
        match self {
            Self::Sh => format!("eval \"$({command})\""),
            Self::Fish => format!("{command} | source"),
            Self::Powershell => format!("{command} | Out-String | Invoke-Expression"),
        }
    }

    pub(super) fn quote(self, text: &str) -> String {
        let inside = match self {
            Self::Sh => text.replace('\'', r"'\''"),
            Self::Fish => text.replace('\\', r"\\").replace('\'', r"\'"),
            // PowerShell ends a string at a typographic quote too.
            Self::Powershell => ['\'', '‘', '’', '‚', '‛']
                .iter()
                .fold(text.to_owned(), |text, mark| text.replace(*mark, &format!("{mark}{mark}"))),
        };
        format!("'{inside}'")
    }

    fn set(self, name: &str, value: &OsStr) -> String {
        self.assign(name, &self.quote(&value.to_string_lossy()))
    }

    fn copy(self, from: &str, to: &str) -> String {
        let scope = if self == Self::Powershell { "env:" } else { "" };
        // Quotes would turn an unset variable into an empty one in PowerShell.
        let quote = if self == Self::Powershell { "" } else { "\"" };
        self.assign(to, &format!("{quote}${scope}{from}{quote}"))
    }

    pub fn assign(self, name: &str, expression: &str) -> String {
        match self {
            Self::Sh => format!("export {name}={expression}"),
            Self::Fish => format!("set -gx {name} {expression}"),
            Self::Powershell => format!("$env:{name} = {expression}"),
        }
    }

    fn unset(self, name: &str) -> String {
        match self {
            Self::Sh => format!("unset {name}"),
            Self::Fish => format!("set -e -g {name}; or true"),
            Self::Powershell => format!("$env:{name} = $null"),
        }
    }
}

/// Whether a shell takes it for a variable's name, and nothing more.
fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Environment {
    fn changed(&self) -> impl Iterator<Item = &str> {
        self.text(CHANGED).unwrap_or_default().split(' ').filter(|name| is_plain(name))
    }

    /// The variables as they were before a script from [`Shell::script`] was evaluated.
    pub fn before_wiring(&self) -> Self {
        let mut original = self.clone();
        for name in self.changed() {
            match original.0.remove(&format!("{OLD}{name}")) {
                Some(old) => original.set(name, old),
                None => _ = original.0.remove(name),
            }
        }
        original
    }
}
