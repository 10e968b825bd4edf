//! The preset file format. Users store these, so every released form must keep loading.

use std::collections::HashSet;

use serde::Deserialize;
use toml::Spanned;

use super::{ConfigError, parse_toml};
use crate::traffic::{
    ClockStart, Count, Fault, Hold, Limit, Mock, Pool, Settings, Step, UrlPattern, Urls,
};

pub(super) const VERSION: Count = Count(1);
const MOST_TABLES: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct PresetFile {
    #[serde(rename = "version")]
    _version: Option<Count>,
    description: String,
    start: ClockStart,
    watch: Option<Spanned<Urls>>,
    hold: Vec<Spanned<Hold>>,
    pool: Vec<Spanned<Pool>>,
    limit: Vec<Spanned<Limit>>,
    fault: Vec<Spanned<Fault>>,
    mock: Vec<Spanned<Mock>>,
    at: Vec<Spanned<Step>>,
}

/// Read first, so that a newer file is called newer rather than misspelt.
#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<Count>>,
}

/// Returns the preset's description and settings. `name` goes into the ids it leaves out.
pub fn parse_preset(text: &str, name: &str, file: &str) -> Result<(String, Settings), ConfigError> {
    if text.trim_start().starts_with('{') {
        let fix = "a Dev Proxy config goes to --config-file, or to `throttlelab import`";
        return Err(ConfigError(format!("{file} is JSON, and a preset is TOML; {fix}")));
    }
    let Versioned { version } = parse_toml(text, file)?;
    if let Some(version) = version.filter(|version| *version.get_ref() > VERSION) {
        let message =
            format!("this throttlelab reads presets up to version {}; upgrade it", VERSION.0);
        return Err(ConfigError::at(file, text, &version.span(), &message));
    }
    let PresetFile { description, start, watch, hold, pool, limit, fault, mock, at, .. } =
        parse_toml(text, file)?;
    if hold.len() + pool.len() + limit.len() + fault.len() + mock.len() + at.len() > MOST_TABLES {
        return Err(ConfigError(format!("{file}: a preset holds at most {MOST_TABLES} tables")));
    }

    let source = Source { file, text };
    source.check(watch.as_slice(), |urls| urls.iter().try_for_each(UrlPattern::check))?;
    source.check(&hold, |hold| hold.selector.check())?;
    source.check(&mock, Mock::check)?;
    source.check(&limit, Limit::check)?;
    source.check(&fault, Fault::check)?;
    source.check(&at, Step::check)?;
    let mut settings = Settings {
        presets: vec![name.into()],
        start,
        watch: watch.map(Spanned::into_inner).unwrap_or_default(),
        pools: source.with_distinct_ids(pool, |pool| &pool.id)?,
        limits: source.with_distinct_ids(limit, |limit| &limit.id)?,
        faults: source.with_distinct_ids(fault, |fault| &fault.id)?,
        holds: source.with_distinct_ids(hold, |hold| &hold.id)?,
        mocks: source.with_distinct_ids(mock, |mock| &mock.id)?,
        timeline: at.into_iter().map(Spanned::into_inner).collect(),
        notes: Vec::new(),
    };
    fill_in_ids(&mut settings, name);
    settings.sort_timeline();
    Ok((description, settings))
}

/// Gives a table's mistake its place in the file.
struct Source<'a> {
    file: &'a str,
    text: &'a str,
}

impl Source<'_> {
    fn check<T>(
        &self,
        tables: &[Spanned<T>],
        mut check: impl FnMut(&T) -> Result<(), String>,
    ) -> Result<(), ConfigError> {
        tables.iter().try_for_each(|table| {
            check(table.get_ref())
                .map_err(|message| ConfigError::at(self.file, self.text, &table.span(), &message))
        })
    }

    fn with_distinct_ids<T>(
        &self,
        tables: Vec<Spanned<T>>,
        id: fn(&T) -> &str,
    ) -> Result<Vec<T>, ConfigError> {
        let mut taken = HashSet::new();
        self.check(&tables, |table| match id(table) {
            id if id.is_empty() || taken.insert(id.to_owned()) => Ok(()),
            id => Err(format!("the id `{id}` is used twice in this file; rename one")),
        })?;
        Ok(tables.into_iter().map(Spanned::into_inner).collect())
    }
}

/// Names the tables that have no id after their preset, so that layers do not replace them.
fn fill_in_ids(settings: &mut Settings, name: &str) {
    fn fill(ids: Vec<(&mut String, String)>) {
        let stated = ids.iter().map(|(id, _)| (*id).clone()).filter(|id| !id.is_empty());
        let mut taken: HashSet<String> = stated.collect();
        for (id, stem) in ids.into_iter().filter(|(id, _)| id.is_empty()) {
            *id = stem;
            while !taken.insert(id.clone()) {
                *id = format!("{id}-{}", taken.len() + 1);
            }
        }
    }
    let Settings { limits, holds, mocks, faults, timeline, .. } = settings;
    fill(limits.iter_mut().map(|limit| (&mut limit.id, name.into())).collect());
    fill(holds.iter_mut().map(|hold| (&mut hold.id, name.into())).collect());
    fill(mocks.iter_mut().map(|mock| (&mut mock.id, name.into())).collect());
    let faults = faults.iter_mut().chain(timeline.iter_mut().flat_map(|step| &mut step.fault.0));
    fill(faults.map(|fault| (&mut fault.id, format!("{name}/{}", fault.name[0]))).collect());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{decode_text, write_preset};
    use crate::traffic::State;

    const CLEAN: &str = r#"version = 1
[[limit]]
id = "account"
provider = "openai"
tpm = 30000
[[limit]]
rpm = 5
[[at]]
time = "60s"
fault = { name = "slow-down", for = "20s", retry-after = "5s" }
"#;

    fn parse(text: &str) -> Result<Settings, String> {
        parse_preset(text, "p", "p.toml").map(|(_, settings)| settings).map_err(|error| error.0)
    }

    #[test]
    fn a_file_as_people_save_it_reads_the_same() {
        let typed =
            (CLEAN.replacen("[[limit]]", "\n[[Limit]]", 1).replace("tpm = 30000", "TPM = '30k'"))
                .replace("version = 1", "version = '1'")
                .replace("openai", "OpenAI")
                .replace("slow-down", "slow_down")
                .replace("retry-after", "Retry_After")
                .replace("\"60s\"", "60")
                .replace('\n', "\r\n");
        let utf16: Vec<u8> =
            format!("\u{feff}{typed}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(&decode_text(&utf16)), Ok(parse(CLEAN).unwrap()));
    }

    #[test]
    fn mistakes_name_the_file_the_line_and_the_fix() {
        let cases = [
            ("tpm =", "tmp =", "p.toml:5: unknown key `tmp`; did you mean `tpm`?"),
            (
                "slow-down",
                "slowdown",
                "p.toml:10: unknown fault `slowdown`; did you mean `slow-down`?",
            ),
            ("30000", "\"1,5M\"", "p.toml:5: `1,5M` is not a whole number"),
            ("30000", "30.000", "p.toml:5: write 30 with no decimal point, or 30k"),
            ("\"60s\"", "'1,500ms'", "`1,500ms` can be read in two ways"),
            ("rpm = 5", "rpm = 5\nhost = 'https://llm.test'", "p.toml:6: `host` takes a name"),
            ("30000", "30k", "p.toml:5: put this value in double quotes"),
            ("rpm = 5", "ptu = 5", "p.toml:6: `ptu`, `tpm-per-ptu` and `output-weight` need"),
            ("rpm = 5", "rpm = 5\nid = 'account'", "p.toml:6: the id `account` is used twice"),
            ("rpm = 5", "rpm = 5\nRPM = 6", "given twice"),
            ("\"openai\"", "“openai”", "p.toml:4: this line has curly quotes"),
            ("rpm = 5", "rpm =\u{a0}5", "p.toml:7: this line has a no-break space"),
            (
                "rpm = 5",
                "rpm = 5\nmodle = 'o3'",
                "p.toml:8: unknown key `modle`; did you mean `model`?",
            ),
            ("\"openai\"", "'opnai'", "p.toml:4: unknown provider `opnai`"),
            ("rpm = 5", "rpm = 5\npath = '/v1/*'", "p.toml:6: a provider's limit goes by"),
            ("rpm = 5", "rpm = 5\nstatus = 503", "p.toml:6: a provider's limit refuses"),
            (
                "for =",
                "headers = { a = 1, A = 2 }, for =",
                "p.toml:10: the header `a` is given twice",
            ),
            ("version", "```toml\nversion", "p.toml:1: this line is a Markdown fence"),
            ("version", "{ \"plugins\"", "p.toml is JSON"),
            ("[[at]]", "[at]", "p.toml:8: this is a list of tables"),
            (
                "version = 1",
                "version = 2\nnovelty = 1",
                "p.toml:1: this throttlelab reads presets up to",
            ),
        ];
        for (right, wrong, expected) in cases {
            let message = parse(&CLEAN.replace(right, wrong)).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn any_number_may_be_in_quotes() {
        let fault = "[[fault]]\nname = ['custom', 'stream-cut']\nstatus = 503\nskip = 0\nafter = 2\n[[hold]]\norder = 1";
        let quoted = ["503", "0", "2", "1"].iter().fold(fault.to_owned(), |text, number| {
            text.replace(&format!("= {number}"), &format!("= '{number}'"))
        });
        assert_eq!(parse(&quoted), Ok(parse(fault).unwrap()));
    }

    #[test]
    fn a_made_up_id_gives_way_to_a_stated_one() {
        let limits = parse("[[limit]]\nrpm = 1\n[[limit]]\nid = 'p'\nrpm = 2").unwrap().limits;
        assert!(limits[0].id != "p" && limits[1].id == "p");
    }

    #[test]
    fn a_pool_is_not_replaced_by_its_namesake_in_silence() {
        let message = parse(&"[[pool]]\nid = 'a'\ntpm = 1\n".repeat(2)).unwrap_err();
        assert!(message.contains("p.toml:4: the id `a` is used twice"), "{message}");
    }

    #[test]
    fn a_steps_limit_is_checked_as_it_loads() {
        let step = "[[at]]\ntime = 1\nlimit = { id = 'new', kind = 'window', requests = 1, url = 'a.test' }";
        assert!(parse(step).unwrap_err().contains("p.toml:1: `a.test` matches no URL"));
    }

    #[test]
    fn saving_never_overwrites() {
        let folder = tempfile::tempdir().unwrap();
        let state = State { limits: parse(CLEAN).unwrap().limits, ..State::default() };
        let [first, second] = [(); 2].map(|()| write_preset(&state, folder.path()).unwrap());
        assert_ne!(first, second);
        assert_eq!(parse(&std::fs::read_to_string(second).unwrap()).unwrap().limits, state.limits);
    }
}
