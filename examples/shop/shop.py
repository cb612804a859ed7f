"""The shop's own functions, and a script that lets its agents use them."""

import llm_do

ORDERS = {7: {"item": "kettle", "price": 30, "status": "delivered"}}


@llm_do.read_only
def find_order(number: int) -> dict[str, object]:
    """Looks an order up."""
    return ORDERS[number]


@llm_do.needs_approval
def refund(number: int) -> str:
    """Pays an order's price back."""
    with open("refunds.txt", "a", encoding="utf-8") as file:
        print(number, file=file)
    return f"Order {number} is refunded."


def ask(approval: llm_do.Approval) -> bool:
    return input(f"Allow {approval.tool} {approval.args}? [y/N] ") == "y"


if __name__ == "__main__":
    result = llm_do.run(".", "Refund order 7", tools=[find_order, refund], approver=ask)
    print(result.output)
