"""read_redacted."""

import json
import random

import pytest

from henchmen import BadInput, Machine, Settings
from henchmen.evals.planted import planted
from tests.helpers import once
from tests.toolbox import SECRET


async def redacted(file, text, settings=None):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return (await once(settings or Settings(), "read_redacted", str(file))).text


async def test_one_value_has_one_placeholder(tmp_path):
    text = (
        f"Kim <kim@lamps.se>, +46 70 123 45 67, {SECRET}\nKIM@lamps.se or ola@lamps.se, 4111 1111 1111 1111\n"
        'db_password = "Tr0ub4dor&3"\nconnect("Tr0ub4dor&3") on 2026-11-03'
    )
    assert await redacted(tmp_path / "a.txt", text) == (
        "Kim <[EMAIL_1]>, [PHONE_1], [SECRET_1]\n[EMAIL_1] or [EMAIL_2], [ID_1]\n"
        'db_password = "[SECRET_2]"\nconnect("[SECRET_2]") on 2026-11-03'
    )


async def test_a_dotenv_keeps_its_names_only(tmp_path):
    text = 'HOST=hush\n\nexport B="hush"\n# OLD=hush2\nEMPTY=\n'
    assert await redacted(tmp_path / ".env", text) == (
        "HOST=[VALUE_1]\n\nexport B=[VALUE_1]\n# OLD=[VALUE_2]\nEMPTY=\n"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env.local", 'A="one\nhush=hush\nhush"\nB=hush \\\nhush=1\n# was hush\nC=\'hush\nhush\nD=hush'),
        ("prod.env", "CERT=aGVsbG8\nhushQ2Fy9XbA==\nhush8Zk3PqL0=\n"),
        (".aws/credentials", "[default]\naws_secret_access_key = hush\n"),
        ("Chrome Passwords.csv", "name,url,username,password\nhush,https://hush.test,hush,hush"),
        ("secrets.prod.yaml", "pin: hush"),
        (".env-production", "PIN=hush"),
        (".netrc", "machine hush login hush password hush"),
        (".pgpass", "hush:5432:hush:hush:hush"),
        (".git-credentials", "https://hush:hush@hush.example"),
        (".npmrc", "//registry.example/:_authToken=hush"),
        ("secrets.yaml", "db:\n  pin: hush\n  note: |\n    hush: hush\n\n    hush\nlist:\n  - hush\n"),
        ("credentials.json", json.dumps({"a": {"b": ["hush", 1234]}, "c": "hush"})),
        ("id_rsa", planted(random.Random(0))["OpenSSH private key"][1].replace("\n", "\nhush", 1)),
    ],
)
async def test_no_value_of_a_credentials_file_is_left(tmp_path, name, text):
    shown = await redacted(tmp_path / name, text)
    assert "hush" not in shown and "1234" not in shown and "_1]" in shown


async def test_it_fails_rather_than_return_a_part(tmp_path):
    with pytest.raises(BadInput, match="limit"):
        await redacted(tmp_path / "a.txt", "word " * 50, Settings(machine=Machine(max_file_bytes=100)))
