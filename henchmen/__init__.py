"""Hand bounded work to small, local models, and check every answer in code.

    async with henchmen.open_runtime() as crew:
        result = await crew.classify("Card was charged twice", labels=["billing", "shipping"])

A call goes face (cli, mcp, runtime) -> tools -> actors (route, queue, backend) -> checks.
"""

from typing import TYPE_CHECKING

from henchmen.config.errors import (
    BackendError,
    BadConfig,
    BadInput,
    Busy,
    Down,
    Empty,
    InputTooLong,
    Invented,
    LoadFailed,
    MinionError,
    NoQuorum,
    NotInSource,
    Privacy,
    RateLimited,
    SchemaError,
    SoftFailure,
    TooLong,
)
from henchmen.config.settings import Limits, Machine, Model, Route, Settings, Shortcut
from henchmen.supervisors.progress import Progress
from henchmen.tools.classify import Classification
from henchmen.tools.extract import Extraction
from henchmen.tools.grounded import Grounding
from henchmen.tools.summarize import Summary
from henchmen.tools.tool import Result

__version__ = "0.1.0"
__all__ = [
    "BackendError", "BadConfig", "BadInput", "Busy", "Classification", "Down", "Empty", "Extraction", "Grounding",
    "InputTooLong", "Invented", "Limits", "LoadFailed", "Machine", "MinionError", "Model", "NoQuorum", "NotInSource",
    "Privacy", "Progress", "RateLimited", "Result", "Route", "Runtime", "SchemaError", "Settings", "Shortcut",
    "SoftFailure", "Summary", "TooLong", "open_runtime",
]  # fmt: skip

if TYPE_CHECKING:
    from henchmen.runtime import Runtime, open_runtime
else:

    def __getattr__(name: str) -> object:
        # These bring in trio and httpx, which `henchmen --help` has no need of.
        if name in ("Runtime", "open_runtime"):
            from henchmen import runtime

            return getattr(runtime, name)
        raise AttributeError(f"module 'henchmen' has no attribute {name!r}")
