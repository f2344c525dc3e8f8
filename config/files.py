"""Read a person's file as text. Blocking: call it off the event loop."""

from pathlib import Path
from typing import BinaryIO

import webencodings

from henchmen.config.errors import BadInput, MinionError


def read_stream(stream: BinaryIO, name: str, limit: int, error: type[MinionError] = BadInput) -> str:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise error(f"{name} is larger than the limit of {limit:,} bytes")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as cause:
        line = data.count(b"\n", 0, cause.start) + 1
        raise error(f"{name} is not UTF-8 text (see line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise error(f"{name} holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | Path, limit: int, error: type[MinionError] = BadInput) -> str:
    try:
        file = Path(path).expanduser()
        if file.exists() and not file.is_file():
            raise error(f"{path} is not a regular file")
        with file.open("rb") as stream:
            return read_stream(stream, str(path), limit, error)
    except (OSError, ValueError, RuntimeError) as cause:
        raise error(f"cannot read {path}: {getattr(cause, 'strerror', None) or cause}") from None
