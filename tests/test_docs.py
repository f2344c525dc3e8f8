"""The docs' code works, and the generated page is current."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_reference_matches_the_tools(capsys):
    runpy.run_path(str(ROOT / "scripts/write_reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/reference.md").read_text(encoding="utf-8")


def test_the_embedding_examples_run(ollama, capsys):
    ollama({"label": "billing"})
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/embedding.md").read_text(encoding="utf-8"), re.S):
        exec(code, names)
    names["trio"].run(names["test_a_double_charge_goes_to_billing"])
    runpy.run_path(str(ROOT / "examples/triage.py"), run_name="__main__")
    assert capsys.readouterr().out.count("billing") == 1 + 3
