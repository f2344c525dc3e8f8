"""find_sensitive: its rules, and the check on what a model adds."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from henchmen import NotInSource, open_runtime
from henchmen.checks.personal import find_by_rule
from henchmen.checks.secrets import mask_secrets
from henchmen.evals.planted import planted
from henchmen.testing import FakeBackend
from tests.toolbox import SECRET


def found(text):
    return [(text[start:end], kind) for start, end, kind in find_by_rule(text)]


@pytest.mark.parametrize("kind", planted(random.Random(0)))
def test_each_kind_of_secret_is_masked_whole(kind):
    for seed in range(5):
        line, secret = planted(random.Random(seed))[kind]
        masked = mask_secrets(f"before\n{line}\nafter")
        assert not any(secret[at : at + 8] in masked for at in range(4, len(secret) - 7)), masked
        assert (
            masked.startswith("before\n") and masked.endswith("\nafter") and masked.count("\n") == line.count("\n") + 2
        )


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("kim.lund+shop@lamps.co.uk", "email"),
        ("åsa@räksmörgås.se", "email"),
        ("+46 70 123 45 67", "phone"),
        ("(415) 555-2671", "phone"),
        ("020 7946 0958", "phone"),
        ("4111 1111 1111 1111", "id"),
        ("378282246310005", "id"),
        ("GB82 WEST 1234 5698 7654 32", "id"),
        ("DE89370400440532013000", "id"),
        ("536-90-4399", "id"),
        ("811228-9874", "id"),
    ],
)
@pytest.mark.parametrize("around", ["{}", "It is {}.", "({})", '"{}",', "a\n{}\n12"])
def test_personal_data(value, kind, around):
    assert found(around.format(value)) == [(value, kind)]


@pytest.mark.parametrize(
    "text",
    [
        "2026-11-03 14:22:05, 03/11/2026, 20261103 and 1793715725",
        "version 10.15.7.2024, 192.168.100.200 and 3.14159265358979",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        'sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"',
        "id: 550e8400-e29b-41d4-a716-446655440000",
        "skip_validation_step = task_runner_v2_configuration; sk-learn-compatible-estimator",
        "4111 1111 1111 1112 and GB82 WEST 1234 5698 7654 33",
        'password = os.environ["DB_PASSWORD"]\ntoken = self.access_token\nAPI_KEY=${API_KEY}',
        'password: "<your password>"\nsecret = "changeme"\nThe password is required.',
        "git@github.com:a/b.git logo@2x.png @pytest.fixture",
        "postgres://user:password@localhost/db",
        "private_key: ed25519.Ed25519PrivateKey\nkey: PKCS12PrivateKeyTypes\nBoston, MA 02110-1301",
        "1 234 567.89 kr, 1,250,000",
    ],
)
def test_what_is_not_a_hit(text):
    assert found(text) == []


@given(st.text(), st.text())
def test_a_key_is_masked_whatever_stands_around_it(before, after):
    text = f"{before} {SECRET} {after}"
    assert SECRET not in mask_secrets(text)
    edges = [edge for hit in find_by_rule(text) for edge in hit[:2]]
    assert edges == sorted(edges) and edges[0] >= 0 and edges[-1] <= len(text)


async def spans(text, *answers):
    async with open_runtime(backend=FakeBackend(*answers)) as crew:
        return [(span.text, span.kind, span.by) for span in (await crew.find_sensitive(text)).spans]


async def test_a_model_adds_names_and_addresses_as_the_text_writes_them():
    reply = {"names": ["kim lund", "load_user", "2026"], "addresses": ["4 Mill Lane Leeds", "3 May 2026"]}
    assert await spans("Kim Lund, kim@lamps.se, 4 Mill Lane, Leeds, ran load_user on 3 May 2026", reply) == [
        ("Kim Lund", "name", "model"),
        ("kim@lamps.se", "email", "rule"),
        ("4 Mill Lane, Leeds", "address", "model"),
    ]


async def test_a_name_that_the_text_lacks_is_an_error():
    with pytest.raises(NotInSource):
        await spans("Nobody is here", lambda _: {"names": ["Kim Lund"], "addresses": []})
