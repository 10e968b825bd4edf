//! All that is known of one attempt, the reason for any refusal first.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use unicode_width::UnicodeWidthStr;

use super::attempt_table::{ending_words, progress, remarks, status};
use super::paint::{
    self, Line, centred_panel, fitted, join, line_of, plain, with_code, wrap_behind,
};
use super::panel::Panel;
use super::time::clock;
use super::why;
use crate::ledger::Row;
use crate::traffic::text::{clip, grouped};
use crate::traffic::{Arrival, AttemptId, Level, Micros, Outcome};
use crate::tui::Theme;
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::scroll::Scroll;
use crate::tui::ui::Ui;

const LONGEST_BODY: usize = 4_000;
/// How many of a call's other attempts are listed on each side of this one.
const NEIGHBOURS: usize = 5;
const NAMES: usize = 12;
const COPIED_WIDTH: usize = 120;

struct Detail<'a> {
    ui: &'a Ui,
    theme: &'a Theme,
    width: usize,
    lines: Vec<Line>,
    /// The lines that stand for other attempts.
    links: Vec<(usize, AttemptId)>,
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui, scroll: &Scroll) {
    let Some(row) = ui.selected_row() else { return };
    let detail = Detail::of(ui, row, Panel::width_within(area));
    let area = centred_panel(area, detail.lines.len());
    let panel = Panel::new(&ui.theme, format!("Attempt {}", row.id())).raised(buffer, area, ui);
    panel.top_right(ui.theme.muted.paint(clock(ui, row.attempt.arrival.at))).scrolled(
        buffer,
        area,
        detail.lines,
        scroll,
    );
    for (line, id) in detail.links {
        let row = line
            .checked_sub(scroll.top.get())
            .map(|row| line_of(area.inner(Margin::new(1, 1)), row));
        ui.clickable(row.unwrap_or_default(), Click::Attempt(id));
    }
}

/// Beside the list: the selected attempt, else the latest that failed, else the latest to end.
pub fn preview(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let rows = ui.rows();
    let latest = |wanted: fn(&Outcome) -> bool| {
        rows.iter().rfind(|row| row.attempt.outcome.as_deref().is_some_and(wanted)).copied()
    };
    let chosen = (ui.selected_row().map(|row| ("Selected", row)))
        .or_else(|| Some(("Latest failure", latest(|outcome| !outcome.succeeded())?)))
        .or_else(|| Some(("Latest reply", latest(|_| true)?)));
    let Some((title, row)) = chosen else {
        let inside = Panel::new(&ui.theme, "Detail").draw(buffer, area);
        return paint::placeholder(buffer, inside, "No attempt has ended yet.", &ui.theme);
    };
    ui.clickable(area, Click::Attempt(row.id()));
    let lines = Detail::of(ui, row, Panel::width_within(area)).lines;
    let panel = Panel::new(&ui.theme, title)
        .top_right(ui.theme.muted.paint(format!("attempt {}", row.id())));
    let inside = panel.draw(buffer, area);
    paint::lines(buffer, inside, paint::clipped(lines, inside.height.into()));
}

/// For the clipboard.
pub fn text(ui: &Ui, row: &Row) -> String {
    let lines = Detail::of(ui, row, COPIED_WIDTH).lines;
    lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

fn recorded_body(outcome: &Outcome) -> Option<String> {
    Some(outcome.body.as_ref()?.chunks.iter().map(|chunk| &*chunk.text).collect())
}

impl<'a> Detail<'a> {
    fn of(ui: &'a Ui, row: &Row, width: usize) -> Self {
        let (theme, arrival, outcome) =
            (&ui.theme, &row.attempt.arrival, row.attempt.outcome.as_deref());
        let mut detail = Self { ui, theme, width, lines: Vec::new(), links: Vec::new() };
        let request = format!("{}{}", arrival.target.host, arrival.path);
        let lead = join![fitted(status(row, theme), NAMES), plain(clip(&arrival.method, 10)), " "];
        detail.lines.extend(wrap_behind(lead, &request, Ink::PLAIN, width));
        match outcome {
            Some(outcome) => detail.failure(arrival, outcome),
            None => {
                detail
                    .lines
                    .push(join![detail.name("so far"), progress(row, ui.snapshot.now, theme)]);
            }
        }
        detail.inked(
            "mistake",
            row.link.as_ref().and_then(|link| link.note.as_ref()),
            theme.error.bold(),
        );
        detail.call(row);
        if let Some(outcome) = outcome {
            detail.headers(outcome);
            detail.error_body(outcome);
            detail.reply(arrival, outcome);
        }
        detail.request(arrival);
        let settled = outcome.map(|outcome| &outcome.levels).filter(|levels| !levels.is_empty());
        detail.levels(settled.unwrap_or(&arrival.levels));
        detail.body("Request body", arrival.body.clone());
        let succeeded = outcome.filter(|outcome| outcome.status < Some(400));
        detail.body("Reply body", succeeded.and_then(recorded_body));
        detail
    }

    fn heading(&mut self, title: &str) {
        self.lines.extend([Line::default(), self.theme.accent.bold().paint(title).into()]);
    }

    fn name(&self, name: &str) -> Line {
        fitted(self.theme.muted.paint(name), NAMES.max(name.width() + 1))
    }

    fn field(&mut self, name: &str, value: Option<impl ToString>) {
        self.inked(name, value, Ink::PLAIN);
    }

    /// Leaves out a field that holds nothing.
    fn inked(&mut self, name: &str, value: Option<impl ToString>, ink: Ink) {
        if let Some(value) = value.map(|value| value.to_string()).filter(|text| !text.is_empty()) {
            self.lines.extend(wrap_behind(
                self.name(name),
                clip(&value, LONGEST_BODY),
                ink,
                self.width,
            ));
        }
    }

    fn prose(&mut self, name: &str, text: &str) {
        self.lines.extend(with_code(
            wrap_behind(self.name(name), text, Ink::PLAIN, self.width),
            self.theme,
        ));
    }

    fn failure(&mut self, arrival: &Arrival, outcome: &Outcome) {
        if let Some(refusal) = &outcome.refusal {
            let ink = self.theme.of_advice(refusal.advice).bold();
            self.inked(
                "cause",
                Some(format!("{}: {}", refusal.cause, refusal.cause.meaning())),
                ink,
            );
            self.prose("why", &why::refused(&self.ui.snapshot, arrival, outcome, refusal));
            self.prose("what to do", &why::what_to_do(refusal));
            if !refusal.evidence.is_empty() {
                self.prose("evidence", &refusal.evidence.join("; "));
            }
        } else {
            self.inked(
                "fault",
                arrival.fault.map(|fault| format!("{fault}: {}", fault.meaning())),
                self.theme.injected,
            );
        }
        self.inked("error", outcome.error.as_ref(), self.theme.error);
        self.inked("ending", ending_words(outcome.ending), self.theme.error);
    }

    fn call(&mut self, row: &Row) {
        let Some(link) = &row.link else { return };
        let (theme, rows) = (self.theme, &self.ui.snapshot.rows);
        let of_call =
            |other: &&Row| other.link.as_ref().is_some_and(|theirs| theirs.call == link.call);
        let tries: Vec<&Row> = rows[rows.partition_point(|row| row.id() < link.call)..]
            .iter()
            .filter(of_call)
            .collect();
        let Some(index) =
            tries.iter().position(|other| other.id() == row.id()).filter(|_| tries.len() > 1)
        else {
            return self.field("try", Some(link.number).filter(|number| *number > 1));
        };
        let inferred = if link.inferred { ", linked by their equal requests" } else { "" };
        self.heading(&format!("The {} attempts of this call{inferred}", tries.len()));
        for other in
            &tries[index.saturating_sub(NEIGHBOURS)..tries.len().min(index + NEIGHBOURS + 1)]
        {
            let number = other.link.as_ref().map_or(1, |link| link.number);
            let name = if other.id() == row.id() {
                theme.accent.bold().paint(format!("▸try {number}"))
            } else {
                plain(format!(" try {number}"))
            };
            let after = other.attempt.arrival.at - tries[0].attempt.arrival.at;
            let after = theme.muted.paint(if after > Micros::ZERO {
                format!("+{after}")
            } else {
                String::new()
            });
            self.links.push((self.lines.len(), other.id()));
            self.lines.push(join![
                fitted(name, 8),
                fitted(after, 8),
                fitted(status(other, theme), 7),
                remarks(other, self.width < 70, theme)
            ]);
        }
    }

    /// As they came, with the upstream's beside ours where ours replaced them.
    fn headers(&mut self, outcome: &Outcome) {
        let (theme, sent, upstream) = (self.theme, &outcome.headers, &outcome.upstream_headers);
        let only_upstream = upstream.iter().filter(|(name, _)| sent.get(name).is_none());
        let pairs = sent
            .iter()
            .map(|(name, value)| (name, Some(value)))
            .chain(only_upstream.map(|(name, _)| (name, None)));
        let pairs: Vec<(&str, Option<&str>)> = pairs.collect();
        let Some(longest) = pairs.iter().map(|(name, _)| name.width()).max() else { return };
        let names = (longest + 2).max(NAMES).min(self.width * 2 / 3);
        self.heading("Headers");
        if upstream.is_empty() {
            for (name, value) in sent.iter() {
                self.lines.extend(wrap_behind(
                    join![fitted(theme.muted.paint(name), names - 1), " "],
                    value,
                    Ink::PLAIN,
                    self.width,
                ));
            }
            return;
        }
        let values =
            pairs.iter().map(|(_, value)| value.unwrap_or_default().width()).fold(11, usize::max);
        let values = values.min(self.width.saturating_sub(names + 2) / 2);
        let row = |name: Line, ours: Line, theirs: Line| {
            join![fitted(name, names - 1), " ", fitted(ours, values), "  ", theirs]
        };
        let title = |words| Line::from(theme.accent.paint(words));
        let heading = self.lines.pop().unwrap_or_default();
        self.lines.push(row(heading, title("the app got"), title("upstream sent")));
        let value = |value: Option<&str>| Line::from(value.map_or(theme.muted.paint("—"), plain));
        for (name, ours) in pairs {
            self.lines.push(row(
                theme.muted.paint(name).into(),
                value(ours),
                value(upstream.get(name)),
            ));
        }
    }

    fn error_body(&mut self, outcome: &Outcome) {
        let body = recorded_body(outcome).filter(|_| outcome.status >= Some(400));
        let body = body.or_else(|| outcome.error_body.clone());
        if let Some(body) = body.filter(|body| !body.trim().is_empty()) {
            let json = serde_json::from_str::<serde_json::Value>(&body);
            return self.body("Error body", Some(json.map_or(body, |json| format!("{json:#}"))));
        }
        // A recording keeps no more than these, unless it was told to.
        if let Some(refusal) =
            outcome.refusal.as_ref().filter(|refusal| !refusal.message.is_empty())
        {
            self.heading("From the error body");
            self.field("code", refusal.code.as_ref());
            self.field("message", Some(&refusal.message));
        }
    }

    fn reply(&mut self, arrival: &Arrival, outcome: &Outcome) {
        self.heading("Reply");
        self.field("origin", Some(outcome.origin));
        let moments = [
            ("head", outcome.head_at),
            ("first byte", outcome.first_byte_at),
            ("end", Some(outcome.at)),
        ];
        let timing =
            |(name, at): &(&str, Option<Micros>)| Some(format!("{name} {}", (*at)? - arrival.at));
        self.field(
            "timing",
            Some(moments.iter().filter_map(timing).collect::<Vec<_>>().join(", ")),
        );
        let usage = outcome.usage.map(|usage| {
            let mark = if usage.estimated { "~" } else { "" };
            let [input, cached, output] = [usage.input, usage.cached, usage.output].map(grouped);
            format!("{mark}{input} in ({cached} cached), {mark}{output} out")
        });
        self.field("usage", usage);
        self.field("finish", outcome.finish);
        self.field("request id", outcome.request_id.as_ref());
    }

    fn request(&mut self, arrival: &Arrival) {
        self.heading("Request");
        self.field("sent", Some(format!("{:.3}", arrival.utc)));
        self.field("scope", Some(&arrival.scope));
        self.field("model", arrival.target.model.as_ref());
        self.field("deployment", arrival.target.deployment.as_ref());
        let streamed = if arrival.stream { ", streamed" } else { "" };
        self.field("API", Some(format!("{}{streamed}", arrival.api)));
        let retry = arrival
            .retry_count
            .filter(|count| *count > 0)
            .map(|count| format!(", its own retry {count}"));
        self.field(
            "client",
            arrival.sdk.as_ref().map(|sdk| format!("{sdk}{}", retry.unwrap_or_default())),
        );
        let cap = arrival.output_cap.map_or("none".to_owned(), grouped);
        let [input, reserved] = [arrival.input_estimate, arrival.reserved].map(grouped);
        self.field("tokens", Some(format!("~{input} in, output cap {cap}, reserved {reserved}")));
    }

    fn levels(&mut self, levels: &[Level]) {
        if !levels.is_empty() {
            self.heading("Our limiters afterwards");
        }
        for level in levels {
            let [spent, limit] =
                [level.spent, level.limit].map(|amount| level.dimension.show(amount));
            self.field(level.dimension.label(), Some(format!("{spent} of {limit} ({})", level.id)));
        }
    }

    fn body(&mut self, title: &str, body: Option<String>) {
        let Some(body) = body else { return };
        self.heading(title);
        for line in clip(&body, LONGEST_BODY).lines() {
            let text = line.trim_start_matches(' ');
            let indent = paint::blank((line.len() - text.len()).min(self.width / 2));
            self.lines.extend(wrap_behind(indent, text, Ink::PLAIN, self.width));
        }
        if body.len() > LONGEST_BODY {
            self.lines.push(self.theme.muted.paint("… and more").into());
        }
    }
}
