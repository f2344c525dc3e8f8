"""Replace secrets and structured personal data with placeholders. One value always gets the same one."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from henchmen.checks.personal import find_by_rule
from henchmen.checks.secrets import Hit, without_overlaps

MIN_REPEATED_CHARS = 8  # a shorter value would turn up by chance
MAX_REPEATED = 500
# A name is made of words. A line of base64 that ends in = is not.
_NAME = r"(?:[A-Z][A-Z0-9_]*|[a-z_][a-z0-9_.-]*|(?:[A-Za-z]?[a-z]{2,}[_.-]?)++[A-Z]{0,3})"
_ENTRY = re.compile(
    rf"""(?mx) ^ (?: \[[\w .:/@-]{{1,60}}\] [ \t]* $
    | (?: [#;]? [ \t]* (?:export[ \t]+|-[ ])? (?=[^\n=:]{{1,60}}[=:]) {_NAME} [ \t]* (?: =(?!=) | :(?=\s|\Z) ) )? [ \t]*
      (?P<value> [|>][+-]? (?P<block> (?:\n(?:[ \t][^\n]*)?)+ )
      | (?: \"\"\"(?s:.*?)(?:\"\"\"|\Z) | "(?:\\(?s:.)|[^"\\])*+"? | '[^']*+'? | `[^`]*+`? )? (?:\\\n|[^\n])*+ ) )"""
)


class Redactor:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._known: dict[str, str] = {}

    def text(self, text: str) -> str:
        hits = find_by_rule(text)
        # A password is known by the name before it, but may stand elsewhere without one.
        secrets = {
            text[start:end] for start, end, kind in hits if kind == "secret" and end - start >= MIN_REPEATED_CHARS
        }
        for value in sorted(secrets, key=len)[:MAX_REPEATED]:
            hits += [Hit(*found.span(), "secret") for found in re.finditer(re.escape(value), text)]
        return self._replaced(text, hits)

    def settings(self, text: str) -> str:
        """For a file of credentials: only the names of settings and sections stay."""
        try:
            tree = json.loads(text)
            if isinstance(tree, dict):
                return json.dumps(self._emptied(tree), indent=2, ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
        return self._replaced(text, [*find_by_rule(text), *_values(text)])

    def _emptied(self, node: object) -> object:
        if isinstance(node, dict):
            return {self.text(key): self._emptied(value) for key, value in node.items()}
        if isinstance(node, list):
            return [self._emptied(value) for value in node]
        return node if node in (None, "") else self._placeholder(str(node), "other")

    def _replaced(self, text: str, hits: list[Hit]) -> str:
        """The text keeps its number of lines."""
        pieces, at = [], 0
        for start, end, kind in without_overlaps(hits):
            pieces += [text[at:start], self._placeholder(text[start:end], kind), "\n" * text.count("\n", start, end)]
            at = end
        return "".join(pieces) + text[at:]

    def _placeholder(self, value: str, kind: str) -> str:
        kind = "value" if kind == "other" else kind
        key = re.sub(r"[\s().-]", "", value) if kind in ("phone", "id") else value.strip("\"'")
        key = key.lower() if kind == "email" else key
        if key not in self._known:
            self.counts[kind] += 1
            self._known[key] = f"[{kind.upper()}_{self.counts[kind]}]"
        return self._known[key]


def _values(text: str) -> Iterator[Hit]:
    for found in _ENTRY.finditer(text):
        if (found["value"] or "").strip():
            yield Hit(found.start("value"), found.start("value") + len(found["value"].rstrip()), "other")
