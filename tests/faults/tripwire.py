"""Runs the real worker, which signals itself when it first reaches one step.

python -m tests.faults.tripwire STEP SIGNAL [the worker's arguments]
"""

import os
import signal
import sys
from pkgutil import resolve_name

from scorestream_cli.main import main

# Step: the function at whose start the signal comes.
STEPS = {
    "consumed": "scorestream_worker.loop:Worker._settle",
    "scored": "scorestream_registry.audit.encoding:BatchEncoder.finish",
    "copying": "scorestream_registry.database.pipeline._put",
    "stored": "scorestream_registry.audit.store:Store._remember",
    "recorded": "scorestream_worker.outputs:Outputs.publish",
    "publishing": "scorestream_worker.kafka.publisher:Publisher.wait",
    "published": "scorestream_worker.kafka.consumer:BatchConsumer.advance",
    "committed": "scorestream_registry.audit.decider:Decider.record_shadows",
}
_ALL_STEPS = STEPS | {
    "outbox_claimed": "scorestream_worker.outputs:Outputs.publish_outbox",
    "outbox_published": "scorestream_registry.audit.outbox._clear",
    "indexing": "scorestream_registry.audit.rows.partitions:PartitionKeeper._index",
    # With Kafka transactions: all is delivered, and nothing committed.
    "committing": "scorestream_worker.kafka.transactions:TransactionalPublisher.commit",
}


def arm(step, number):
    place, _, name = _ALL_STEPS[step].rpartition(".")
    owner = resolve_name(place)
    original = getattr(owner, name)

    def tripped(*arguments, **keywords):
        # An idle worker clears the outbox too, of no rows.
        if step != "outbox_published" or arguments[1]:
            setattr(owner, name, original)
            os.kill(os.getpid(), number)
        return original(*arguments, **keywords)

    setattr(owner, name, tripped)


if __name__ == "__main__":
    arm(sys.argv[1], signal.Signals[sys.argv[2]])
    sys.argv[1:3] = ["worker"]
    main()
