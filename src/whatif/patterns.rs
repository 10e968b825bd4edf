//! A preset's patterns for names that came from traffic.

use crate::traffic::Patterns;
use crate::traffic::text::printable;

/// A pattern for just this name. Whatever a pattern or a terminal would act on matches loosely.
pub(super) fn pattern_for(name: &str) -> String {
    let loose = |c: char| matches!(c, '*' | '!' | ' ' | char::REPLACEMENT_CHARACTER);
    printable(name).replace(loose, "?")
}

/// Just this name, or anything if it is empty.
pub(super) fn exactly(name: &str) -> Patterns {
    Patterns::new((!name.is_empty()).then(|| pattern_for(name)))
}
