//! What is wrong with the set-up rather than with the app, and whether money is being spent.

use super::ui::Ui;
use crate::ledger::{Notice, NoticeKind};
use crate::traffic::text::counted;
use crate::traffic::{Micros, TunnelFate, Upstream};

/// How long a failure stays up after it last happened, once a later request has got through.
const LINGERS: Micros = Micros::secs(15);
/// How long a hidden failure stays hidden though it goes on.
const SNOOZE: Micros = Micros::MINUTE;

pub struct Banner {
    pub title: &'static str,
    pub text: String,
    /// Otherwise only a warning.
    pub failure: bool,
    /// Otherwise it stays for as long as its cause does.
    pub hideable: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Billing {
    Free,
    /// Requests go to a server that we know nothing of.
    Possible,
    Real,
}

impl Ui {
    pub fn billing(&self) -> Billing {
        let info = &self.snapshot.info;
        let leaking = || self.snapshot.notices.iter().any(Notice::is_missed_provider);
        match info.upstream {
            _ if self.playback.is_some() || info.is_offline() && !leaking() => Billing::Free,
            Upstream::Provider => Billing::Real,
            _ => Billing::Possible,
        }
    }

    /// The gravest first.
    pub fn banners(&self) -> Vec<Banner> {
        let recording = self.recording.as_ref().and_then(|recording| {
            let (why, lost) = (recording.trouble.as_ref()?, counted(recording.lost, "event"));
            let path = recording.path.display();
            Some(("RECORDING FAILS", format!("{why}. {lost} lost from {path}; traffic goes on")))
        });
        let damage =
            self.playback.as_ref().and_then(|at| Some(("DAMAGED FILE", at.trouble.clone()?)));
        let silent = self
            .app
            .as_ref()
            .filter(|app| app.exit.is_some() && self.snapshot.totals.attempts == 0);
        let silent = silent.map(|app| {
            (
                "NO TRAFFIC",
                format!("{} ended, and none of its requests came through here", app.program),
            )
        });
        let lasting = [recording, damage, silent].into_iter().flatten();
        let lasting =
            lasting.map(|(title, text)| Banner { title, text, failure: true, hideable: false });

        let passing = gravest_first(self.current_notices().collect()).map(|notice| Banner {
            title: match notice.kind {
                NoticeKind::Unwatched(TunnelFate::Passed) => "NOT WATCHED",
                NoticeKind::Unwatched(TunnelFate::Blocked) => "BLOCKED",
                NoticeKind::Unwatched(TunnelFate::Failed) => "UNREACHABLE",
                NoticeKind::Handshake => "TLS FAILED",
                NoticeKind::Problem => "PROBLEM",
            },
            text: notice_words(notice),
            failure: notice.is_trouble(),
            hideable: true,
        });
        lasting.chain(passing).collect()
    }

    fn current_notices(&self) -> impl Iterator<Item = &Notice> {
        let snapshot = &self.snapshot;
        let mut outcomes =
            snapshot.rows.iter().rev().filter_map(|row| row.attempt.outcome.as_ref());
        let last_success = outcomes.find(|outcome| outcome.succeeded()).map(|outcome| outcome.at);
        // The recording's trouble has a banner of its own.
        let recording = self.recording.as_ref().and_then(|recording| recording.trouble.as_ref());
        snapshot.notices.iter().filter(move |notice| {
            let mut hidden = self
                .hidden
                .iter()
                .filter(|it| (it.kind, &it.subject) == (notice.kind, &notice.subject));
            if !notice.is_trouble() {
                return notice.is_missed_provider() && hidden.next().is_none();
            }
            let mended =
                snapshot.now - notice.last_at > LINGERS && last_success > Some(notice.last_at);
            let told = recording.is_some_and(|trouble| notice.subject.contains(trouble));
            !mended && !told && !hidden.any(|then| notice.last_at < then.last_at + SNOOZE)
        })
    }

    /// Returns whether there were any to hide. Findings goes on listing them.
    pub fn hide_banners(&mut self) -> bool {
        let shown: Vec<Notice> = self.current_notices().cloned().collect();
        let listed =
            |old: &Notice, all: &[Notice]| all.iter().any(|one| one.subject == old.subject);
        self.hidden.retain(|old| listed(old, &self.snapshot.notices) && !listed(old, &shown));
        self.hidden.extend_from_slice(&shown);
        !shown.is_empty()
    }
}

/// Failures first, and among them the latest.
pub fn gravest_first(notices: Vec<&Notice>) -> impl Iterator<Item = &Notice> {
    let (failures, others): (Vec<_>, Vec<_>) =
        notices.into_iter().rev().partition(|notice| notice.is_trouble());
    failures.into_iter().chain(others)
}

pub fn notice_words(notice: &Notice) -> String {
    let Notice { subject, kind, detail, .. } = notice;
    match (kind, detail) {
        (NoticeKind::Problem, _) => subject.clone(),
        _ if notice.is_missed_provider() => {
            format!("{subject} looks like an LLM host but is not metered. Add `--watch {subject}`")
        }
        (NoticeKind::Unwatched(TunnelFate::Passed), _) => {
            format!("{subject} passed unwatched; if it serves models, add `--watch`")
        }
        (_, Some(detail)) if detail.contains(subject) => detail.clone(),
        (_, Some(detail)) => format!("{subject}: {detail}"),
        (NoticeKind::Unwatched(fate), None) => format!("{subject}: {fate}"),
        (NoticeKind::Handshake, None) => format!("{subject}: the handshake failed"),
    }
}
