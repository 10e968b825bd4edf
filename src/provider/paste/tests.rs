use super::*;
use crate::provider::classify::{Response, classify};

const BODY: &str = r#"{"error": {"message": "Too fast", "code": "slow_down"}}"#;

fn cause_and_wait(text: &str) -> String {
    let Pasted { status, headers, body, .. } = read_paste(text).unwrap();
    let utc = jiff::Timestamp::UNIX_EPOCH;
    let response = Response {
        provider: None,
        host: "",
        path: "",
        status,
        headers: &headers,
        body: &body,
        utc,
    };
    classify(&response).map_or("none".into(), |refusal| {
        format!("{} {}", refusal.cause, refusal.wait.unwrap_or_default())
    })
}

#[test]
fn curl_output_reads_the_same_however_it_was_copied() {
    let clean = format!("HTTP/2 429 \nRetry-After: 7\n\n{BODY}");
    let each_line =
        |prefix: &str| format!("{prefix}{}", clean.replace('\n', &format!("\n{prefix}")));
    let copies = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n\n"),
        clean.replace("\n\n", "\n"),
        clean.replace("Retry-After", "\x1b[1mRetry-After\x1b[0m"),
        format!("\u{feff}```http\n{clean}\n```\n"),
        format!("HTTP/1.1 200 Connection established\n\nHTTP/1.1 100 Continue\n\n{clean}"),
        format!("  0     0    0     0 --:--:--     0\r100   55  100   55 --:--:--   170{clean}"),
        format!("{clean}dev@box:~$ "),
        each_line("    "),
        each_line("api-1  | "),
        each_line("2026-03-02T10:00:00.123Z "),
    ];
    let headers = [("retry-after", "7")].into_iter().collect();
    let expected = Pasted { status: Some(429), headers, body: BODY.into(), url: None };
    for copy in copies {
        assert_eq!(read_paste(&copy).as_ref(), Ok(&expected), "{copy:?}");
    }
}

#[test]
fn verbose_curl_gives_the_url_and_none_of_the_request() {
    let text = format!(
        "* Connected to llm.test\n> POST /v1/messages?key=secret HTTP/1.1\n> Host: llm.test\n\
         > x-api-key: secret\n>\n}} [90 bytes data]\n< HTTP/1.1 529 \n< x-should-retry: true\n<\n\
         {{ [55 bytes data]\n{BODY}* Connection #0 to host llm.test left intact\n"
    );
    let expected = Pasted {
        status: Some(529),
        headers: [("x-should-retry", "true")].into_iter().collect(),
        body: BODY.into(),
        url: Some("https://llm.test/v1/messages".into()),
    };
    assert_eq!(read_paste(&text), Ok(expected));
}

#[test]
fn the_command_gives_the_url_and_its_prompt_is_no_evidence() {
    let text = format!(
        "$ curl https://llm.test/openai/v1/responses?key=secret \\\n  -d '{{\n\
         \"input\": \"my credit balance is too low\"}}'\n{BODY}\n"
    );
    let pasted = read_paste(&text).unwrap();
    assert_eq!(pasted.url.as_deref(), Some("https://llm.test/openai/v1/responses"));
    assert_eq!(pasted.body, BODY);
    assert_eq!(read_paste("see https://llm.test/docs/limits").unwrap().url, None);
}

#[test]
fn a_tracebacks_source_lines_are_no_evidence() {
    let python = r#"Traceback (most recent call last):
  File "/app/ask.py", line 9, in ask
    check(TOKENS_PER_DAY, "insufficient_quota")
    ^^^^^
openai.RateLimitError: Error code: 429 - {'error': {'message': 'Rate limit exceeded. Try again in 3 seconds.'}}

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/app/main.py", line 2, in <module>
tenacity.RetryError: RetryError[<Future at 0x7f state=finished raised RateLimitError>]
"#;
    assert_eq!(cause_and_wait(python), "unknown 3s");
    let notebook = "Cell In[2], line 1\n----> 1 ask(TOKENS_PER_DAY)\n      2 rest()\n\n\
                    OverloadedError: Error code: 529";
    assert_eq!(cause_and_wait(notebook), "overloaded 0ms");
}

#[test]
fn node_prints_headers_with_its_exception() {
    let node = "RateLimitError: 429 This would exceed 900 input tokens\n  per minute.
    at APIError.generate (file:///app/tokens-per-day.mjs:59:20) {
  status: 429,
  headers: Headers { 'retry-after': '12', 'x-should-retry': 'false', 'set-cookie': 'a=b' },
}";
    assert_eq!(cause_and_wait(node), "request-too-large 12s");
    assert_eq!(read_paste(node).unwrap().headers.iter().count(), 2);
}

#[test]
fn the_last_telling_entry_of_a_log_wins_with_its_own_hint() {
    let log = "2026-03-02 10:00:01 WARN 429 on requests per min. Please try again in 2s.
2026-03-02 10:00:09 DEBUG headers [('retry-after', '41')]
2026-03-02 10:00:09 ERROR 429 on tokens per min.
2026-03-02 10:00:09 INFO Rate limited, retrying in 0.4 seconds
2026-03-02 10:00:10 INFO \"POST /ask HTTP/1.1\" 500 Internal Server Error
";
    assert_eq!(cause_and_wait(log), "tokens-rate 41s");
    let noise = "worker is idle\n".repeat(5_000);
    assert_eq!(cause_and_wait(&format!("{noise}worker says: Overloaded\n")), "overloaded 0ms");
}

#[test]
fn replies_are_not_errors_whatever_they_say() {
    let reply = r#"{"choices":[{"delta":{"content":"Error code: 429, overloaded"}}]}"#;
    let stream = format!("streaming:\ndata: {reply}\ndata: {reply}\n");
    for text in [reply, &format!("{reply}\n{reply}\n"), &stream, "hello"] {
        assert_eq!(cause_and_wait(text), "none", "{text}");
    }
    assert_eq!(cause_and_wait(&format!("{stream}data: {BODY}\n")), "slow-down 0ms");
    assert!(read_paste(" \r\n\x1b[0m").is_err());
}
