"""The workspace agent with a read tool of the host's own: python examples/read_tool.py"""

from pathlib import Path

import trio

from henchmen import ReadTool, WorkspaceAgent, open_runtime

SHOP = Path(__file__).parent / "shop"


def count_tickets() -> int:
    """Count the open support tickets."""
    return len((SHOP / "tickets.csv").read_text(encoding="utf-8").splitlines()) - 1


async def main() -> None:
    async with open_runtime() as crew:
        agent = WorkspaceAgent(crew, SHOP, read_tools=[ReadTool("count_tickets", count_tickets)])
        outcome = await agent.run("Count the open support tickets.", read_only=True)
        print(outcome.response or outcome.error)


if __name__ == "__main__":
    trio.run(main)
