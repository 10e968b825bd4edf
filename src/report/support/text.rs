//! The evidence as plain text for a ticket. No line is wrapped, so ids and errors can be searched.

use jiff::Timestamp;

use super::{Group, Quote, Support, Traffic};
use crate::traffic::Origin;
use crate::traffic::text::{counted, grouped, printable};

impl Support {
    pub fn text(&self) -> String {
        let mut lines = Lines(String::new());
        lines.line(0, "Refused requests, as seen by a proxy beside the client (throttlelab)");
        lines.line(0, "Times are UTC, when each request was sent. Keys and bodies are left out.");
        if let Some(server) = &self.server {
            lines.line(
                0,
                &format!("All requests were sent to {server}, whichever host they named."),
            );
        }
        if self.targets.is_empty() {
            let why = match self.answered {
                0 => "No request in this recording was answered by a provider".to_owned(),
                count => {
                    format!("The provider answered {} and refused none", counted(count, "request"))
                }
            };
            lines.gap();
            lines.line(0, &format!("{why}, so there is nothing to send."));
        }
        for traffic in &self.targets {
            lines.traffic(traffic);
        }
        if self.unlisted_refusals > 0 {
            lines.gap();
            let more = counted(self.unlisted_refusals, "more refusal");
            lines.line(0, &format!("Not listed, for length: {more} from the provider."));
        }
        if !self.own_refusals.is_empty() {
            lines.gap();
            lines.line(0, "Not from the provider, and not counted above:");
        }
        for (origin, count) in &self.own_refusals {
            let maker = match origin {
                Origin::Limit => "made by throttlelab's emulated limits",
                Origin::Fault => "injected by throttlelab",
                Origin::Mock => "sent by a preset's mock",
                Origin::Replay => "replayed from an earlier recording",
                _ => "simulated by throttlelab",
            };
            lines.line(1, &format!("{} {maker}", counted(*count, "refusal")));
        }
        lines.0
    }
}

struct Lines(String);

impl Lines {
    fn line(&mut self, depth: usize, text: &str) {
        self.0.extend([&*"  ".repeat(depth), &printable(text), "\n"]);
    }

    fn gap(&mut self) {
        self.0.push('\n');
    }

    fn field(&mut self, depth: usize, name: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.line(depth, &format!("{name}: {value}"));
        }
    }

    fn traffic(&mut self, traffic: &Traffic) {
        let target = &traffic.target;
        self.gap();
        self.line(0, &"=".repeat(72));
        self.field(0, "Host", Some(&target.host));
        self.field(0, "Deployment", target.deployment.as_deref());
        self.field(0, "Model", target.model.as_deref());
        self.field(0, "Organization", target.organization.as_deref());
        self.field(0, "Project", target.project.as_deref());
        self.line(0, &format!("Period: {} to {}", time(traffic.first), time(traffic.last)));
        let [all, good, refused] =
            [traffic.requests, traffic.successes, traffic.refusals].map(grouped);
        self.line(0, &format!("Requests: {all} sent, {good} succeeded, {refused} refused"));
        let (requests, tokens) =
            (counted(traffic.peak_requests, "request"), counted(traffic.peak_tokens, "token"));
        self.line(0, &format!("Most in one clock minute: {requests} sent, {tokens} used"));
        for group in &traffic.groups {
            self.group(group);
        }
    }

    fn group(&mut self, group: &Group) {
        let status = group.status.map_or("no status".to_owned(), |status| format!("HTTP {status}"));
        let code = group.code.as_ref().map(|code| format!(" {code}")).unwrap_or_default();
        self.gap();
        let count = counted(group.count, "refusal");
        self.line(0, &format!("--- {status}{code}: {count} (read as {})", group.cause));
        let mut quoted = None;
        for example in &group.examples {
            self.gap();
            self.quote("Refused", &example.refusal);
            let Some(success) = &example.success else {
                self.line(1, "No request to this model succeeded in the recording.");
                continue;
            };
            let order = if success.utc <= example.refusal.utc { "before" } else { "after" };
            let title = format!("Success {order} it");
            if quoted.replace(success.utc) == Some(success.utc) {
                self.line(1, &format!("{title}: {}, as above", time(success.utc)));
            } else {
                self.quote(&title, success);
            }
        }
        if !group.request_ids.is_empty() {
            let others = grouped(group.count - group.examples.len() as u64);
            self.gap();
            self.line(
                1,
                &format!("Request ids of {} of the {others} others:", group.request_ids.len()),
            );
        }
        for (utc, id) in &group.request_ids {
            self.line(2, &format!("{}  {id}", time(*utc)));
        }
    }

    fn quote(&mut self, title: &str, quote: &Quote) {
        self.field(1, title, Some(&time(quote.utc)));
        let cap = quote.output_cap.map_or("none".to_owned(), grouped);
        let size = format!("about {} in, output cap {cap}", counted(quote.input_estimate, "token"));
        self.line(2, &format!("Request: {} ({size})", quote.request));
        self.field(2, "User agent", quote.user_agent.as_deref());
        self.field(2, "Request id", quote.request_id.as_deref().or(Some("none was sent")));
        self.field(2, "Status", quote.status.map(|status| status.to_string()).as_deref());
        self.field(2, "Error", quote.error.as_deref());
        self.line(
            2,
            if quote.headers.is_empty() {
                "Rate-limit headers: none"
            } else {
                "Rate-limit headers:"
            },
        );
        quote.headers.iter().for_each(|(name, value)| self.field(3, name, Some(value)));
    }
}

fn time(utc: Timestamp) -> String {
    format!("{utc:.3}")
}
