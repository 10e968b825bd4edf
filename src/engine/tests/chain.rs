use super::*;
use crate::fault::Sent;
use crate::traffic::{Count, Origin};

impl Bench {
    /// A whole attempt at `millis`, such as `GET a.test/x`, as its status and headers.
    fn ask(&mut self, millis: u64, line: &str, body: &str, usage: Option<Usage>) -> String {
        self.now = Micros::millis(millis);
        let (method, url) = line.split_once(' ').unwrap();
        let (host, path) = url.split_at(url.find('/').unwrap());
        let request = Arrival {
            at: self.now,
            utc: epoch() + std::time::Duration::from(self.now),
            method: method.into(),
            api: crate::api::detect(&method.parse().unwrap(), path),
            path: path.into(),
            target: Target { host: host.into(), ..Target::default() },
            ..Arrival::default()
        };
        let sent = Sent { names_host: true, path, body: body.as_bytes() };
        let Admission { decision, ticket, .. } =
            self.engine.admit(request, &[], &|_| None, Some(sent));
        self.end(ticket, usage);
        let (status, headers) = match decision {
            Decision::Pass { extras, .. } => {
                let Extras { mock, headers } = *extras.unwrap_or_default();
                (mock.map_or("pass".into(), |mock| mock.status.to_string()), headers)
            }
            Decision::Canned(answer) => (answer.status.to_string(), answer.headers),
            Decision::Refuse { planned, .. } => return planned.cause.to_string(),
            other => panic!("{other:?}"),
        };
        headers.iter().fold(status, |all, (name, value)| format!("{all} {name}={value}"))
    }

    fn get(&mut self, millis: u64) -> String {
        self.ask(millis, "GET a.test/x", "", None)
    }
}

const WINDOW: &str = "[[limit]]\nkind = 'window'\nwindow = '90s'\n";

#[test]
fn a_window_charges_its_cost_and_shows_its_headers_late() {
    let headers = "pass-headers = { left = '{remaining}', of = '{limit}', reset = '{reset}', t = '{reset-epoch}' }";
    let mut bench = Bench::new(&format!(
        "{WINDOW}requests = 5\ncost = 2\npass-headers-from = '80%'\n{headers}"
    ));
    assert_eq!(bench.get(1_000), "pass");
    let ends = epoch().as_second() + 91;
    assert_eq!(bench.get(2_500), format!("pass left=1 of=5 reset=89 t={ends}"));
    assert_eq!(bench.get(90_999), "429 retry-after=1");
    assert_eq!(bench.level(Dimension::Requests).remaining(), 0);
    assert_eq!(bench.get(91_000), "pass");
}

#[test]
fn tokens_are_charged_after_use_to_one_window_for_prompts_only() {
    let mut bench = Bench::new(&format!("{WINDOW}input-tokens = 100\noutput-tokens = 50"));
    let chat = "POST a.test/v1/chat/completions";
    assert_eq!(bench.ask(0, chat, "", Some(used(99, 0))), "pass");
    assert_eq!(
        bench.ask(30_000, "POST b.test/run", r#"{"prompt":"x"}"#, Some(used(0, 900))),
        "pass"
    );
    assert_eq!(bench.ask(40_000, chat, "", None), "429 retry-after=50");
    for (line, body) in
        [("POST a.test/v1/embeddings", ""), ("POST a.test/run", r#"{"input":["x"]}"#)]
    {
        assert_eq!(bench.ask(41_000, line, body, Some(used(5, 5))), "pass", "{line}");
    }
    assert_eq!(bench.ask(90_000, chat, "", None), "pass");
}

#[test]
fn a_reply_that_outlasts_its_window_opens_no_other() {
    let mut bench = Bench::new(&format!("{WINDOW}output-tokens = 50"));
    let ticket = bench.begin(&request(Provider::Openai, 1, None)).ticket;
    bench.now = Micros::secs(95);
    bench.end(ticket, Some(used(1, 500)));
    assert_eq!(bench.level(Dimension::OutputTokens).spent, 0);
}

#[test]
fn a_hold_covers_the_host_and_a_faults_wait_starts_again() {
    let fault =
        "[[fault]]\nname = 'custom'\norder = 1\ncount = 1\nretry-after = 5\nheaders = { own = 1 }";
    let mut bench = Bench::new(&format!("[[hold]]\n{fault}"));
    assert_eq!(bench.get(0), "429 own=1 retry-after=5");
    assert_eq!(bench.ask(1_000, "GET b.test/x", "", None), "pass");
    assert_eq!(bench.ask(1_000, "OPTIONS a.test/x", "", None), "pass");
    assert_eq!(bench.ask(4_000, "PUT a.test:81/y", "", None), "429 retry-after=5");
    assert_eq!(bench.get(8_000), "429 retry-after=5");
    assert_eq!(bench.get(13_000), "pass");
}

#[test]
fn only_a_429_with_a_wait_of_ours_is_held_to() {
    for reply in
        ["status = 503, retry-after = 5", "headers = { retry-after = '5' }", "retry-after = 0"]
    {
        let mut bench = Bench::new(&format!(
            "[[hold]]\n[[fault]]\nname = 'custom'\ncount = 1\none-of = [{{ {reply} }}]"
        ));
        assert!(bench.get(0).contains("retry-after="));
        assert_eq!(bench.get(1), "pass", "{reply}");
    }
}

#[test]
fn a_limits_hold_counts_down_in_its_own_header_until_a_refill() {
    let limit = "requests = 1\nurl = '*/x'\nheaders = { pause = '{wait}', own = '1' }";
    let mut bench = Bench::new(&format!("[[hold]]\n{WINDOW}{limit}"));
    assert_eq!([bench.get(0), bench.get(500)], ["pass", "429 own=1 pause=90"]);
    assert_eq!(bench.ask(60_500, "GET a.test/other", "", None), "429 pause=30");
    bench.apply(Command::Refill { scope: None, dimension: None }).unwrap();
    assert_eq!(bench.get(61_000), "pass");
}

#[test]
fn a_hold_begins_only_once_its_late_refusal_has_gone_out() {
    let fault = "[[fault]]\nname = 'custom'\ncount = 1\ndelay = 3\nretry-after = 2";
    let mut bench = Bench::new(&format!("[[hold]]\n{fault}"));
    let seen = [0, 2_000, 4_000].map(|millis| bench.get(millis));
    assert_eq!(seen, ["429 retry-after=2", "pass", "429 retry-after=2"]);
}

#[test]
fn the_first_in_order_to_answer_spares_the_rest() {
    let run = |fault, limit, mock| {
        let mut bench = Bench::new(&format!(
            "[[fault]]\nname = 'custom'\ncount = 1\nstatus = 500\norder = {fault}\n\
             {WINDOW}requests = 1\norder = {limit}\n[[mock]]\nstatus = 201\norder = {mock}"
        ));
        [(); 3].map(|()| bench.get(0)[..3].to_owned()).join(" ")
    };
    assert_eq!(
        [run(1, 2, 3), run(2, 1, 3), run(2, 3, 1)],
        ["500 201 429", "500 429 429", "201 201 201"]
    );
}

#[test]
fn a_mock_goes_by_its_first_fitting_case_and_stays_behind_the_limits() {
    let mut bench = Bench::new(
        "watch = ['!*/up', 'https://a.test/*']\n[[limit]]\nrpd = 7\n\
         [[mock]]\nurl = 'https://a.test/*'\nstatus = 502\ncase = [\
         { nth = 2, url = '*/x', status = 202 },\
         { url = '*/x', method = 'get', status = 200 },\
         { body-has = 'Rush', status = 201 }]",
    );
    assert_eq!([0; 3].map(|at| bench.get(at)), ["200", "202", "200"]);
    assert_eq!(bench.ask(0, "POST a.test/y", "a RUSH job", None), "201");
    assert_eq!(bench.ask(0, "POST a.test/y", "", None), "502");
    assert_eq!(bench.ask(0, "GET a.test/up", "", None), "pass");
    bench.apply(Command::Clear { id: None }).unwrap();
    assert_eq!([0; 2].map(|at| bench.get(at)), ["200", "daily-requests"]);
}

#[test]
fn replies_are_picked_by_weight_and_latencies_add_up_whoever_answers() {
    let mut bench = Bench::new(
        "[[fault]]\nname = 'custom'\norder = 1\none-of = [{ status = 500, weight = 3 }, { status = 503 }]\n\
         [[fault]]\nname = 'latency'\norder = 2\ndelay = 1\n\
         [[fault]]\nname = 'latency'\norder = 3\ndelay = 2\nlongest-delay = 4",
    );
    let (mut heavy, mut delays) = (0, Vec::new());
    for _ in 0..1_000 {
        let Admission { decision: Decision::Canned(answer), delay, .. } =
            bench.begin(&Arrival::default())
        else {
            panic!()
        };
        assert_eq!(answer.origin, Origin::Fault);
        heavy += u32::from(answer.status == 500);
        delays.push(delay.0 / 100_000);
    }
    assert!((700..800).contains(&heavy), "{heavy}");
    assert_eq!((delays.iter().min(), delays.iter().max()), (Some(&30), Some(&49)));
}

#[test]
fn a_flag_resizes_a_window_in_place_of_limiting_its_requests_twice() {
    let mut bench = Bench::new(&format!("{WINDOW}requests = 2\ncost = 2\nurl = '*/x'"));
    bench
        .apply(Command::SetLimit { id: None, dimension: Dimension::Rpm, value: Some(Count(2)) })
        .unwrap();
    assert_eq!([0; 4].map(|at| bench.get(at)), ["pass", "pass", "pass", "429 retry-after=90"]);
    let others = [0; 3].map(|at| bench.ask(at, "GET a.test/y", "", None));
    assert_eq!(others, ["pass", "pass", "requests-rate"]);
}

#[test]
fn a_limit_that_is_not_enforced_refuses_nothing() {
    let mut bench = Bench::new(&format!(
        "[[limit]]\nrpm = 1\nenforce = false\n{WINDOW}requests = 1\nenforce = false"
    ));
    assert_eq!([0; 3].map(|at| bench.get(at)), ["pass"; 3]);
    assert!(bench.apply(Command::Drain { scope: None, dimension: None }).is_err());
}

#[test]
fn every_table_matches_by_the_same_keys() {
    let tables = [
        "[[fault]]\nname = 'custom'\nstatus = 418",
        "[[fault]]\nname = 'custom'\n[[fault.case]]\nstatus = 418",
        "[[mock]]\nstatus = 418",
        "[[mock]]\n[[mock.case]]\nstatus = 418",
        "[[limit]]\nkind = 'window'\nrequests = 1\ncost = 2\nstatus = 418",
    ];
    let keys = [
        ("provider", "openai", "azure"),
        ("host", "a.*", "b.*"),
        ("model", "*", "o3"),
        ("path", "/x", "/y"),
        ("url", "https://a.test/x?q=*", "*/x"),
        ("method", "post", "GET"),
        ("body-has", "RUSH", "calm"),
    ];
    for (table, (key, matching, other)) in tables.iter().flat_map(|t| keys.map(|key| (t, key))) {
        let answers = [matching, other].map(|value| {
            let mut bench = Bench::new(&format!("{table}\n{key} = '{value}'"));
            bench.ask(0, "POST a.test/x?q=1", "rush", None).starts_with("418")
        });
        assert_eq!(answers, [true, false], "{table}\n{key}");
    }
}

#[test]
fn a_custom_fault_sends_its_wait_and_labels_only_json_as_json() {
    let cases = [
        ("retry-after = '5s'", "429 retry-after=5"),
        ("retry-after = 5\none-of = [{ retry-after = 2 }]", "429 retry-after=2"),
        ("body = '{}'", "429 content-type=application/json"),
        ("body = 'full'", "429"),
        ("body = '{}'\nheaders.Content-Type = 'text/x'", "429 content-type=text/x"),
        ("body = '{}'\nheaders.content-type = []", "429"),
    ];
    for (keys, expected) in cases {
        let mut bench = Bench::new(&format!("[[fault]]\nname = 'custom'\n{keys}"));
        assert_eq!(bench.get(0), expected, "{keys}");
    }
}
