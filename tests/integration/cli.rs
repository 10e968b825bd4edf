//! The small commands, and what bad input is told.

use crate::harness::{BINARY, Lab, command, run_in};

#[test]
fn bad_usage_exits_with_2_and_names_the_fix() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("typo.toml"), "[[fault]]\nname = \"overlaoded\"\n").unwrap();
    let cases: [(&[&str], &str); 11] = [
        (&["--preset", "azure-smal"], "did you mean `azure-small`?"),
        (
            &["--preset", "typo.toml"],
            "typo.toml:2: unknown fault `overlaoded`; did you mean `overloaded`?",
        ),
        (&["--preset", "missing.toml"], "cannot read missing.toml"),
        (&["--tpm", "30.000"], "30,000"),
        (&["--listen", "0.0.0.0:0"], "--token"),
        (&["--upstream", "localhost:1"], "http://"),
        (&["--simulate", "--upstream", "http://localhost:1"], "cannot be used with"),
        (&["--simulate", "demo"], "throttlelab demo --simulate"),
        (&[BINARY, "app.py"], "throttlelab run [OPTIONS] -- "),
        (&["--simulate", "--", BINARY], "throttlelab run [OPTIONS] -- "),
        (&["import", "typo.toml"], "deployment list -g GROUP -n RESOURCE -o json"),
    ];
    for (args, expected) in cases {
        let ran = run_in(home.path(), args);
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{ran:?}");
    }
}

#[test]
fn a_busy_port_and_a_missing_instance_are_explained() {
    let lab = Lab::simulated(&[]);
    let (home, address) = (lab.home.clone(), lab.address.to_string());
    let busy = run_in(home.path(), &["--listen", &address]);
    assert!(busy.code == Some(1) && busy.stderr.contains("already in use"), "{busy:?}");
    drop(lab);
    let missing = run_in(home.path(), &["--listen", &address, "ctl", "state"]);
    assert!(
        missing.code == Some(1) && missing.stderr.contains("no throttlelab answers"),
        "{missing:?}"
    );
}

#[test]
fn ctl_finds_the_only_instance_on_any_port_and_never_guesses_between_two() {
    let first = Lab::simulated(&[]);
    let home = first.home.clone();
    let second = Lab::start_with(home.clone(), &["--simulate"], &[]);
    let addresses = [first.address.to_string(), second.address.to_string()];
    let unsure = run_in(home.path(), &["ctl", "state"]);
    let names_both = addresses.iter().all(|address| unsure.stderr.contains(address));
    assert!(unsure.code == Some(2) && names_both, "{unsure:?}");
    // Killed, so that it cannot take itself off the list.
    drop(first);
    for args in [&["ctl", "state"][..], &["env"]] {
        let ran = run_in(home.path(), args);
        assert!(ran.stdout.contains(&addresses[1]), "{ran:?}");
    }
}

#[test]
fn a_wrong_token_is_told_from_a_missing_one() {
    let lab = Lab::simulated(&["--token", "right"]);
    assert!(lab.try_ctl(&["state"]).stderr.contains("pass it with --token"));
    assert!(lab.try_ctl(&["state", "--token", "wrong"]).stderr.contains("not the token"));
    let certificate = lab.connect().get("/t/right/_throttlelab/ca", &[]);
    assert_eq!(certificate.text(), std::fs::read_to_string(lab.path("ca.pem")).unwrap());
    assert_eq!(lab.connect().get("/_throttlelab/ca", &[]).status(), 401);
}

#[test]
fn import_reads_standard_input() {
    let home = tempfile::tempdir().unwrap();
    let list = r#"[{"name": "chat", "sku": {"name": "Standard", "capacity": 7},
        "properties": {"model": {"format": "OpenAI", "name": "gpt-4o"}}}]"#;
    std::fs::write(home.path().join("list"), list).unwrap();
    let input = std::fs::File::open(home.path().join("list")).unwrap();
    let output = command(home.path()).args(["import", "-"]).stdin(input).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("tpm = 7000"), "{output:?}");
}

#[test]
fn a_printed_preset_can_be_saved_and_found_by_its_new_name() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("presets")).unwrap();
    std::fs::write(
        home.path().join("presets/mine.TOML"),
        run_in(home.path(), &["presets", "outage"]).stdout,
    )
    .unwrap();
    let list = run_in(home.path(), &["presets"]).stdout;
    assert!(
        list.lines().any(|line| line.starts_with("mine ") && line.contains("outage")),
        "{list}"
    );
}

#[test]
fn ca_completions_and_man_print_what_they_promise() {
    let home = tempfile::tempdir().unwrap();
    let certificate = std::fs::read_to_string(run_in(home.path(), &["ca"]).stdout.trim()).unwrap();
    assert!(certificate.starts_with("-----BEGIN CERTIFICATE-----"));
    assert!(run_in(home.path(), &["completions", "fish"]).stdout.contains("sim-speed"));
    assert!(run_in(home.path(), &["man"]).stdout.contains(".TH throttlelab"));
}

#[test]
fn the_demo_shows_a_refusal_and_a_retry_that_came_too_soon() {
    let lab = Lab::start(&["demo"]);
    lab.wait_for_output("tokens-rate: wait");
    lab.wait_for_output("early");
}
