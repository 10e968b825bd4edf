//! Sentences that read like an assistant's and say nothing. All ASCII, so they cut anywhere.

use super::Random;
use crate::api::BYTES_PER_TOKEN;

const OPENINGS: &[&str] = &[
    "In short,",
    "To begin with,",
    "In practice,",
    "For most teams,",
    "As a rule,",
    "Over time,",
    "Even so,",
    "On balance,",
    "From there,",
    "With that in place,",
];
const SUBJECTS: &[&str] = &[
    "a small first step",
    "the simplest design",
    "a clear plan",
    "careful measurement",
    "an early review",
    "a worked example",
    "steady feedback",
    "a short checklist",
    "the second option",
    "a written summary",
];
const CLAIMS: &[&str] = &[
    "keeps the work easy to follow",
    "shows where the time goes",
    "makes the trade-offs plain",
    "leaves room to change course",
    "brings the open questions forward",
    "saves a good deal of rework",
    "gives everyone the same picture",
    "turns a guess into a number",
    "covers the common cases",
];
const ENDINGS: &[&str] = &[
    ".",
    ".",
    ".",
    " at little cost.",
    " before it matters.",
    " as the project grows.",
    " without much ceremony.",
];
pub const WORDS: &[&str] = &[
    "amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "harbor", "island", "juniper",
    "lagoon", "meadow", "nectar", "orchard", "prairie", "quartz", "river", "summit", "tundra",
    "willow",
];

/// Whole sentences, `bytes` long or up to a sentence longer.
fn at_least(random: &mut Random, bytes: usize) -> String {
    let mut text = String::with_capacity(bytes + 100);
    while text.len() < bytes {
        if !text.is_empty() {
            text.push_str(if random.below(5) == 0 { "\n\n" } else { " " });
        }
        text.extend([*random.pick(OPENINGS), " ", *random.pick(SUBJECTS), " "]);
        text.extend([*random.pick(CLAIMS), *random.pick(ENDINGS)]);
    }
    text
}

/// From 60 to 240 tokens.
pub fn reply(random: &mut Random) -> String {
    let tokens = 60 + random.below(155);
    at_least(random, tokens * BYTES_PER_TOKEN)
}

pub fn of_length(random: &mut Random, bytes: usize) -> String {
    let mut text = at_least(random, bytes);
    text.replace_range(bytes.saturating_sub(1).., ".");
    text
}
