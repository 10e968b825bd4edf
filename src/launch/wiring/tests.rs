use super::*;

const BY_PROXY: Target = Target {
    address: SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 9),
    token: None,
    offline: false,
    watches_gateways: true,
    by_base_url: false,
};
const BY_BASE_URL: Target = Target { by_base_url: true, ..BY_PROXY };

fn environment(pairs: &[(&str, &str)]) -> Environment {
    Environment(pairs.iter().map(|(name, value)| ((*name).to_owned(), value.into())).collect())
}

fn wired(target: Target, inherited: &[(&str, &str)]) -> Environment {
    Wiring::new(&target, &Files { folder: "/a b".into() }, &environment(inherited)).variables
}

#[test]
fn inherited_proxy_settings_lose_in_both_cases() {
    let inherited = [("https_proxy", "http://corp.test"), ("OPENAI_PROXY", "http://corp.test")];
    let variables = wired(Target { token: Some("s3"), ..BY_PROXY }, &inherited);
    for name in ["https_proxy", "HTTPS_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_PROXY"] {
        assert_eq!(variables.text(name), Some("http://t:s3@127.0.0.1:9"), "{name}");
    }
    assert_eq!([&variables.0["NO_PROXY"], &variables.0["no_proxy"]], ["", ""]);
    assert_eq!(variables.text("THROTTLELAB_TOKEN"), Some("s3"));
}

#[cfg(unix)]
#[test]
fn inherited_runtime_options_stay() {
    let inherited =
        [("NODE_OPTIONS", "--x"), ("PYTHONPATH", "lib"), ("JAVA_TOOL_OPTIONS", "-Xss1m")];
    let variables = wired(BY_PROXY, &inherited);
    assert_eq!(variables.text("NODE_OPTIONS"), Some(r#"--require "/a b/preload.cjs" --x"#));
    assert_eq!(variables.text("PYTHONPATH"), Some("/a b/python:lib"));
    let java = variables.text("JAVA_TOOL_OPTIONS").unwrap();
    assert!(java.starts_with("-Xss1m -D") && java.contains(r#"="/a b/roots.p12""#), "{java}");
}

#[test]
fn keys_are_replaced_offline_only() {
    let keys = ["OPENAI_API_KEY", "MY_OPENAI_KEY_2", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"];
    let others = ["OPENAI_MAX_TOKEN", "OPENAI_API_KEY_FILE", "STRIPE_API_KEY", "OPENAI_MONKEY"];
    let inherited: Vec<_> = keys.iter().chain(&others).map(|name| (*name, "real")).collect();
    let offline = wired(Target { offline: true, ..BY_PROXY }, &inherited);
    for name in keys.into_iter().chain(["ANTHROPIC_API_KEY"]) {
        assert_eq!(offline.text(name), Some(keys::DUMMY), "{name}");
        assert_eq!(wired(BY_PROXY, &inherited).text(name), None, "{name}");
    }
    assert_eq!(others.map(|name| offline.text(name)), [None; 4]);
}

#[test]
fn base_urls_name_their_host_and_need_no_proxy() {
    let variables = wired(Target { token: Some("s3"), ..BY_BASE_URL }, &[]);
    let openai = Some("http://127.0.0.1:9/t/s3/api.openai.com/v1");
    assert_eq!(
        ["OPENAI_BASE_URL", "OPENAI_API_BASE"].map(|name| variables.text(name)),
        [openai; 2]
    );
    assert_eq!(
        variables.text("ANTHROPIC_BASE_URL"),
        Some("http://127.0.0.1:9/t/s3/api.anthropic.com")
    );
    assert_eq!((variables.text("HTTPS_PROXY"), variables.text("SSL_CERT_FILE")), (None, None));

    let behind_proxy =
        wired(BY_BASE_URL, &[("http_proxy", "http://corp.test"), ("NO_PROXY", "a.test")]);
    assert_eq!(behind_proxy.text("no_proxy"), Some("a.test,127.0.0.1"));
    let offline = wired(Target { offline: true, ..BY_BASE_URL }, &[]);
    assert_eq!(offline.text("HTTPS_PROXY"), Some("http://127.0.0.1:9"));
}

#[test]
fn an_azure_endpoint_is_not_overridden_by_openai_s() {
    let variables = wired(BY_BASE_URL, &[("AZURE_OPENAI_ENDPOINT", "https://r.openai.azure.com/")]);
    assert_eq!(
        variables.text("AZURE_OPENAI_ENDPOINT"),
        Some("http://127.0.0.1:9/r.openai.azure.com")
    );
    assert_eq!(
        (variables.text("OPENAI_BASE_URL"), variables.text("OPENAI_API_BASE")),
        (None, None)
    );
    assert_eq!(variables.text("HTTPS_PROXY"), Some("http://127.0.0.1:9"));
}

#[test]
fn a_gateway_is_never_left_to_escape() {
    let (far, near) = ("https://gw.test/llm/v1", "http://localhost:4000/v1");
    let unwatched = Target { watches_gateways: false, offline: true, ..BY_PROXY };
    let cases = [
        (BY_PROXY, far, None),
        (BY_PROXY, near, Some("http://127.0.0.1:9/localhost:4000/v1")),
        (BY_BASE_URL, far, Some("http://127.0.0.1:9/gw.test/llm/v1")),
        (BY_BASE_URL, "http://localhost:9/a.test/v1", Some("http://localhost:9/a.test/v1")),
        (unwatched, near, Some("http://127.0.0.1:9/v1")),
    ];
    for (target, url, expected) in cases {
        assert_eq!(wired(target, &[("OPENAI_BASE_URL", url)]).text("OPENAI_BASE_URL"), expected);
    }
    let older_name = wired(BY_BASE_URL, &[("OPENAI_BASE_URL", far)]);
    assert_eq!(older_name.text("OPENAI_API_BASE"), older_name.text("OPENAI_BASE_URL"));

    let urls = [("OPENAI_BASE_URL", near), ("ANTHROPIC_BASE_URL", "https://api.anthropic.com")];
    assert_eq!(gateways(&environment(&urls)).len(), 1);
}

#[test]
fn a_script_names_real_keys_but_never_prints_them() {
    let current = environment(&[("OPENAI_API_KEY", "sk-real"), (" ;x_OPENAI_KEY", "sk-real")]);
    let target = Target { offline: true, ..BY_PROXY };
    let wiring = Wiring::new(&target, &Files { folder: "/a".into() }, &current);
    for shell in Shell::ALL {
        let script = shell.script(&current, &wiring.variables);
        assert!(script.contains("THROTTLELAB_OLD_OPENAI_API_KEY"), "{script}");
        assert!(!script.contains("sk-real") && !script.contains(";x"), "{script}");
    }
}

#[test]
fn each_shell_has_its_own_quoting() {
    let quoted = [Shell::Sh, Shell::Fish, Shell::Powershell].map(|shell| shell.quote(r"$a'’\"));
    assert_eq!(quoted, [r"'$a'\''’\'", r"'$a\'’\\'", r"'$a''’’\'"]);
    assert_eq!(["/bin/zsh", "PWSH.exe"].map(Shell::of), [Ok(Shell::Sh), Ok(Shell::Powershell)]);
}

#[test]
fn only_our_own_wiring_counts_as_wired() {
    let address = BY_PROXY.address;
    assert!([BY_PROXY, BY_BASE_URL].iter().all(|target| wired(*target, &[]).is_wired_to(address)));
    assert!(!environment(&[("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")]).is_wired_to(address));
    let longer_port =
        [("THROTTLELAB_LISTEN", "127.0.0.1:9"), ("HTTPS_PROXY", "http://127.0.0.1:90")];
    assert!(!environment(&longer_port).is_wired_to(address));
}

#[test]
fn a_gateways_login_stays_in_its_base_url() {
    let variables = wired(BY_PROXY, &[("OPENAI_BASE_URL", "http://me:pw@localhost:4000/v1")]);
    let expected = "http://me:pw@127.0.0.1:9/localhost:4000/v1";
    assert_eq!(variables.text("OPENAI_BASE_URL"), Some(expected));
}
