"""Runs the real worker, which signals itself when it first reaches one step.

python -m tests.faults.tripwire STEP SIGNAL [the worker's arguments]
python -m tests.faults.tripwire later FILE [the worker's arguments]

The second form spares a restart. On SIGUSR1 it reads STEP and SIGNAL from the file, and deletes it.
"""

import os
import signal
import sys
from pathlib import Path
from pkgutil import resolve_name

from scorestream_cli.main import main

# Step: the function at whose start the signal comes.
STEPS = {
    "consumed": "scorestream_worker.loop:Worker._settle",
    "scored": "scorestream_registry.audit.recording:Recording.seal",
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


def arm_from(path):
    step, name = path.read_text().split()
    arm(step, signal.Signals[name])
    path.unlink()


if __name__ == "__main__":
    if sys.argv[1] == "later":
        orders = Path(sys.argv[2])
        signal.signal(signal.SIGUSR1, lambda *_: arm_from(orders))
    else:
        arm(sys.argv[1], signal.Signals[sys.argv[2]])
    sys.argv[1:3] = ["worker"]
    main()
