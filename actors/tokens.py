"""Guess a text's length in tokens without the model's tokenizer, erring high."""

import string

_LETTERS = string.ascii_letters.encode()
_CAPITALS = string.ascii_uppercase.encode()
_NON_ASCII = bytes(range(128, 256))


def estimate_tokens(text: str) -> int:
    data = text.encode()

    def count(kind: bytes) -> int:
        return len(data) - len(data.translate(None, kind))

    letters, wide, spaces = count(_LETTERS), count(_NON_ASCII), data.count(b" ")
    # Small vocabularies spend a token on each digit and mark, and nearly one on each byte of other scripts.
    marks = len(data) - letters - wide - spaces
    return int(letters * 0.28 + count(_CAPITALS) * 0.3 + spaces * 0.1 + wide * 0.75 + marks) + 1
