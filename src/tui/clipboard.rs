//! What the copy key and a click on the wiring put on the clipboard.

use super::draw;
use super::input::Next;
use super::keys::Action;
use super::ui::{Ui, View};
use crate::traffic::text::printable;

impl Ui {
    /// Copies what the user is looking at, and else the wiring.
    pub(super) fn copy(&mut self) -> Next {
        let finding = self.snapshot.findings.get(self.selected_finding());
        let (what, text) = match (self.selected_row(), self.view, finding) {
            (Some(row), ..) => (format!("attempt {}", row.id()), draw::attempt_text(self, row)),
            (_, View::Findings, Some(found)) => (
                "the finding".into(),
                format!("{}: {}\nFix: {}", found.rule, found.message, found.fix),
            ),
            (_, View::App, _) if !self.app_output.is_empty() => {
                let lines: Vec<String> =
                    self.app_output.iter().map(|line| draw::app_line(line)).collect();
                ("the app's output".into(), lines.join("\n"))
            }
            _ => return self.copy_wiring(0),
        };
        self.copied(&what, &text)
    }

    pub(super) fn copy_wiring(&mut self, way: usize) -> Next {
        let Some(text) = self.wiring.get(way).map(|way| way.lines.join("\n")) else {
            self.tell(Err("select an attempt to copy first".into()));
            return Next::Continue;
        };
        self.copied("the wiring", &text)
    }

    fn copied(&mut self, what: &str, text: &str) -> Next {
        let key = self.key(Action::Mouse);
        // No terminal says whether it obeyed.
        self.tell(Ok(format!("{what} went to the clipboard; if not, {key} lets you select it")));
        // It will be pasted into a terminal.
        Next::Copy(text.lines().map(printable).collect::<Vec<_>>().join("\n"))
    }
}
