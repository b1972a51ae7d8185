import asyncio
import json
import os
import sqlite3
import sys
from contextlib import closing

from conftest import EXAMPLE, running
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker
from worker import TASK_QUEUE, Billing, Receipt, Refund


def refund(client, cents):
    task = f"refund {json.dumps({'order': 'A-17', 'cents': cents})}"
    return client.chat.completions.create(model="refunds", messages=[{"role": "user", "content": task}])


def test_a_call_that_is_sent_again_pays_once(client, server):
    attempts = []

    async def main():
        with closing(sqlite3.connect(":memory:")) as ledger:
            billing = Billing(ledger)

            @activity.defn(name="refund")
            async def loses_its_first_reply(request: Refund) -> Receipt:
                attempts.append(await billing.refund(request))
                if len(attempts) == 1:
                    raise ConnectionError("lost")
                return attempts[-1]

            temporal = await Client.connect(server.temporal)
            async with Worker(temporal, task_queue=TASK_QUEUE, activities=[loses_its_first_reply]):
                completion = await asyncio.to_thread(refund, client, 300)
            return completion, ledger.execute("SELECT cents FROM refunds").fetchall()

    completion, paid = asyncio.run(main())
    assert attempts == [Receipt(1, "A-17", 300)] * 2
    assert paid == [(300,)]
    assert json.loads(completion.choices[0].message.content)["receipt"] == 1


def test_the_example_worker_is_a_tool_and_its_activity_id_is_the_idempotency_key(client, server, tmp_path):
    env = os.environ | {"TEMPORAL_ADDRESS": server.temporal, "TEMPORAL_NAMESPACE": "default"}
    with running([sys.executable, EXAMPLE / "worker.py"], env=env, cwd=tmp_path):
        paid, refused = refund(client, 1250), refund(client, 60_000)
    assert json.loads(paid.choices[0].message.content) == {"receipt": 1, "order": "A-17", "cents": 1250}
    assert "needs a manager" in refused.choices[0].message.content

    step = server.perdure("inspect", paid.id)["steps"][1]
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as ledger:
        assert ledger.execute("SELECT key FROM refunds").fetchall() == [(step["idempotencyKey"],)]
