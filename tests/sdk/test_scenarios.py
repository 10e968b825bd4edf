"""Ways to meet a rate limit with the real SDK, each of which is easy to misjudge."""

import json
import sys
from dataclasses import dataclass

import pytest

from harness.lab import SIMULATED, SUITE

ACCOUNT = "[[limit]]\nrpm = 120\ntpm = '100k'\nwindow = '60s'"


def fault(name, **fields):
    lines = [f"{key.replace('_', '-')} = {value!r}" for key, value in fields.items()]
    return "\n".join(["[[fault]]", f"name = {name!r}", *lines])


@dataclass
class Played:
    report: dict
    events: list
    # By the app's own count.
    lost: int

    def judged(self):
        found = {f"{each['severity']} {each['rule']}" for each in self.report["findings"]}
        return self.report["verdict"], found

    def failures(self):
        return {each["rule"] for each in self.report["findings"] if each["severity"] == "fail"}

    def finding(self, rule):
        return next(each for each in self.report["findings"] if each["rule"] == rule)


@pytest.fixture
def play(throttlelab, tmp_path):
    def play(scenario, preset):
        (tmp_path / "preset.toml").write_text(f"version = 1\n{preset}")
        options = ("--preset", "preset.toml", "--record", "run.jsonl", "--seed", "1")
        app = (sys.executable, SUITE / "apps/scenarios.py", scenario)
        gateway = {"OPENAI_BASE_URL": "https://api.llm.test/v1"}
        ran = throttlelab("run", *SIMULATED, *options, "--", *app, env=gateway)
        assert ran.returncode == 0, ran.stderr
        report = json.loads(throttlelab("report", "run.jsonl", "--format", "json").stdout)
        events = [json.loads(line) for line in (tmp_path / "run.jsonl").read_text().splitlines()]
        return Played(report, events, int(ran.stdout))

    return play


@pytest.mark.parametrize("scenario", ["distinct-batch", "identical-batch"])
def test_a_batch_over_the_limit_loses_calls_and_is_not_accused(play, scenario):
    played = play(scenario, ACCOUNT)
    assert (played.report["verdict"], played.report["calls"]) == ("pass", 140)
    assert played.finding("lost-call")["count"] == played.report["lost_calls"] == played.lost


def test_a_batch_inside_an_outer_loop(play):
    played = play("batch-in-outer-loop", ACCOUNT)
    assert (played.report["verdict"], played.report["calls"]) == ("fail", 140)
    assert played.failures() == {"nested-retries"}


def test_five_identical_obedient_calls(play):
    played = play("five-identical", fault("requests-rate", count=5, retry_after="2s"))
    assert (played.judged(), played.report["calls"]) == (("pass", set()), 5)


@pytest.mark.parametrize(
    ("name", "rule"), [("requests-rate", "early-retry"), ("usage-limit", "retried-terminal")]
)
def test_samples_of_one_prompt_that_are_all_refused(play, name, rule):
    played = play("samples", fault(name))
    assert played.judged() == ("pass", {f"warn {rule}"})
    assert "not separate calls" in played.finding(rule)["message"]


def test_samples_of_one_prompt_are_told_from_a_loop_once_one_succeeds(play):
    played = play("samples", fault("requests-rate", count=2, retry_after="5s"))
    assert (played.failures(), played.report["calls"]) == (set(), 5)


def test_a_loop_that_retries_early_until_it_succeeds(play):
    played = play("own-loop", fault("requests-rate", count=2, retry_after="5s"))
    assert played.judged() == ("fail", {"fail early-retry"})


def test_three_tries_around_three(play):
    played = play("outer-loop", fault("requests-rate", retry_after="1s"))
    assert played.judged() == ("fail", {"fail nested-retries"})
    assert "3 app \N{MULTIPLICATION SIGN} 3 SDK = 9" in played.finding("nested-retries")["message"]


def test_an_outer_wait_shorter_than_the_hint(play):
    played = play("hasty-outer-loop", fault("requests-rate", count=3, retry_after="2s"))
    early = played.finding("early-retry")
    assert (played.report["verdict"], early["severity"]) == ("fail", "fail")
    assert "outer loop" in early["message"]


def test_retries_at_once_with_a_changing_prompt(play):
    played = play("changing-prompt", fault("requests-rate", retry_after="5s"))
    assert (played.report["verdict"], played.failures()) == ("fail", {"hammering"})


def test_new_requests_during_a_wait(play):
    played = play("new-requests", fault("requests-rate", retry_after="5s"))
    assert played.judged() == ("pass", {"warn ignored-cooldown"})


def test_a_quota_error_tried_nine_times(play):
    played = play("outer-loop", fault("usage-limit"))
    assert (played.judged(), played.report["attempts"]) == (("fail", {"fail retried-terminal"}), 9)


def test_stopping_at_a_quota_error(play):
    played = play("one-try", fault("usage-limit"))
    assert (played.judged(), played.lost) == (("pass", set()), 1)


def test_a_truncated_stream_that_the_app_detects(play):
    played = play("read-stream", fault("stream-truncate", count=1))
    assert (played.judged(), played.lost) == (("pass", set()), 1)


def test_a_stream_replayed_after_output(play):
    played = play("replay-stream", fault("stream-cut", count=1))
    assert played.judged() == ("pass", {"warn replayed-stream"})


def test_no_request(play):
    assert play("nothing", ACCOUNT).judged() == ("inconclusive", set())


def test_ten_calls_at_once_with_one_refused(play):
    played = play("ten-at-once", fault("requests-rate", count=1))
    assert (played.judged(), played.report["attempts"]) == (("pass", set()), 11)


def test_a_cap_above_the_whole_token_limit(play):
    [end] = [event["end"] for event in play("huge-cap", ACCOUNT).events if "end" in event]
    assert (end["refusal"]["cause"], end["refusal"]["advice"]) == ("request-too-large", "shrink")
    assert "wait" not in end["refusal"]
    assert "retry-after" not in json.dumps(end["headers"])
