//! The preset file format. Users store these, so every released form must keep loading.

use std::collections::HashSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{ConfigError, parse_toml};
use crate::traffic::{
    ClockStart, Count, Fault, Hold, Limit, Mock, Pool, Settings, State, Step, UrlPattern, Urls,
    is_default,
};

const VERSION: Count = Count(1);
const MOST_TABLES: usize = 10_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct PresetFile {
    version: Option<Count>,
    description: String,
    #[serde(skip_serializing_if = "is_default")]
    start: ClockStart,
    #[serde(skip_serializing_if = "Option::is_none")]
    watch: Option<Spanned<Urls>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hold: Vec<Spanned<Hold>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pool: Vec<Pool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    limit: Vec<Spanned<Limit>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fault: Vec<Spanned<Fault>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mock: Vec<Spanned<Mock>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    at: Vec<Spanned<Step>>,
}

/// Read first, so that a newer file is called newer rather than misspelt.
#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<Count>>,
}

/// Returns the preset's description and settings. `name` goes into the ids it leaves out.
pub fn parse_preset(text: &str, name: &str, file: &str) -> Result<(String, Settings), ConfigError> {
    let Versioned { version } = parse_toml(text, file)?;
    if let Some(version) = version.filter(|version| *version.get_ref() > VERSION) {
        let message =
            format!("this throttlelab reads presets up to version {}; upgrade it", VERSION.0);
        return Err(ConfigError::at(file, text, &version.span(), &message));
    }
    let preset: PresetFile = parse_toml(text, file)?;
    let PresetFile { hold, limit, fault, mock, at, .. } = &preset;
    if hold.len() + limit.len() + fault.len() + mock.len() + at.len() > MOST_TABLES {
        return Err(ConfigError(format!("{file}: a preset holds at most {MOST_TABLES} tables")));
    }

    let place = |span, message: String| ConfigError::at(file, text, &span, &message);
    let mut settings =
        Settings { presets: vec![name.into()], start: preset.start, ..Settings::default() };
    settings.pools = preset.pool;
    if let Some(watch) = preset.watch {
        let checked = watch.get_ref().iter().try_for_each(UrlPattern::check);
        checked.map_err(|message| place(watch.span(), message))?;
        settings.watch = watch.into_inner();
    }
    let [mut hold_ids, mut limit_ids, mut fault_ids, mut mock_ids]: [Ids; 4] = Default::default();
    for hold in preset.hold {
        let (span, mut hold) = (hold.span(), hold.into_inner());
        let checked = hold.selector.check().and_then(|()| hold_ids.claim(&mut hold.id, name));
        checked.map_err(|message| place(span, message))?;
        settings.holds.push(hold);
    }
    for mock in preset.mock {
        let (span, mut mock) = (mock.span(), mock.into_inner());
        let checked = mock.check().and_then(|()| mock_ids.claim(&mut mock.id, name));
        checked.map_err(|message| place(span, message))?;
        settings.mocks.push(mock);
    }
    for limit in preset.limit {
        let (span, mut limit) = (limit.span(), limit.into_inner());
        let checked = limit.check().and_then(|()| limit_ids.claim(&mut limit.id, name));
        checked.map_err(|message| place(span, message))?;
        settings.limits.push(limit);
    }
    let stem = |fault: &Fault| format!("{name}/{}", fault.name[0]);
    for fault in preset.fault {
        let (span, mut fault) = (fault.span(), fault.into_inner());
        let checked = fault.check().map(|()| stem(&fault));
        let checked = checked.and_then(|stem| fault_ids.claim(&mut fault.id, &stem));
        checked.map_err(|message| place(span, message))?;
        settings.faults.push(fault);
    }
    for step in preset.at {
        let (span, mut step) = (step.span(), step.into_inner());
        check_step(&step).map_err(|message| place(span, message))?;
        for fault in step.fault.0.iter_mut().filter(|fault| fault.id.is_empty()) {
            fault.id = fault_ids.fresh(&stem(fault));
        }
        settings.timeline.push(step);
    }
    settings.timeline.sort_by_key(|step| step.time);
    Ok((preset.description, settings))
}

fn check_step(step: &Step) -> Result<(), String> {
    if *step == (Step { time: step.time, ..Step::default() }) {
        return Err("this step does nothing; add `limit`, `fault`, `clear` or `mark`".into());
    }
    if !step.limit.iter().all(Limit::has_amount) {
        return Err("this step's `limit` sets no amount; add one, such as `tpm = \"15k\"`".into());
    }
    step.fault.iter().try_for_each(Fault::check)
}

/// The ids taken so far in one file.
#[derive(Default)]
struct Ids(HashSet<String>);

impl Ids {
    fn claim(&mut self, id: &mut String, stem: &str) -> Result<(), String> {
        if id.is_empty() {
            *id = self.fresh(stem);
        } else if !self.0.insert(id.clone()) {
            return Err(format!("the id `{id}` is used twice in this file; rename one"));
        }
        Ok(())
    }

    fn fresh(&mut self, stem: &str) -> String {
        let mut id = stem.to_owned();
        while !self.0.insert(id.clone()) {
            id = format!("{id}-{}", self.0.len() + 1);
        }
        id
    }
}

/// The text of a preset that loads as `settings`.
pub fn preset_toml(description: &str, settings: &Settings) -> String {
    fn unplaced<'a, T: Clone + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<Spanned<T>> {
        items.into_iter().map(|item| Spanned::new(0..0, item.clone())).collect()
    }
    let file = PresetFile {
        version: Some(VERSION),
        description: description.into(),
        start: settings.start,
        watch: (!settings.watch.is_empty()).then(|| Spanned::new(0..0, settings.watch.clone())),
        hold: unplaced(&settings.holds),
        mock: unplaced(&settings.mocks),
        pool: settings.pools.clone(),
        limit: unplaced(settings.limits.iter().filter(|limit| limit.has_amount())),
        fault: unplaced(&settings.faults),
        at: unplaced(&settings.timeline),
    };
    toml::to_string(&file).expect("settings are plain TOML values")
}

/// Saves the limits and faults in force as a new file in `folder`.
pub fn write_preset(state: &State, folder: &Path) -> Result<PathBuf, ConfigError> {
    let settings = Settings {
        watch: state.watch.clone(),
        holds: state.holds.clone(),
        mocks: state.mocks.clone(),
        pools: state.pools.clone(),
        limits: state.limits.clone(),
        faults: state.faults.iter().map(|active| active.fault.clone()).collect(),
        ..Settings::default()
    };
    let text = preset_toml("Saved from a running throttlelab", &settings);
    let mut number = 1;
    loop {
        let path = folder.join(format!("throttlelab-preset-{number}.toml"));
        match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()))
        {
            Ok(()) => return Ok(path),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => {
                return Err(ConfigError(format!("cannot write {}: {error}", path.display())));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::decode_text;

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
    fn saving_never_overwrites() {
        let folder = tempfile::tempdir().unwrap();
        let state = State { limits: parse(CLEAN).unwrap().limits, ..State::default() };
        let [first, second] = [(); 2].map(|()| write_preset(&state, folder.path()).unwrap());
        assert_ne!(first, second);
        assert_eq!(parse(&std::fs::read_to_string(second).unwrap()).unwrap().limits, state.limits);
    }
}
