//! Verdicts as `JUnit` XML, which CI servers show as tests.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::case::Case;
use super::content::{self, Figure};
use crate::ledger::audit::{Finding, Report, Rule, Severity, Verdict};
use crate::traffic::text::printable;

type Xml = Writer<Vec<u8>>;

/// One test for each rule, so that a CI server can follow a rule from run to run.
pub fn junit(report: &Report) -> String {
    let case = |rule: &Rule| {
        let findings: Vec<_> = report.findings.iter().filter(|found| found.rule == *rule).collect();
        let (verdict, summary) = match (findings.first(), &report.inconclusive) {
            (Some(Finding { severity: Severity::Fail, message, .. }), _) => {
                (Verdict::Fail, message.clone())
            }
            (None, Some(why)) => (Verdict::Inconclusive, why.clone()),
            _ => (Verdict::Pass, String::new()),
        };
        Case { name: rule.name(), verdict, summary, findings, notes: Vec::new(), elapsed_ms: 0 }
    };
    let cases: Vec<Case> = Rule::ALL.iter().map(case).collect();
    let figures: Vec<Figure> =
        content::figures(report).into_iter().flat_map(|group| group.figures).collect();
    document("throttlelab", &cases, report.elapsed_ms, &figures)
}

/// One test for each case. An inconclusive one is skipped.
pub fn junit_suite(name: &str, cases: &[Case]) -> String {
    document(name, cases, cases.iter().map(|case| case.elapsed_ms).sum(), &[])
}

fn document(suite: &str, cases: &[Case], elapsed_ms: u64, figures: &[Figure]) -> String {
    let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count().to_string();
    let totals = [
        ("name", inert(suite)),
        ("tests", cases.len().to_string()),
        ("failures", count(Verdict::Fail)),
        ("errors", "0".to_owned()),
        ("skipped", count(Verdict::Inconclusive)),
        ("time", seconds(elapsed_ms)),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, &**value));
    let contents = |xml: &mut Xml| {
        properties(xml, figures)?;
        cases.iter().try_for_each(|case| test_case(xml, suite, case))
    };
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    let written = xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)));
    let written = written.and_then(|()| {
        let suites = xml.create_element("testsuites").with_attributes(totals());
        suites.write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(totals());
            suite.write_inner_content(contents).map(drop)
        })
    });
    written.expect("writing to memory succeeds");
    String::from_utf8(xml.into_inner()).expect("it was given only text") + "\n"
}

fn properties(xml: &mut Xml, figures: &[Figure]) -> io::Result<()> {
    if figures.is_empty() {
        return Ok(());
    }
    let each = |xml: &mut Xml| {
        figures.iter().try_for_each(|figure| {
            let attributes = [("name", figure.label), ("value", &figure.shown())];
            xml.create_element("property").with_attributes(attributes).write_empty().map(drop)
        })
    };
    xml.create_element("properties").write_inner_content(each).map(drop)
}

fn test_case(xml: &mut Xml, suite: &str, case: &Case) -> io::Result<()> {
    let (class, name, time) = (inert(suite), inert(case.name), seconds(case.elapsed_ms));
    let attributes = [("classname", &*class), ("name", &name), ("time", &time)];
    let element = xml.create_element("testcase").with_attributes(attributes);
    let (summary, details) = (inert(&case.summary), details(case));
    if case.verdict == Verdict::Pass && details.is_empty() {
        return element.write_empty().map(drop);
    }
    let contents = |xml: &mut Xml| {
        let (message, text) = (("message", &*summary), BytesText::new(&details));
        if case.verdict == Verdict::Fail {
            let rule = case.findings.first().map_or("failure", |finding| finding.rule.name());
            let failure = xml.create_element("failure").with_attributes([message, ("type", rule)]);
            return failure.write_text_content(text).map(drop);
        }
        if case.verdict == Verdict::Inconclusive {
            xml.create_element("skipped").with_attribute(message).write_empty()?;
        }
        if !details.is_empty() {
            xml.create_element("system-out").write_text_content(text)?;
        }
        Ok(())
    };
    element.write_inner_content(contents).map(drop)
}

fn details(case: &Case) -> String {
    let findings = case.findings.iter().flat_map(|finding| {
        let Finding { severity, rule, message, fix, .. } = finding;
        [format!("{severity} {rule}: {message}"), format!("Fix: {fix}")]
    });
    let lines = findings.chain(case.notes.iter().cloned());
    lines.map(|line| inert(&line)).collect::<Vec<_>>().join("\n")
}

/// XML 1.0 has no way to write most control characters, nor these two non-characters.
fn inert(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn seconds(millis: u64) -> String {
    format!("{:.3}", millis as f64 / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::audit::tests::nested_batch;

    #[test]
    fn each_rule_is_a_test_that_fails_with_its_finding() {
        let xml = junit(&nested_batch().report());
        assert!(xml.contains(&format!("tests=\"{}\" failures=\"1\"", Rule::ALL.len())), "{xml}");
        assert!(xml.contains("type=\"nested-retries\">fail nested-retries: An outer"), "{xml}");
        let untested = Report { inconclusive: Some("no traffic".into()), ..Report::default() };
        assert_eq!(junit(&untested).matches("<skipped message=\"no tr").count(), Rule::ALL.len());
    }

    #[test]
    fn a_rule_that_was_found_twice_keeps_both_findings() {
        let xml = junit(&content::tests::found_twice());
        assert!(xml.contains("fail early-retry:") && xml.contains("warn early-retry:"), "{xml}");
    }

    #[test]
    fn a_suite_takes_each_verdict_as_given_and_holds_only_legal_characters() {
        let report = nested_batch().report();
        let hostile = "\0\x1b\u{ffff}\"]]><x>";
        let cases = [Verdict::Pass, Verdict::Fail, Verdict::Inconclusive].map(|verdict| Case {
            verdict,
            summary: hostile.into(),
            notes: vec![hostile.into()],
            ..Case::of(hostile, &report)
        });
        let xml = junit_suite(hostile, &cases);
        assert!(xml.contains("tests=\"3\" failures=\"1\" errors=\"0\" skipped=\"1\""), "{xml}");
        assert!(!xml.contains(['\0', '\x1b', '\u{ffff}']) && !xml.contains("<x>"), "{xml}");
    }
}
