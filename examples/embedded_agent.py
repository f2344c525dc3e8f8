"""One Minion that answers several questions at once, on a trio app's runtime: python examples/embedded_agent.py"""

from pathlib import Path

import trio

from henchmen import Minion, Runtime, open_runtime

TERMS = Path(__file__).parent / "shop" / "terms.md"
QUESTIONS = "How long is the notice period?", "How long is the guarantee?"

clerk = Minion("default", tools=["lookup"], system_prompt=f"Use lookup, with the source {TERMS}", verbose=False)


async def answer(crew: Runtime, question: str) -> None:
    print(question, await clerk.run(question, runtime=crew))


async def main() -> None:
    async with open_runtime() as crew, trio.open_nursery() as nursery:
        for question in QUESTIONS:
            nursery.start_soon(answer, crew, question)


if __name__ == "__main__":
    trio.run(main)
