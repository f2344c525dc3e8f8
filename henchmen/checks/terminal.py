"""Make text safe to show in a terminal."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """A text or a model must not be able to send commands to the terminal, or to reorder what it shows."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
