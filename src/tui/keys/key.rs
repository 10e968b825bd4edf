//! One key press, as a terminal reports it and as people write it.

use std::fmt;
use std::str::FromStr;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::traffic::text::{canonical, clip, printable, stored_as_text};

/// Each key's label, then its names. The first name is the one that we write.
const NAMED: [(KeyCode, &str, &[&str]); 16] = [
    (KeyCode::Char(' '), "Space", &["space", "spacebar"]),
    (KeyCode::Enter, "Enter", &["enter", "return"]),
    (KeyCode::Esc, "Esc", &["esc", "escape"]),
    (KeyCode::Tab, "Tab", &["tab"]),
    (KeyCode::BackTab, "Shift-Tab", &["shift-tab", "backtab"]),
    (KeyCode::Backspace, "Backspace", &["backspace"]),
    (KeyCode::Delete, "Del", &["del", "delete"]),
    (KeyCode::Insert, "Ins", &["ins", "insert"]),
    (KeyCode::Home, "Home", &["home"]),
    (KeyCode::End, "End", &["end"]),
    (KeyCode::PageUp, "PgUp", &["pgup", "pageup", "page-up"]),
    (KeyCode::PageDown, "PgDn", &["pgdn", "pagedown", "page-down"]),
    (KeyCode::Up, "↑", &["up", "↑"]),
    (KeyCode::Down, "↓", &["down", "↓"]),
    (KeyCode::Left, "←", &["left", "←"]),
    (KeyCode::Right, "→", &["right", "→"]),
];

/// Shift is part of the character: `G`, not Shift and `g`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key {
    code: KeyCode,
    control: bool,
    alt: bool,
}

impl Key {
    /// Always quits.
    pub const INTERRUPT: Self = Self { code: KeyCode::Char('c'), control: true, alt: false };

    /// Whether a prompt needs it for typing.
    pub fn types(self) -> bool {
        matches!(self.code, KeyCode::Char(_) | KeyCode::Backspace) && !self.control && !self.alt
    }

    /// For the screen.
    pub fn label(self) -> String {
        let own = match (self.named(), self.code) {
            (Some((_, label, _)), _) => label.to_owned(),
            (_, KeyCode::Char(letter)) if self.control => letter.to_uppercase().to_string(),
            (_, code) => code.to_string(),
        };
        let held = [(self.control, "Ctrl-"), (self.alt, "Alt-")];
        held.into_iter().filter(|(held, _)| *held).map(|(_, name)| name).collect::<String>() + &own
    }

    fn named(self) -> Option<(KeyCode, &'static str, &'static [&'static str])> {
        NAMED.into_iter().find(|(code, ..)| *code == self.code)
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let held = |modifier| event.modifiers.contains(modifier);
        let (control, alt) = (held(KeyModifiers::CONTROL), held(KeyModifiers::ALT));
        // Windows reports AltGr, which types `$` and `[` on many keyboards, as both together. With a
        // letter they are a chord, or Esc just before one.
        let sign = matches!(event.code, KeyCode::Char(c) if c != ' ' && !c.is_ascii_alphanumeric());
        Self { code: event.code, control: control && !(alt && sign), alt: alt && !control }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = printable(clip(text, 40));
        let (mut rest, mut held) = (if text == " " { "space" } else { text.trim() }, Vec::new());
        while let Some((word, after)) = rest.split_once(['-', '+'])
            && let word = canonical(word)
            && ["ctrl", "control", "alt", "shift"].contains(&&*word)
        {
            rest = after.trim();
            held.push(word);
        }
        let holds = |name: &str| held.iter().any(|word| word == name);
        let (control, alt, shift) =
            (holds("ctrl") || holds("control"), holds("alt"), holds("shift"));
        let name = canonical(rest);
        let named = NAMED.iter().find(|(.., names)| names.contains(&&*name)).map(|named| named.0);
        let function = name.strip_prefix('f').and_then(|number| number.parse().ok());
        let code = named
            .or(function.filter(|number| (1..=12).contains(number)).map(KeyCode::F))
            .or(rest.parse().ok().filter(|c: &char| !c.is_control()).map(KeyCode::Char))
            .ok_or_else(|| {
                format!("`{shown}` is not a key; write one character, or a name such as enter, pgup, f5 or ctrl-r. For several, write a list: [\"a\", \"b\"]")
            })?;
        let unsent = || {
            Err(format!("terminals do not tell `{shown}` from another key; choose a different one"))
        };
        let code = match code {
            _ if control && (alt || shift) => return unsent(),
            KeyCode::Char(letter) if control => match letter.to_ascii_lowercase() {
                'i' | 'm' => return unsent(),
                letter @ ('a'..='z' | ' ') => KeyCode::Char(letter),
                _ => return unsent(),
            },
            KeyCode::Enter | KeyCode::Tab | KeyCode::Esc | KeyCode::Backspace if control => {
                return unsent();
            }
            KeyCode::Tab if shift => KeyCode::BackTab,
            KeyCode::Char(letter) if shift && letter.is_ascii_alphabetic() => {
                KeyCode::Char(letter.to_ascii_uppercase())
            }
            _ if shift => {
                return Err(format!(
                    "`{shown}`: shift goes with letters and tab only; write the character that it types"
                ));
            }
            code => code,
        };
        // Alt is sent as Esc, and after Esc these begin a longer sequence.
        if alt && matches!(code, KeyCode::Char('[' | 'O') | KeyCode::Esc) {
            return unsent();
        }
        Ok(Self { code, control, alt })
    }
}

/// As `keys.toml` has it.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.control { "ctrl-" } else { "" })?;
        f.write_str(if self.alt { "alt-" } else { "" })?;
        match (self.named(), self.code) {
            (Some((.., names)), _) => f.write_str(names[0]),
            (_, KeyCode::F(number)) => write!(f, "f{number}"),
            (_, code) => code.fmt(f),
        }
    }
}

stored_as_text!(Key);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_read_as_people_write_them() {
        let cases = [
            ("G", "G"),
            ("Shift+g", "G"),
            ("Ctrl + R", "ctrl-r"),
            ("CONTROL-r", "ctrl-r"),
            ("alt--", "alt--"),
            ("+", "+"),
            ("-", "-"),
            ("_", "_"),
            (" ", "space"),
            ("Page Down", "pgdn"),
            ("Shift-Tab", "shift-tab"),
            ("F5", "f5"),
            ("f", "f"),
            ("ö", "ö"),
        ];
        for (typed, written) in cases {
            let key: Key = typed.parse().unwrap();
            assert_eq!((key.to_string(), written.parse()), (written.to_owned(), Ok(key)));
        }
    }

    #[test]
    fn control_with_alt_types_only_what_alt_gr_would() {
        let both = KeyModifiers::CONTROL | KeyModifiers::ALT;
        let key = |typed| Key::from(KeyEvent::new(KeyCode::Char(typed), both)).to_string();
        assert_eq!(['$', '[', 's', 'c'].map(key), ["$", "[", "ctrl-s", "ctrl-c"]);
    }

    #[test]
    fn what_no_terminal_sends_is_refused() {
        for typed in ["", "gg", "f13", "ctrl-", "ctrl-1", "ctrl-m", "ctrl-alt-x", "shift-4", "\x1b"]
            .into_iter()
            .chain(["alt-[", "alt-O", "alt-esc", "ctrl-backspace"])
        {
            assert!(typed.parse::<Key>().is_err(), "{typed}");
        }
    }
}
