"""On whose behalf requests are sent, and what they have cost."""

from dataclasses import dataclass, field

from henchmen.actors.backends.base import Reply


@dataclass(slots=True)
class Spent:
    """Tokens, as the servers counted them."""

    requests: int = 0
    uncounted: int = 0  # requests whose server gave no count
    prompt: int = 0
    completion: int = 0

    def add(self, reply: Reply) -> None:
        self.requests += 1
        self.uncounted += reply.prompt_tokens is None
        self.prompt += reply.prompt_tokens or 0
        self.completion += reply.completion_tokens or 0


class Sending:
    """Counts the requests that have left the queue and are not yet answered."""

    count = 0

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_: object) -> None:
        self.count -= 1


@dataclass(kw_only=True, slots=True)
class Caller:
    sensitive: bool = True
    bulk: bool = False
    local: Spent = field(default_factory=Spent)
    cloud: Spent = field(default_factory=Spent)
    sending: Sending = field(default_factory=Sending)
