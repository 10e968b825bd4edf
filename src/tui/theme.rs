//! Colours by role, read from the files in `themes/` or from the user's own.

use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::ink::Ink;
use crate::config::{self, ConfigError};
use crate::ledger::audit::Severity;
use crate::traffic::Advice;
use crate::traffic::text::{canonical, named_enum, unknown_name};

const BUILT_IN: [(&str, &str); 8] = [
    ("default", include_str!("../../themes/default.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    ("colour-blind", include_str!("../../themes/colour-blind.toml")),
    ("16-colour", include_str!("../../themes/16-colour.toml")),
    ("plain", include_str!("../../themes/plain.toml")),
    ("monochrome", include_str!("../../themes/monochrome.toml")),
];
const LARGEST_FILE: u64 = 64 * 1024;

named_enum!(
    "set of glyphs",
    pub enum Glyphs {
        /// ASCII where the locale or the terminal says that it has no more.
        Auto,
        Unicode,
        Ascii,
    }
);

/// Defines a theme, and the file that states any part of one.
macro_rules! theme {
    ($($field:ident: $type:ty),+) => {
        /// `themes/default.toml` says what each role is for.
        #[derive(Debug, Clone, PartialEq)]
        pub struct Theme {
            $(pub(super) $field: $type),+
        }

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct ThemeFile {
            /// The built-in theme that the roles left out come from.
            base: Option<Spanned<String>>,
            $($field: Option<$type>),+
        }

        impl ThemeFile {
            fn over(self, base: Self) -> Self {
                Self { base: None, $($field: self.$field.or(base.$field)),+ }
            }

            fn complete(self) -> Option<Theme> {
                Some(Theme { $($field: self.$field?),+ })
            }
        }
    };
}

theme!(
    glyphs: Glyphs, text: Ink, muted: Ink, border: Ink, accent: Ink, ok: Ink, warning: Ink,
    error: Ink, injected: Ink, used: Ink, reserved: Ink, selection: Ink
);

/// What the environment says of the terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    /// The theme that suits it.
    theme: &'static str,
    glyphs: Glyphs,
}

impl Capabilities {
    pub fn described_by(variable: impl Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&str]| {
            names.iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
        };
        let kind = first(&["TERM"]).unwrap_or_default();
        let console =
            kind == "linux" || kind == "ansi" || kind.starts_with("vt1") || kind.starts_with("vt2");
        let few_colours = ["xterm", "screen", "tmux", "rxvt"].contains(&&*kind)
            || kind.ends_with("-color")
            || kind.ends_with("-16color");
        let theme = if first(&["NO_COLOR"]).is_some() {
            "monochrome"
        } else if console || few_colours && first(&["COLORTERM"]).is_none() {
            "16-colour"
        } else {
            "default"
        };
        // A container with no locale at all is nearly always shown in a UTF-8 terminal.
        let locale = first(&["LC_ALL", "LC_CTYPE", "LANG"]).map(|locale| locale.to_lowercase());
        let narrow = locale.is_some_and(|locale| {
            ["c", "posix"].contains(&&*locale) || locale.contains('.') && !locale.contains("utf")
        });
        Self { theme, glyphs: if console || narrow { Glyphs::Ascii } else { Glyphs::Unicode } }
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    let name = canonical(name).replace("color", "colour");
    BUILT_IN.iter().find(|(built_in, _)| *built_in == name).map(|(_, text)| *text)
}

impl Theme {
    /// The theme of that name in `folder` or built in, or that file; with none, what suits `terminal`.
    pub fn choose(
        name_or_file: Option<&str>,
        folder: &Path,
        terminal: Capabilities,
    ) -> Result<Self, ConfigError> {
        let choice = name_or_file.unwrap_or(terminal.theme);
        let (own, path) = (folder.join(format!("{choice}.toml")), Path::new(choice));
        let from_file = |path: &Path| {
            Self::parse(&config::read_text(path, LARGEST_FILE)?, &path.display().to_string())
        };
        let theme = match built_in(choice) {
            _ if own.is_file() => from_file(&own)?,
            Some(text) => Self::parse(text, choice)?,
            None if path.extension().is_some() || path.exists() => from_file(path)?,
            None => {
                let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
                let own = files.filter_map(|file| {
                    Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned())
                });
                let names: Vec<String> =
                    BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(own).collect();
                return Err(ConfigError(unknown_name("theme", choice, &names)));
            }
        };
        Ok(if theme.glyphs == Glyphs::Auto {
            Self { glyphs: terminal.glyphs, ..theme }
        } else {
            theme
        })
    }

    fn parse(text: &str, file_name: &str) -> Result<Self, ConfigError> {
        let mut theme: ThemeFile = config::parse_toml(text, file_name)?;
        if let Some(base) = theme.base.take() {
            let found = built_in(base.get_ref()).ok_or_else(|| {
                let message =
                    unknown_name("theme", base.get_ref(), &BUILT_IN.map(|(name, _)| name));
                ConfigError::at(file_name, text, &base.span(), &message)
            })?;
            theme = theme.over(config::parse_toml(found, base.get_ref())?);
        }
        let (default_name, default) = BUILT_IN[0];
        let theme = theme.over(config::parse_toml(default, default_name)?);
        Ok(theme.complete().expect("the default theme sets every role"))
    }

    pub(super) fn of_advice(&self, advice: Advice) -> Ink {
        match advice {
            Advice::Wait => self.warning,
            Advice::Shrink => self.accent,
            Advice::Stop => self.error,
        }
    }

    pub(super) fn of_severity(&self, severity: Severity) -> Ink {
        match severity {
            Severity::Fail => self.error,
            Severity::Warn => self.warning,
            Severity::Info => self.accent,
        }
    }

    #[cfg(test)]
    pub(super) fn named(name: &str) -> Self {
        Self::choose(Some(name), Path::new("nowhere"), Capabilities::described_by(|_| None))
            .unwrap()
    }
}

/// What stands for one of our glyphs in an ASCII theme.
pub fn ascii_for(glyph: char) -> Option<char> {
    Some(match glyph {
        '╭' | '╮' | '╰' | '╯' | '✓' => '+',
        '─' | '—' | '┄' => '-',
        '│' | '▌' | '◆' => '|',
        '■' | '┃' | '⣿' | '▇' | '▆' => '#',
        '▁' | '▂' => '_',
        '▃' | '▄' | '▅' => 'o',
        '━' | '□' => '=',
        '░' => '~',
        '·' | '…' => '.',
        '▸' | '▶' | '→' | '›' => '>',
        '←' | '‹' => '<',
        '↑' => '^',
        '↓' => 'v',
        '✗' | '×' => 'x',
        '●' | '⠁'..='⣾' => '*',
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use ratatui::style::{Color, Style};

    use super::*;

    #[test]
    fn every_file_in_the_folder_is_built_in_and_loads() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/themes")).unwrap();
        assert_eq!(folder.count(), BUILT_IN.len());
        for (name, _) in BUILT_IN {
            Theme::named(name);
        }
        assert_eq!(Theme::named("Color_Blind"), Theme::named("colour-blind"));
    }

    #[test]
    fn a_file_changes_only_the_roles_it_names() {
        let folder = tempfile::tempdir().unwrap();
        let text = "Base = 'Light'\r\naccent = \"#FF8800 on Blue bold\"\r\nok = 2";
        std::fs::write(folder.path().join("mine.toml"), text).unwrap();
        let choose =
            |name| Theme::choose(Some(name), folder.path(), Capabilities::described_by(|_| None));
        let accent = Style::new().fg(Color::Rgb(255, 136, 0)).bg(Color::Blue).bold();
        let (accent, ok) = (Ink(accent), Ink(Style::new().fg(Color::Indexed(2))));
        assert_eq!(choose("mine"), Ok(Theme { accent, ok, ..Theme::named("light") }));
        assert!(choose("mien").unwrap_err().0.contains("did you mean `mine`?"));
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("\nok = \"grene\"", "mine.toml:2: `grene` is not a colour"),
            ("acent = \"red\"", "did you mean `accent`?"),
            ("base = \"drak\"", "mine.toml:1: unknown theme `drak`; did you mean `dark`?"),
        ];
        for (text, message) in cases {
            let error = Theme::parse(text, "mine.toml").unwrap_err().0;
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_lesser_terminal_gets_fewer_colours_and_glyphs() {
        let cases = [
            ("TERM=xterm-256color LANG=en_GB.UTF-8", "default", Glyphs::Unicode),
            ("TERM=alacritty NO_COLOR=", "default", Glyphs::Unicode),
            ("TERM=xterm COLORTERM=truecolor", "default", Glyphs::Unicode),
            ("TERM=xterm", "16-colour", Glyphs::Unicode),
            ("TERM=linux LANG=C.UTF-8", "16-colour", Glyphs::Ascii),
            ("NO_COLOR=1 LC_ALL=C LANG=ko_KR.utf8", "monochrome", Glyphs::Ascii),
            ("LANG=de_DE.ISO-8859-1", "default", Glyphs::Ascii),
        ];
        for (variables, theme, glyphs) in cases {
            let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
            let variable = |wanted: &str| {
                pairs().find(|(name, _)| *name == wanted).map(|(_, value)| value.into())
            };
            assert_eq!(
                Capabilities::described_by(variable),
                Capabilities { theme, glyphs },
                "{variables}"
            );
        }
    }
}
