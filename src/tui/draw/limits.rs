//! Everything in force: each limit with its limiters, quota pools, faults and the timeline.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};

use super::alerts::remaining;
use super::gauge_table::{GaugeTable, legend};
use super::paint::{Line, blank, highlighted, join, line_of, plain, spread, wrap_behind};
use super::panel::Panel;
use super::time::whole_seconds;
use super::{chart, outlook};
use crate::ledger::{Gauge, Scope};
use crate::traffic::text::compact;
use crate::traffic::{ActiveFault, Command, Dimension, Limit, LimitKind, Pool, Selector, Step};
use crate::tui::gauges::{GaugeName, covered_by};
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::ui::{Ui, View};

/// The least width and height of a screen with a chart and panels below the list.
const ROOM_FOR_PANELS: (u16, u16) = (100, 34);

/// A page's lines, and which of them belong to which gauge.
type Listing = (Vec<Line>, Vec<(usize, GaugeName)>);

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, scroll) = (&ui.theme, ui.scroll(View::Limits));
    let area = outlook::draw(buffer, area, ui);
    let roomy = area.width >= ROOM_FOR_PANELS.0 && buffer.area.height >= ROOM_FOR_PANELS.1;
    // A scope's heading and the line after it, and each gauge with its remarks once there is traffic.
    let lines_of =
        |scope: &Scope| 2 + scope.gauges.len() * (1 + usize::from(scope.target.is_some()));
    let needed: usize = ui.scopes().iter().map(lines_of).sum();
    let lower = area.height.saturating_sub(needed.min(1_000) as u16 + 1).max(area.height * 2 / 5);
    let [above, below] =
        area.layout(&Layout::vertical([Fill(1), Length(if roomy { lower } else { 0 })]));
    let (mut page, gauges) = listing(ui, above, roomy);
    if !roomy {
        page.push(Line::default());
        page.extend(in_force(ui, Panel::width_within(area)));
    }
    let top = scroll.top.get();
    let listed = Panel::new(theme, "Limits").page(buffer, above, page, top);
    for (line, name) in gauges {
        let row = line
            .checked_sub(top.min(listed))
            .map(|row| line_of(above.inner(Margin::new(1, 1)), row));
        ui.clickable(row.unwrap_or_default(), Click::Gauge(name));
    }
    // The panels scroll once the list has come to its end.
    let beyond = if roomy { panels(buffer, below, ui, top.saturating_sub(listed)) } else { 0 };
    scroll.top.set(top.min(listed + beyond));
    scroll.height.set(above.height.saturating_sub(2).into());
}

/// Returns how far they can scroll.
fn panels(buffer: &mut Buffer, area: Rect, ui: &Ui, top: usize) -> usize {
    let [left, right] =
        area.layout(&Layout::horizontal([Fill(1), Length((area.width / 2).min(76))]));
    chart::draw(buffer, left, ui);
    Panel::new(&ui.theme, "In force").page(
        buffer,
        right,
        in_force(ui, Panel::width_within(right)),
        top,
    )
}

fn listing(ui: &Ui, area: Rect, roomy: bool) -> Listing {
    let (theme, width) = (&ui.theme, Panel::width_within(area));
    let table = GaugeTable::new(ui, ui.scopes(), false, width);
    let (mut lines, mut gauges, (_, selected)) = (Vec::new(), Vec::new(), ui.selected_gauge());
    for scope in ui.scopes() {
        lines.extend((!lines.is_empty()).then(Line::default));
        let mut ids: Vec<&str> =
            scope.gauges.iter().filter_map(|gauge| gauge.id.as_deref()).collect();
        ids.sort_unstable();
        ids.dedup();
        let from =
            if ids.is_empty() { String::new() } else { format!("set by limit {}", ids.join(", ")) };
        let unused = if scope.target.is_none() { "  no traffic yet" } else { "" };
        let heading = join![Ink::PLAIN.bold().paint(&scope.name), theme.muted.paint(unused)];
        lines.push(spread(heading, theme.muted.paint(from).into(), width));
        for gauge in &scope.gauges {
            gauges.push((lines.len(), GaugeName::of(scope, gauge)));
            let row = table.row(Line::default(), scope, gauge);
            if std::ptr::eq(gauge, selected) {
                if ui.gauge_moved.take() {
                    let rows = lines.len() - 1..lines.len() + 2;
                    ui.scroll(View::Limits).in_sight(
                        Some(rows),
                        usize::MAX,
                        area.height.saturating_sub(2),
                    );
                }
                lines.push(if ui.dialog.is_some() { row } else { highlighted(row, theme) });
            } else {
                lines.push(row);
            }
            // A line of its own whether or not there is anything to say, so that the rows stand still.
            if scope.target.is_some() && (roomy || std::ptr::eq(gauge, selected)) {
                let remarks = Some(legend(gauge, theme)).filter(|remarks| remarks.width() > 0);
                lines.push(table.under_bar(
                    remarks.unwrap_or_else(|| theme.muted.paint(meaning(gauge.dimension)).into()),
                ));
            }
        }
    }
    (lines, gauges)
}

fn in_force(ui: &Ui, width: usize) -> Vec<Line> {
    let (theme, state) = (&ui.theme, &ui.snapshot.state);
    let (scope, gauge) = ui.selected_gauge();
    let matched = |id: &str, selector: &Selector| {
        wrap_behind(
            Ink::PLAIN.bold().paint(format!("{id}  ")),
            &selector.to_string(),
            Ink::PLAIN,
            width,
        )
    };
    let sections: [(&str, Vec<Line>); 6] = [
        ("Selected limit", about(ui, scope, gauge, width)),
        ("Quota pools", state.pools.iter().flat_map(|one| pool(ui, one, width)).collect()),
        ("Faults", ui.faults.iter().flat_map(|active| fault(ui, active, width)).collect()),
        (
            "Holds, which enforce the waits we ask for",
            state.holds.iter().flat_map(|hold| matched(&hold.id, &hold.selector)).collect(),
        ),
        (
            "Mocks, which answer for the upstream",
            state.mocks.iter().flat_map(|mock| matched(&mock.id, &mock.selector)).collect(),
        ),
        ("Timeline", state.timeline.iter().flat_map(|one| step(ui, one, width)).collect()),
    ];
    let headed = |(title, lines): (&str, Vec<Line>)| {
        [vec![theme.accent.bold().paint(title).into()], lines].concat()
    };
    let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty()).map(headed);
    sections.collect::<Vec<Vec<Line>>>().join(&Line::default())
}

/// What the selected gauge counts, and the setting behind it.
fn about(ui: &Ui, scope: &Scope, gauge: &Gauge, width: usize) -> Vec<Line> {
    let theme = &ui.theme;
    let label = Ink::PLAIN.bold().paint(format!("{}  ", gauge.dimension.label()));
    let mut lines = wrap_behind(label, meaning(gauge.dimension), Ink::PLAIN, width);
    let Some(limit) = ui.limit_of(gauge) else {
        lines.extend(wrap_behind(
            "",
            "throttlelab sets no such limit here. Type one, and it applies to every model.",
            theme.muted,
            width,
        ));
        return lines;
    };
    let fields = [
        ("limit", Some(format!("{}: {}", limit.id, limit.amounts()))),
        ("covers", Some(traits(limit))),
        (
            "budget",
            gauge.budget.as_ref().filter(|budget| **budget != scope.name).map(ToString::to_string),
        ),
    ];
    for (name, value) in fields {
        let name = || theme.muted.paint(format!("{name:<7}"));
        lines.extend(
            value.into_iter().flat_map(|value| wrap_behind(name(), &value, Ink::PLAIN, width)),
        );
    }
    lines
}

fn meaning(dimension: Dimension) -> &'static str {
    match dimension {
        Dimension::Rpm => "requests a minute",
        Dimension::Tpm => "tokens a minute",
        Dimension::Itpm => "input tokens a minute",
        Dimension::Otpm => "output tokens a minute",
        Dimension::Rpd => "requests a day",
        Dimension::Tpd => "tokens a day",
        Dimension::Concurrency => "requests at one time",
        Dimension::Ramp => "the input tokens that growth so far allows; you set the floor",
        Dimension::Provisioned => {
            "provisioned capacity, in input tokens a minute; you set the units"
        }
        Dimension::GatewayTpm => "tokens a minute through the gateway",
        Dimension::Quota => "the gateway's tokens for a period",
        Dimension::Spend => "cost so far, against a cap",
        Dimension::Requests => "requests in each window",
        Dimension::InputTokens => "input tokens in each window",
        Dimension::OutputTokens => "output tokens in each window",
    }
}

fn traits(limit: &Limit) -> String {
    let traits = [
        Some(covered_by(limit)),
        (limit.kind != LimitKind::Standard).then(|| limit.kind.to_string()),
        limit.per.map(|owner| format!("for each {owner}")),
        limit.shared.then(|| "one shared budget".to_owned()),
        limit.window.map(|window| match limit.kind {
            LimitKind::Window => format!("starts afresh every {}", window.0),
            _ => format!("RPM checked every {}", window.0),
        }),
        limit.cost.map(|cost| format!("each request costs {}", cost.0)),
        limit.charge.map(|charge| format!("charge: {charge}")),
        limit.quota_period.map(|period| format!("{period} quota")),
    ];
    traits.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn pool(ui: &Ui, pool: &Pool, width: usize) -> Vec<Line> {
    let theme = &ui.theme;
    let members = (ui.snapshot.state.limits.iter())
        .filter(|limit| limit.pool.as_ref() == Some(&pool.id))
        .map(|limit| (&*limit.id, limit.tpm.map_or(0, |tpm| tpm.0)));
    let mut shares: Vec<(&str, u64)> = members.collect();
    let allocated: u64 = shares.iter().map(|(_, tpm)| tpm).sum();
    let words = format!("{} of {} TPM allocated", compact(allocated), compact(pool.tpm.0));
    let mut lines = vec![join![Ink::PLAIN.bold().paint(&pool.id), "  ", plain(words)]];
    shares.push(("unallocated", pool.tpm.0.saturating_sub(allocated)));
    let cells = (width / 3) as u64;
    for (index, (name, tpm)) in shares.iter().enumerate() {
        let filled = (tpm * cells).div_ceil(pool.tpm.0).min(cells) as usize;
        let ink = if index + 1 < shares.len() { theme.used } else { theme.muted };
        let track = theme.border.paint("·".repeat(cells as usize - filled));
        let bar =
            join![ink.paint("■".repeat(filled)), track, plain(format!(" {:>5}", compact(*tpm)))];
        lines.push(spread(join![blank(2), plain(name)], bar, width));
    }
    lines
}

fn fault(ui: &Ui, active: &ActiveFault, width: usize) -> Vec<Line> {
    let (theme, fault) = (&ui.theme, &active.fault);
    let names: Vec<&str> = fault.name.iter().map(|kind| kind.name()).collect();
    let mut about = vec![match &*fault.name {
        [kind] => kind.meaning().to_owned(),
        _ => names.join(", "),
    }];
    about.extend((!fault.selector.is_empty()).then(|| format!("only {}", fault.selector)));
    about.extend(fault.retry_after.map(|hint| format!("wait hint {hint}")));
    let title = theme.injected.bold().paint(format!("{}  ", fault.title()));
    let mut lines = wrap_behind(title, &remaining(active, ui.now), Ink::PLAIN, width);
    lines.extend(wrap_behind("  ", &about.join("; "), theme.muted, width));
    lines
}

fn step(ui: &Ui, step: &Step, width: usize) -> Vec<Line> {
    let when = match ui.snapshot.state.timeline_start {
        Some(start) => format!("in {}", whole_seconds(start + step.time.0 - ui.snapshot.now)),
        None => format!("at {}", step.time.0),
    };
    let commands = step.commands(&|limit| vec![Command::PutLimit(limit.clone().into())]);
    let words: Vec<String> = commands.iter().map(Command::to_string).collect();
    wrap_behind(ui.theme.warning.paint(format!("{when:<9} ")), &words.join("; "), Ink::PLAIN, width)
}
