"""Sort support messages into queues, all at once: python examples/triage.py"""

import trio

import henchmen

QUEUES = ["billing", "shipping", "login"]
MESSAGES = [
    "I was billed twice for my subscription.",
    "The parcel has been stuck at the depot for a week.",
    "I forgot my password and cannot sign in.",
]


async def triage(crew: henchmen.Runtime, message: str) -> None:
    try:
        queue = (await crew.classify(message, QUEUES)).label
    except henchmen.MinionError as error:
        queue = f"a person ({error.code})"
    print(f"{queue}: {message}")


async def main() -> None:
    async with henchmen.open_runtime() as crew, trio.open_nursery() as nursery:
        for message in MESSAGES:
            nursery.start_soon(triage, crew, message)


if __name__ == "__main__":
    trio.run(main)
