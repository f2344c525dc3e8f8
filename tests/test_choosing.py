"""Choosing by log-probabilities, against fake servers on real sockets."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from henchmen import Machine, Route, Settings, Shortcut, open_runtime
from henchmen.actors.probabilities import likeliest
from tests.helpers import LABELS, TEXT, classify, once
from tests.servers import LlamaServer, LMStudio, Ollama, OpenAI, Raw, SystemOne, Tokens, completion, text_of

BLANKS = ("N/A", "", "some text")


def model(odds, blank=None, written=None, **after):
    """`odds` for a text, `blank` for one that says nothing, `after` for a reply already begun."""

    def answer(body):
        if not body.get("logprobs"):
            return written
        if body["messages"][-1]["role"] == "assistant":
            return Tokens(after[body["messages"][-1]["content"]])
        return Tokens((blank or dict.fromkeys(odds, 1 / len(odds))) if text_of(body) in BLANKS else odds)

    return answer


@pytest.mark.parametrize("kind", [Ollama, LlamaServer, OpenAI])
async def test_one_token_gives_a_label_and_its_confidence(serve, kind):
    server = serve(kind(model({"Ship": 0.5, " shipping": 0.1, "bill": 0.2, "The": 0.2}, {"bill": 0.5, "ship": 0.5})))
    assert (await classify(server.settings())).to_json() == {"label": "shipping", "confidence": 0.75}
    assert {body.get("max_tokens") or body["options"]["num_predict"] for body in server.chats} == {1}


async def test_a_leaning_is_divided_out_and_measured_once(serve):
    server = serve(Ollama(model({"billing": 0.6, "shipping": 0.4}, {"billing": 0.9, "shipping": 0.1})))
    async with open_runtime(server.settings()) as crew:
        results = [await crew.classify(f"text {number}", LABELS) for number in range(40)]
    # Forty of one label in a row move nothing, so a skewed batch is safe.
    assert {(result.label, result.confidence) for result in results} == {("shipping", results[0].confidence)}
    assert len(server.chats) == len(BLANKS) + 40


@pytest.mark.parametrize("labels", [["spam", "other"], ["spam", "sales", "other"]])
async def test_a_label_that_rightly_fits_an_empty_text_can_still_win(serve, labels):
    blank = {"other": 0.9998, "spam": 0.0001, "sales": 0.0001}
    server = serve(Ollama(model({"other": 0.97, "spam": 0.02, "sales": 0.01}, blank)))
    assert (await classify(server.settings(), labels=labels)).label == "other"


CARDS = ["card_lost", "card_late", "card", "refund"]
OPENING = {"card": 0.9, "refund": 0.1}


@pytest.mark.parametrize(
    ("then", "label"), [({" late": 0.8, " lost": 0.2}, "card_late"), ({"<|im_end|>": 0.8, " lost": 0.2}, "card")]
)
async def test_labels_that_share_a_start_are_told_apart_by_the_next_token(serve, then, label):
    result = await classify(serve(Ollama(model(OPENING, card=then))).settings(), labels=CARDS)
    assert result.label == label
    assert 0.5 < result.confidence < 0.8


async def test_a_server_that_cannot_continue_a_reply_is_asked_for_json_among_those_left(serve):
    server = serve(OpenAI(model(OPENING, written={"label": "card_late"})))
    assert (await classify(server.settings(), labels=CARDS)).to_json() == {"label": "card_late"}
    assert server.chats[-1]["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"] == CARDS[:3]


async def test_a_token_may_be_part_of_a_character(serve):
    server = serve(Ollama(model({"配".encode()[:2]: 0.7, "請".encode()[:1]: 0.3})))
    assert (await classify(server.settings(), labels=["請求", "配送"])).label == "配送"


async def test_labels_may_outnumber_the_tokens_reported(serve):
    labels = [f"{one}{other}x" for one in "abcdefghij" for other in "abcdefghij"]
    server = serve(Ollama(model({"jcx": 0.9, "aax": 0.05}, {"aax": 0.2, "abx": 0.2})))
    assert (await classify(server.settings(), labels=labels)).label == "jcx"


async def test_labels_that_differ_only_in_case_are_written_out(serve):
    server = serve(Ollama(model({"us": 0.9, "x": 0.1}, written={"label": "US"})))
    assert (await classify(server.settings(), labels=["us", "US"])).to_json() == {"label": "US"}


async def test_a_model_that_says_something_else_is_asked_for_json(serve):
    server = serve(Ollama(model({"Sure": 0.95, "bill": 0.01}, written={"label": "shipping"})))
    assert (await classify(server.settings())).to_json() == {"label": "shipping"}


def refuses(body):
    return Raw(400, {"error": {"message": "logprobs is not supported"}}) if "logprobs" in body else {"label": "billing"}


@pytest.mark.parametrize(("kind", "answer"), [(LMStudio, {"label": "billing"}), (OpenAI, refuses)])
async def test_without_log_probabilities_no_confidence_is_made_up_and_they_are_not_asked_for_again(serve, kind, answer):
    server = serve(kind(answer))
    async with open_runtime(server.settings()) as crew:
        for text in ("one", "two"):
            assert (await crew.classify(text, LABELS)).to_json() == {"label": "billing"}
    assert ["logprobs" in body for body in server.chats] == [True, False, False]


def with_shortcut(first, voter, tool="classify", **keys):
    return Settings(
        machine=Machine(meta=True),
        models={"voter": voter.model(), "first": first.model(**keys)},
        routes={tool: Route(fast="voter", shortcut=Shortcut(model="first", min_confidence=0.9))},
    )


@pytest.mark.parametrize(("odds", "label"), [(0.95, "billing"), (0.7, "shipping")])
async def test_a_shortcut_answers_alone_only_when_it_is_sure(serve, odds, label):
    first, voter = serve(Ollama(model({"bill": odds, "ship": 1 - odds}))), serve(LMStudio({"label": "shipping"}))
    result = await classify(with_shortcut(first, voter))
    assert (result.label, bool(voter.chats)) == (label, result.meta["shortcut"]["escalated"])


async def test_the_false_certainty_of_speculative_decoding_takes_no_shortcut(serve):
    def drafted(body):
        certain = [{"token": "billing", "logprob": 0.0, "top_logprobs": []}]
        if not body.get("logprobs"):
            return {"label": "billing"}
        if text_of(body) == TEXT:
            return Raw(200, completion("billing", logprobs=certain))
        return Tokens({"bill": 0.5, "ship": 0.5})

    result = await classify(with_shortcut(serve(LlamaServer(drafted)), serve(LMStudio({"label": "shipping"}))))
    assert (result.label, result.meta["shortcut"]["confidence"]) == ("shipping", None)


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ({"choice": "billing", "confidence": 0.97}, "billing"),
        ({"choice": "billing", "confidence": 7}, "shipping"),
        ({"choice": "billing"}, "shipping"),
        ({"choice": "spam", "confidence": 0.97}, "shipping"),
    ],
)
async def test_a_decision_model_is_a_shortcut_when_its_answer_is_valid(serve, answer, label):
    first, voter = serve(SystemOne(answer)), serve(LMStudio({"label": "shipping"}))
    result = await classify(with_shortcut(first, voter, kind="decision"), descriptions={"billing": "money"})
    assert result.label == label
    assert first.chats[0]["state"] == TEXT
    assert first.chats[0]["questions"]["label"]["criteria"] == {"billing": "money", "shipping": "shipping"}


async def test_a_decision_models_verdict_gets_its_quote_from_the_source(serve):
    first, voter = serve(SystemOne({"choice": "supported", "confidence": 0.97})), serve(LMStudio("unused"))
    settings = with_shortcut(first, voter, "grounded", kind="decision")
    result = await once(settings, "grounded", "The shop sells maps", "It opens at nine. The shop has maps.")
    assert (result.verdict, result.quote, result.confidence) == ("supported", "The shop has maps.", 0.97)


WORDS = st.text("abc ", min_size=1, max_size=3).map(str.encode)


@given(st.lists(st.tuples(WORDS, st.floats(-900, 1)), max_size=20), st.sets(WORDS, min_size=2), st.booleans())
def test_any_tokens_give_offered_options_and_a_probability(candidates, words, opening):
    spellings = {word.decode(): word for word in words}
    if step := likeliest(candidates, spellings, None, opening=opening):
        assert step[0] and set(step[0]) <= spellings.keys()
        assert 0 <= step[1] <= 1 or math.isclose(step[1], 1)
