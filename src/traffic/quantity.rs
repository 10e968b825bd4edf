//! Counts, shares and money as people type them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use super::text::{deserialize_typed, deserialize_typed_with, printable, stored_as_text};

/// Reads digits with optional thousands separators and decimals. `1,5` is refused, not guessed.
fn decimal(text: &str) -> Option<f64> {
    let text = text.trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let groups: Vec<&str> = whole.split([',', '_', '\'', ' ', '\u{a0}', '\u{202f}']).collect();
    let is_digits =
        |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let in_threes = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    let valid = groups.iter().chain([&fraction]).all(is_digits) && (groups.len() == 1 || in_threes);
    valid.then(|| format!("{}.{fraction}", groups.concat()).parse().ok())?
}

/// A whole number above zero: `30000`, `30k`, `30,000` or `1.5M`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Count(pub u64);

impl Count {
    pub const MAX: Self = Self(1_000_000_000_000);
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let typed = text.trim().to_lowercase();
        let (digits, unit) = [('k', 1e3), ('m', 1e6), ('b', 1e9)]
            .into_iter()
            .find_map(|(suffix, unit)| Some((typed.strip_suffix(suffix)?, Some(unit))))
            .unwrap_or((&typed, None));
        let text = printable(text);
        // `30.000` is thirty to some and thirty thousand to others.
        let ambiguous = unit.is_none() && digits.split_once('.').is_some_and(|(_, f)| f.len() == 3);
        let value = decimal(digits)
            .map(|number| number * unit.unwrap_or(1.0))
            .filter(|value| !ambiguous && (value - value.round()).abs() < 1e-3)
            .ok_or_else(|| {
                format!("`{text}` is not a whole number; write 30000, 30,000, 30k or 1.5M")
            })?;
        match value.round() as u64 {
            0 => Err(format!("`{text}` is too small: the least is 1")),
            count if count > Self::MAX.0 => {
                Err(format!("`{text}` is too large: the most is 1000B"))
            }
            count => Ok(Self(count)),
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_typed_with(deserializer, |number| match number.to_string().parse()? {
            // By now `30.000` cannot be told from `30.0`.
            Self(small @ ..1_000) => {
                Err(format!("write {small} with no decimal point, or {small}k for thousands"))
            }
            count => Ok(count),
        })
    }
}

/// A status, a place or a number that may be 0. Like every other number, it may be in quotes.
pub(super) struct Whole<T>(T);

impl<T: FromStr> FromStr for Whole<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |_| format!("`{}` is not a whole number that fits here", printable(text));
        text.trim().parse().map(Self).map_err(wrong)
    }
}

impl<'de, T: FromStr> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_typed(deserializer)
    }
}

impl<T: FromStr> Whole<T> {
    pub fn get(self) -> T {
        self.0
    }

    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        Self::deserialize(deserializer).map(Self::get)
    }

    pub fn read_option<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(Self::get))
    }
}

/// A percentage, held in millionths so that it compares exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u32);

impl Share {
    pub const WHOLE: Self = Self::percent(100);

    pub const fn percent(percent: u32) -> Self {
        Self(percent * 10_000)
    }

    pub fn fraction(self) -> f64 {
        f64::from(self.0) / 1e6
    }

    /// This share of `amount`, rounded down.
    pub fn of(self, amount: u64) -> u64 {
        (u128::from(amount) * u128::from(self.0) / 1_000_000) as u64
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = printable(text);
        let (digits, signed) = text.trim().strip_suffix('%').map_or((text, false), |d| (d, true));
        match decimal(digits).filter(|percent| *percent <= 100.0) {
            Some(fraction) if !signed && fraction > 0.0 && fraction <= 1.0 => Err(format!(
                "`{shown}` could mean {fraction}% or {}%; write it with a % sign, in quotes in a file",
                (fraction * 1e6).round() / 1e4
            )),
            Some(percent) => Ok(Self((percent * 1e4).round() as u32)),
            None => Err(format!("`{shown}` is not a share; write 0% to 100%, such as 5%")),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 1e4)
    }
}

/// Money, held in millionths of a dollar: `$5`, `0.15`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dollars(pub u64);

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        decimal(text.trim().trim_start_matches('$'))
            .filter(|dollars| *dollars <= 1e6)
            .map(|dollars| Self((dollars * 1e6).round() as u64))
            .ok_or_else(|| {
                let text = printable(text);
                format!("`{text}` is not an amount of up to $1,000,000; write $5 or 0.15")
            })
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "${}", self.0 as f64 / 1e6)
    }
}

stored_as_text!(Share, Dollars);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_read_as_people_write_them() {
        for text in ["30000", "30k", "30K", "30,000", "30_000", " 30 k ", "0.03M", "30 000"] {
            assert_eq!(text.parse(), Ok(Count(30_000)), "{text}");
        }
        assert_eq!("1.1k".parse(), Ok(Count(1_100)));
    }

    #[test]
    fn ambiguous_or_senseless_counts_are_refused() {
        for text in ["30.000", "1,5M", "1.5", "0", "-3", "", "k", "1e99", "99999999B"] {
            assert!(text.parse::<Count>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_fraction_is_not_guessed_at() {
        assert_eq!("5 %".parse(), Ok(Share::percent(5)));
        assert_eq!("90".parse(), Ok(Share::percent(90)));
        assert!("0.5".parse::<Share>().unwrap_err().contains("0.5% or 50%"));
        assert!("101%".parse::<Share>().is_err());
    }

    #[test]
    fn money_reads_back() {
        let price: Dollars = "$0.15".parse().unwrap();
        assert_eq!((price, price.to_string().as_str()), (Dollars(150_000), "$0.15"));
    }
}
