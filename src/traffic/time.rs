//! Time as plain numbers, so that pure code can run on a virtual clock.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::text::{printable, stored_as_text};

/// Microseconds: a length of time, or a moment on the run's monotonic clock. Arithmetic saturates.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Micros(pub u64);

impl Micros {
    pub const ZERO: Self = Self(0);
    pub const SECOND: Self = Self::secs(1);
    pub const MINUTE: Self = Self::secs(60);
    pub const DAY: Self = Self::secs(86_400);

    pub const fn millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    pub const fn secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000))
    }

    pub fn from_secs_f64(secs: f64) -> Self {
        Self((secs * 1e6).round() as u64)
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub const fn ceil_millis(self) -> u64 {
        self.0.div_ceil(1_000)
    }

    pub const fn ceil_secs(self) -> u64 {
        self.0.div_ceil(1_000_000)
    }
}

impl Add for Micros {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Micros {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Micros {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Duration> for Micros {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX))
    }
}

impl From<Micros> for Duration {
    fn from(micros: Micros) -> Self {
        Self::from_micros(micros.0)
    }
}

/// Rounded for people: `310ms`, `2.9s`, `7m12s`, `3h05m`, `20d4h`.
impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let millis = self.0.saturating_add(500) / 1_000;
        let (tenths, secs) = ((millis + 50) / 100, (millis + 500) / 1_000);
        f.pad(&match secs {
            _ if millis < 1_000 => format!("{millis}ms"),
            _ if tenths < 600 && tenths % 10 != 0 => format!("{}.{}s", tenths / 10, tenths % 10),
            0..120 => format!("{secs}s"),
            120..3_600 => format!("{}m{:02}s", secs / 60, secs % 60),
            3_600..172_800 => format!("{}h{:02}m", secs / 3_600, secs / 60 % 60),
            _ => format!("{}d{}h", secs / 86_400, secs / 3_600 % 24),
        })
    }
}

/// A length of time as people write it: `500ms`, `1.5s`, `1m30s`, `2 days`, or bare seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Micros);

impl Span {
    const LONGEST: Micros = Micros::secs(3_650 * 86_400);
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut typed = text.trim().to_lowercase();
        // The parser would take the comma of `1,500ms` for a decimal point.
        if typed.split(',').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            let text = printable(text);
            return Err(format!("`{text}` can be read in two ways; write it as 1500ms or 1.5s"));
        }
        if typed.parse::<f64>().is_ok() {
            typed.push('s');
        }
        (typed.parse::<jiff::Span>())
            .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .map(|duration| Self(duration.into()))
            .ok()
            .filter(|span| span.0 <= Self::LONGEST)
            .ok_or_else(|| {
                let text = printable(text);
                format!("`{text}` is not a time of up to ten years; write 500ms, 20s, 1m30s or 1d")
            })
    }
}

/// Exact, unlike [`Micros`], so that it reads back the same.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs_f64())
    }
}

stored_as_text!(Span);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_as_people_write_them() {
        let cases = [
            ("500ms", 500),
            ("1.5", 1_500),
            (" 1M30S ", 90_000),
            ("20 seconds", 20_000),
            ("1d", 86_400_000),
            ("0", 0),
        ];
        for (text, millis) in cases {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.0, Micros::millis(millis), "{text}");
            assert_eq!(span.to_string().parse(), Ok(span));
        }
        for text in ["", "-5s", "soon", "1 month", "99999d", "nan"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn lengths_are_rounded_for_people() {
        let shown = [310, 2_940, 5_000, 90_000, 432_000, 11_100_000]
            .map(|millis| Micros::millis(millis).to_string());
        assert_eq!(shown, ["310ms", "2.9s", "5s", "90s", "7m12s", "3h05m"]);
    }
}
