"""Skills: named instructions in YAML files, which an agent can call up. Blocking."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import yaml
from msgspec import Struct

from henchmen.config.errors import BadInput
from henchmen.config.files import read_text
from henchmen.config.typed import typed

MAX_SKILLS = 100
MAX_SKILL_BYTES = 50_000

log = logging.getLogger("henchmen")


class Triggers(Struct, frozen=True):
    keywords: tuple[str, ...] = ()
    file_patterns: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()


class Skill(Struct, frozen=True):
    name: str
    description: str
    instructions: str
    version: str | float = "1"
    tags: tuple[str, ...] = ()
    examples: tuple[str | dict[str, str], ...] = ()
    triggers: Triggers = Triggers()

    def fits(self, task: str, files: Sequence[str], labels: Sequence[str]) -> bool:
        triggers = self.triggers
        return (
            any(word.casefold() in task.casefold() for word in triggers.keywords)
            or any(fnmatch(name, pattern) for pattern in triggers.file_patterns for name in files)
            or bool({each.casefold() for each in triggers.labels} & {each.casefold() for each in labels})
        )


class _NoAliases(yaml.SafeLoader):
    """A few of them can stand for a huge text."""

    def fetch_alias(self) -> None:
        raise yaml.YAMLError("aliases are not allowed")


def load_skills(own: Path, work: Path) -> dict[str, Skill]:
    """The user's win over the repository's."""
    theirs = [file for file in _files(work / ".minions/skills") if file.resolve().is_relative_to(work)]
    skills = {}
    for file in (*theirs, *_files(own.expanduser())):
        try:
            skill = typed(yaml.load(read_text(file, MAX_SKILL_BYTES), _NoAliases), Skill, "", BadInput)
            skills[skill.name] = skill
        except (BadInput, yaml.YAMLError, RecursionError, ValueError) as cause:
            log.warning("the skill %s is left out: %s", file.name, " ".join(str(cause).split())[:200])
    return skills


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*") if file.suffix in (".yaml", ".yml"))[:MAX_SKILLS]
