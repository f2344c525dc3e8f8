"""Batches, and the tools that read files."""

import os

import pytest

from henchmen import BackendError, BadInput, Down, Item, Limits, Machine, Route, Settings, open_runtime
from henchmen.testing import FakeBackend
from tests.helpers import LABELS, fields, local, once, roster
from tests.toolbox import SECRET

ITEMS = [Item(f"id{n}", f"text {n}") for n in range(6)]


def by_word(asked):
    return {"label": "shipping" if "parcel" in asked.prompt else "billing"}


def outcomes(batch):
    return {row.id: row.label or row.error["code"] for row in batch.results}


async def test_rows_keep_their_order_and_their_own_errors():
    items = [Item("z", "parcel"), Item("blank", " "), Item("odd", "odd"), Item("a", "card")]
    fake = FakeBackend(lambda asked: "?" if "odd" in asked.prompt else by_word(asked))
    batch = await once(None, "classify_batch", items, LABELS, backend=fake)
    assert list(outcomes(batch).items()) == [
        ("z", "shipping"), ("blank", "MINION_BAD_INPUT"), ("odd", "MINION_SCHEMA"), ("a", "billing"),
    ]  # fmt: skip
    assert (batch.ok, batch.failed) == (2, 2)


async def test_a_server_that_is_down_stops_the_rest(autojump_clock):
    fake = FakeBackend({"label": "billing"}, BackendError("odd"), lambda _: Down("gone"), delay=1)
    rows = (await once(None, "classify_batch", ITEMS, LABELS, backend=fake)).results
    said = sorted(row.label or row.error["message"] for row in rows)
    assert said == ["billing", "gone", *["not attempted: gone"] * 3, "odd"] and len(fake.asked) == 3


async def test_a_rate_limit_stops_the_rest_and_says_when_to_come_back(autojump_clock):
    fake = FakeBackend(by_word, delay=1)
    batch = await once(roster(local("a", limits=Limits(rpm=2))), "classify_batch", ITEMS, LABELS, backend=fake)
    assert (batch.ok, len(fake.asked)) == (2, 2)
    assert all(row.error["code"] == "MINION_RATE_LIMITED" and row.error["retry_after"] for row in batch.results[2:])


async def test_votes_run_model_by_model(autojump_clock):
    fake = FakeBackend(by_word, delay=1)
    await once(roster(local("a"), local("b"), fast=("a", "b")), "classify_batch", ITEMS, LABELS, backend=fake)
    assert "".join(each.model for each in fake.asked) in ("aaaaaabbbbbb", "bbbbbbaaaaaa")


async def test_a_long_item_is_read_to_its_end():
    fake = FakeBackend(lambda asked: {"labels": ["shipping"] if "parcel" in asked.prompt else []}, context=1024)
    (row,) = (await once(None, "tag_batch", [Item("a", "Filler. " * 9000 + "parcel")], LABELS, backend=fake)).results
    assert row.labels == ["shipping"] and row.chunks > 4


@pytest.mark.parametrize(("items", "labels"), [([], LABELS), (ITEMS * 2, LABELS), (ITEMS, ["a", "a"])])
async def test_bad_arguments_fail_before_any_item(items, labels):
    with pytest.raises(BadInput):
        await once(None, "classify_batch", items, labels, backend=FakeBackend())


@pytest.mark.skipif(os.name == "nt", reason="it makes links")
async def test_files_are_matched_inside_their_folder(tmp_path):
    folder = tmp_path / "courrier reçu"
    (folder / "é").mkdir(parents=True)
    files = {"b.txt": b"parcel", "é/a.txt": "card".encode("utf-16"), ".hidden.txt": b"x", "old.txt": b"caf\xe9"}
    for name, content in (files | {"../outside.txt": b"x"}).items():
        (folder / name).write_bytes(content)
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    async with open_runtime(backend=FakeBackend(by_word)) as crew:
        batch = await crew.classify_files(str(folder), "**/*.txt", LABELS)
        assert outcomes(batch) == {"b.txt": "shipping", "old.txt": "MINION_BAD_INPUT", "é/a.txt": "billing"}
        assert "not UTF-8" in batch.results[1].error["message"]
        for pattern in ("../*.txt", str(tmp_path / "*.txt"), "*.md"):
            with pytest.raises(BadInput):
                await crew.classify_files(str(folder), pattern, LABELS)


@pytest.mark.parametrize("name", [".env", ".ssh/config", "server.PEM", ".aws/credentials", ".netrc"])
async def test_a_credential_store_is_read_only_by_choice(tmp_path, name):
    file = tmp_path / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("card")
    (tmp_path / "notes.txt").symlink_to(file)
    for path in (file, tmp_path / "notes.txt"):
        with pytest.raises(BadInput, match="credentials"):
            await once(None, "classify_file", str(path), LABELS, backend=FakeBackend())
    settings = Settings(machine=Machine(allow_credentials=True))
    assert (await once(settings, "classify_file", str(file), LABELS, backend=FakeBackend(by_word))).label == "billing"


async def test_roots_bound_every_tool_that_reads(tmp_path, repository):
    (tmp_path / "open").mkdir()
    (tmp_path / "open/link").symlink_to(repository.folder / "README")
    async with open_runtime(Settings(machine=Machine(roots=(str(tmp_path / "open"),))), backend=FakeBackend()) as crew:
        for tool, arguments in {
            "summarize_file": [str(tmp_path / "open/link")],
            "tag_files": [repository.path, "*", LABELS],
            "scan_diff": [repository.path, "start"],
            "commit_message_staged": [repository.path],
        }.items():
            with pytest.raises(BadInput, match="roots"):
                await getattr(crew, tool)(*arguments)


async def test_a_secret_in_a_file_comes_back_masked_unless_a_person_asks(tmp_path):
    (tmp_path / "a.txt").write_text(f"token: {SECRET} end")
    fake = FakeBackend(lambda asked: {"token": asked.prompt.partition("token: ")[2].split()[0]})
    async with open_runtime(backend=fake) as crew:
        arguments = str(tmp_path / "a.txt"), fields(token="string")
        assert (await crew.extract_file(*arguments)).data == {"token": "ghp_********"}
        assert (await crew.extract_file(*arguments, unmask=True)).data == {"token": SECRET}


async def test_a_tool_that_no_model_serves_fails_as_a_whole():
    settings = Settings(models={"a": local("a", caps=("classify",))}, routes={"classify": Route()})
    with pytest.raises(BadInput, match="no model serves tag"):
        await once(settings, "tag_batch", ITEMS, LABELS, backend=FakeBackend())
