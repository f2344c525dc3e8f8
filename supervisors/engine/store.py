"""Where built-in models are kept. A model's folder appears, by a rename, only once it is whole."""

import re
from pathlib import Path

from henchmen.config.errors import BadConfig

GGUF_NAME = "model.gguf"
ENCODER_FILES = ("onnx/model.onnx", "tokenizer.json")
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(/(?P<file>(\w[\w.-]*/)*\w[\w.-]*\.gguf))?", re.IGNORECASE)


def hub_parts(name: str) -> tuple[str, str | None]:
    """The repository and, for `owner/repository/file.gguf`, the file."""
    found = _HUB_NAME.fullmatch(name)
    if found is None or found["repo"].lower().endswith(".gguf"):
        raise BadConfig(f"the builtin model '{name}' is not on this disk, nor a hub name such as owner/model")
    return found["repo"], found["file"]


def place_of(name: str, cache_dir: Path, *, encoder: bool) -> Path:
    """The model's GGUF file, or an encoder's folder. It may not exist yet. Blocking."""
    local = Path(name).expanduser()
    if (local / ENCODER_FILES[0] if encoder else local).is_file():
        return local.resolve()
    hub_parts(name)
    folder = cache_dir / ("encoders" if encoder else "models") / name.replace("/", "--")
    return folder if encoder else folder / GGUF_NAME
