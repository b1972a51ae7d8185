"""An ordinary Temporal worker whose activity is an agent's tool. It knows nothing of perdure."""

import asyncio
import os
import sqlite3
from dataclasses import dataclass

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

TASK_QUEUE = "billing"
LARGEST_REFUND_CENTS = 50_000


@dataclass
class Refund:
    """The tool's arguments, as `input` in agent.yaml describes them."""

    order: str
    cents: int


@dataclass
class Receipt:
    receipt: int
    order: str
    cents: int


class Billing:
    def __init__(self, ledger: sqlite3.Connection) -> None:
        self.ledger = ledger
        ledger.execute(
            "CREATE TABLE IF NOT EXISTS refunds"
            " (receipt INTEGER PRIMARY KEY, key TEXT UNIQUE, order_id TEXT, cents INTEGER)"
        )

    @activity.defn
    async def refund(self, request: Refund) -> Receipt:
        if request.cents > LARGEST_REFUND_CENTS:
            # The model reads this message as the tool's result.
            raise ApplicationError(
                f"A refund above {LARGEST_REFUND_CENTS} cents needs a manager", non_retryable=True
            )
        # The activity id is the call's idempotency key: every attempt at one call has the same,
        # and no other call has it. So a second attempt finds the first one's row.
        key = activity.info().activity_id
        with self.ledger:
            self.ledger.execute(
                "INSERT OR IGNORE INTO refunds (key, order_id, cents) VALUES (?, ?, ?)",
                (key, request.order, request.cents),
            )
        found = self.ledger.execute("SELECT receipt, order_id, cents FROM refunds WHERE key = ?", (key,))
        return Receipt(*found.fetchone())


async def main() -> None:
    client = await Client.connect(
        os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"),
        namespace=os.environ.get("TEMPORAL_NAMESPACE", "default"),
    )
    billing = Billing(sqlite3.connect("ledger.db"))
    await Worker(client, task_queue=TASK_QUEUE, activities=[billing.refund]).run()


if __name__ == "__main__":
    asyncio.run(main())
