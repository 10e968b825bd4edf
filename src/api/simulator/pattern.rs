//! A string that matches a schema's `pattern`.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::Random;

const LONGEST_PATTERN: usize = 1_000;
const MOST_STEPS: usize = 10_000;

/// Each repetition runs `extra` times more than it has to, if it may. None for a pattern that is
/// too large or that needs look-around.
pub fn matching(pattern: &str, extra: u32, random: &mut Random) -> Option<String> {
    let hir = regex_syntax::parse(Some(pattern).filter(|it| it.len() <= LONGEST_PATTERN)?).ok()?;
    let mut writer = Writer { text: String::new(), steps: 0, extra, random };
    writer.write(&hir).map(|()| writer.text)
}

struct Writer<'a> {
    text: String,
    steps: usize,
    extra: u32,
    random: &'a mut Random,
}

impl Writer<'_> {
    fn write(&mut self, hir: &Hir) -> Option<()> {
        self.steps += 1;
        if self.steps + self.text.len() > MOST_STEPS {
            return None;
        }
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.text.push_str(str::from_utf8(&literal.0).ok()?),
            HirKind::Class(Class::Bytes(class)) => {
                self.text.push(class.ranges().first()?.start().into());
            }
            HirKind::Class(Class::Unicode(class)) => {
                let ranges = class.ranges();
                let ascii = ranges.iter().take_while(|range| range.start().is_ascii());
                let plain: Vec<char> = (ascii
                    .flat_map(|range| range.start()..=range.end().min('z')))
                .filter(char::is_ascii_alphanumeric)
                .collect();
                let first = ranges.first()?.start();
                self.text.push(if plain.is_empty() { first } else { *self.random.pick(&plain) });
            }
            HirKind::Repetition(repetition) => {
                let times = repetition
                    .min
                    .saturating_add(self.extra)
                    .min(repetition.max.unwrap_or(u32::MAX));
                (0..times).try_for_each(|_| self.write(&repetition.sub))?;
            }
            HirKind::Capture(capture) => self.write(&capture.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(options) => {
                let option = self.random.pick(options);
                self.write(option)?;
            }
        }
        Some(())
    }
}
