//! A style as a theme file writes it, and the one way that text is given a style.

use crate::traffic::text::{deserialize_typed, printable};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;
use serde::{Deserialize, Deserializer};
use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

/// The style of one role. All text reaches the screen through [`Ink::paint`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ink(pub Style);

impl Ink {
    /// No style of its own: it takes that of the row or screen beneath.
    pub const PLAIN: Self = Self(Style::new());

    pub fn paint(self, text: impl Display) -> Span<'static> {
        self.paint_string(text.to_string())
    }

    fn paint_string(self, text: String) -> Span<'static> {
        match printable(&text) {
            Cow::Owned(tamed) => Span::styled(tamed, self.0),
            Cow::Borrowed(_) => Span::styled(text, self.0),
        }
    }

    pub fn bold(self) -> Self {
        Self(self.0.add_modifier(Modifier::BOLD))
    }

    /// A label on a block of this colour.
    pub fn badge(self, text: impl Display) -> Span<'static> {
        Self(self.bold().0.add_modifier(Modifier::REVERSED)).paint(format_args!(" {text} "))
    }
}

impl FromStr for Ink {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let typed = text.to_lowercase();
        let mut words = typed.split_whitespace();
        let mut style = Style::new();
        while let Some(word) = words.next() {
            style = match word {
                "bold" => style.add_modifier(Modifier::BOLD),
                "dim" => style.add_modifier(Modifier::DIM),
                "italic" => style.add_modifier(Modifier::ITALIC),
                "underline" => style.add_modifier(Modifier::UNDERLINED),
                "reverse" => style.add_modifier(Modifier::REVERSED),
                "on" => style.bg(colour(words.next().ok_or("`on` needs a colour after it")?)?),
                _ => style.fg(colour(word)?),
            };
        }
        Ok(Self(style))
    }
}

fn colour(word: &str) -> Result<Color, String> {
    if word == "default" {
        return Ok(Color::Reset);
    }
    word.parse().map_err(|_| {
        let word = printable(word);
        format!("`{word}` is not a colour; write a name such as light-blue, 0 to 255, or #rrggbb")
    })
}

impl<'de> Deserialize<'de> for Ink {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_typed(deserializer)
    }
}
