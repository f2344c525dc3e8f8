"""A manager with one specialist: python examples/team.py"""

from henchmen import Minion

STOCK = {"desk lamp": 4, "floor lamp": 0}


def count_in_stock(item: str) -> str:
    """Say how many of an item are in the store.

    Args:
        item: Its name, such as "desk lamp".
    """
    return f"{STOCK[item]} in stock" if item in STOCK else f"Unknown item. We have: {', '.join(STOCK)}"


storekeeper = Minion("default", tools=[count_in_stock], name="storekeeper", description="Knows what is in stock.")
manager = Minion("default", sub_minions=[storekeeper], system_prompt="Ask the storekeeper before you answer.")

if __name__ == "__main__":
    print(manager("How many desk lamps are in stock?", tags=["example"]))
