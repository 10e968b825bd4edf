//! What the user should know of besides attempts: other hosts, failed handshakes and problems.

use serde::Serialize;

use crate::traffic::{Event, Micros, TunnelFate};

const MOST_NOTICES: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoticeKind {
    /// Traffic to a host that is not watched.
    Unwatched(TunnelFate),
    Handshake,
    Problem,
}

/// One thing that happened, perhaps many times.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Notice {
    pub kind: NoticeKind,
    /// The host, or a problem's message.
    pub subject: String,
    pub detail: Option<String>,
    pub count: u64,
    pub last_at: Micros,
}

impl Notice {
    /// Whether something failed, as opposed to having merely passed unwatched.
    pub fn is_trouble(&self) -> bool {
        self.kind != NoticeKind::Unwatched(TunnelFate::Passed)
    }

    /// Whether a host passed unwatched that, going by its name, serves models.
    pub fn is_missed_provider(&self) -> bool {
        const WORDS: [&str; 5] = ["ai", "genai", "models", "aoai", "apim"];
        const PARTS: [&str; 11] = [
            "llm",
            "gpt",
            "openai",
            "anthropic",
            "claude",
            "gemini",
            "llama",
            "inference",
            "deepseek",
            "cohere",
            "together",
        ];
        let host = || self.subject.to_lowercase();
        let telling = |word: &str| {
            WORDS.contains(&word)
                || PARTS.iter().any(|part| word.starts_with(part) || word.ends_with(part))
        };
        !self.is_trouble() && host().split(['.', '-', ':']).any(telling)
    }
}

/// The latest last.
#[derive(Debug, Clone, Default)]
pub(super) struct Notices(Vec<Notice>);

impl Notices {
    pub fn apply(&mut self, event: &Event) {
        let (kind, subject, detail) = match event {
            Event::Tunnel { host, fate, detail, .. } => {
                (NoticeKind::Unwatched(*fate), host, detail.as_ref())
            }
            Event::Handshake { host, detail, .. } => (NoticeKind::Handshake, host, Some(detail)),
            Event::Problem { message, .. } => (NoticeKind::Problem, message, None),
            _ => return,
        };
        let notices = &mut self.0;
        let earlier = notices.iter().position(|seen| seen.kind == kind && seen.subject == *subject);
        let count = earlier.map_or(0, |index| notices.remove(index).count) + 1;
        if notices.len() == MOST_NOTICES {
            // A browser's worth of hosts must not push out a failure.
            let passed = notices.iter().position(|seen| !seen.is_trouble());
            let unwatched =
                || notices.iter().position(|seen| matches!(seen.kind, NoticeKind::Unwatched(_)));
            notices.remove(passed.or_else(unwatched).unwrap_or(0));
        }
        let (subject, detail) = (subject.clone(), detail.cloned());
        notices.push(Notice { kind, subject, detail, count, last_at: event.at() });
    }

    pub fn all(&self) -> Vec<Notice> {
        self.0.clone()
    }
}
