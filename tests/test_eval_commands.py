"""quick, models, confidence and smoke, against scripted servers."""

import json

import pytest

from henchmen.evals.main import main
from tests.servers import Raw, Tokens, text_of
from tests.toolbox import obliging

CASES = [{"text": f"text {n}", "labels": ["a", "b"], "expected": "ab"[n % 4 == 3]} for n in range(8)]


@pytest.fixture
def run(tmp_path, capsys):
    def command(*arguments, **cases):
        (tmp_path / "cases.json").write_text(json.dumps(cases))
        status = main([*arguments, *(["--data", str(tmp_path / "cases.json")] if cases else [])])
        return status, json.loads(capsys.readouterr().out)

    return command


def test_quick_scores_and_appends_a_line(ollama, run, tmp_path, monkeypatch):
    ollama(obliging)
    monkeypatch.setenv("MINION_ACCURACY_LOG", str(tmp_path / "accuracy"))
    status, figures = run("quick", classify=CASES, ask=[{"q": "Why?", "kind": "false"}])
    assert (status, figures["tools"]["classify"]["score"], figures["tools"]["ask"]["skipped"]) == (0, 0.75, 1)
    assert json.loads((tmp_path / "accuracy").read_text())["tools"] == figures["tools"]
    status, figures = run("quick", "--budget-s", "0")
    assert (status, figures["partial"]) == (2, True)


def test_every_packaged_case_can_be_marked(ollama, run):
    ollama(obliging)
    figures = run("models")[1]["default"]
    assert len(figures) >= 7 and all(tool["scored"] >= 5 and not tool["other_errors"] for tool in figures.values())


def test_models_waits_out_a_rate_limit(ollama, run):
    ollama(*[Raw(429, {"error": "slow down"}, {"Retry-After": 0.01})] * 3, obliging)
    figures = run("models", "--max-calls", "default=4", classify=CASES)[1]["default"]["classify"]
    assert (figures["correct"], figures["scored"], figures["rate_limits"]) == (3, 4, 1)


@pytest.mark.parametrize("holds", [True, False])
def test_a_threshold_is_chosen_on_one_split_and_checked_on_the_other(ollama, run, holds):
    def answer(body):
        sure = float(text_of(body)) if text_of(body).startswith("0.") else 0.5
        return Tokens({"a": sure, "b": 1 - sure})

    ollama(answer)
    cases = [
        {"text": f"{n / 100}", "labels": ["a", "b"], "split": split, "expected": "ab"[n < 70 or wrong]}
        for n in range(51, 100)
        for split, wrong in (("dev", False), ("test", not holds))
    ]
    figures = run("confidence", classify=cases)[1]
    assert (figures["min_confidence"], figures["holds"]) == (0.7, holds)


@pytest.mark.parametrize(("answer", "status"), [(obliging, 0), ("BANANA", 1)])
def test_smoke_tells_whether_the_schema_holds(ollama, run, answer, status):
    ollama(answer)
    assert run("smoke", "ollama", "tiny", "--repeat", "1")[0] == status
