//! Some errors quote the request. The quotation is taken out before the error is kept.

use rustc_hash::FxHashSet;

use super::json::{Reader, Text, without_bom};

const MARK: &str = "[prompt]";
/// A shared stretch this long is no coincidence.
const STRETCH: usize = 20;
/// Any such stretch holds a whole piece of this size, wherever the text is cut into them.
const PIECE: usize = 8;
/// A text shorter than a stretch counts only if it is quoted whole, and is at least this long.
const SHORTEST_WHOLE: usize = 6;
const DEEPEST: u8 = 32;
/// Settings that an error may rightly name.
const NOT_PROMPT: [&[u8]; 4] = [b"model", b"role", b"type", b"service_tier"];

pub fn without_prompt(message: &str, request_body: &[u8]) -> String {
    let bytes = message.as_bytes();
    let pieces: FxHashSet<u64> = bytes.array_windows().map(|it| u64::from_le_bytes(*it)).collect();
    let mut hidden = vec![false; bytes.len()];
    let (stretches, mut unshared) = (|| bytes.windows(STRETCH), None::<FxHashSet<_>>);
    let mut note_quotations = |text: &str| {
        let is_shared = |piece: &[u8; PIECE]| pieces.contains(&u64::from_le_bytes(*piece));
        if (SHORTEST_WHOLE..STRETCH).contains(&text.len()) {
            message.match_indices(text).for_each(|(at, _)| hidden[at..at + text.len()].fill(true));
        } else if text.as_bytes().as_chunks().0.iter().any(is_shared) {
            let unshared = unshared.get_or_insert_with(|| stretches().collect());
            text.as_bytes().windows(STRETCH).for_each(|stretch| _ = unshared.remove(stretch));
        }
    };
    each_text(&mut Reader::new(without_bom(request_body)), 0, &mut note_quotations);
    for (at, stretch) in stretches().enumerate() {
        if unshared.as_ref().is_some_and(|unshared| !unshared.contains(stretch)) {
            hidden[at..at + STRETCH].fill(true);
        }
    }

    let mut shown = String::with_capacity(message.len());
    for (at, c) in message.char_indices() {
        if !hidden[at] {
            shown.push(c);
        } else if !shown.ends_with(MARK) {
            shown.push_str(MARK);
        }
    }
    shown
}

fn each_text(reader: &mut Reader, depth: u8, visit: &mut dyn FnMut(&str)) {
    match reader.peek() {
        b'[' if depth < DEEPEST => reader.array(|item| each_text(item, depth + 1, visit)),
        b'{' if depth < DEEPEST => reader.object(|value, key| {
            if !NOT_PROMPT.contains(&key) {
                each_text(value, depth + 1, visit);
            }
        }),
        _ => reader.text().and_then(Text::decode).iter().for_each(|text| visit(text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_goes_and_the_providers_own_words_stay() {
        let body = br#"{"model":"gpt-4.1-mini-2025-04-14","messages":[
            {"role":"assistant","content":"Summarise the caf\u00e9 merger memo for the board"},
            {"content":"hush hush"}]}"#;
        let message =
            "gpt-4.1-mini-2025-04-14 is busy; dropped 'the café merger memo for' (hush hush)";
        assert_eq!(
            without_prompt(message, body),
            "gpt-4.1-mini-2025-04-14 is busy; dropped '[prompt]' ([prompt])"
        );
        assert_eq!(without_prompt(message, b""), message);
    }
}
