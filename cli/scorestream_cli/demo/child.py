"""Runs a scorestream command that ends when the demo does, even if the demo is killed."""

import os
import signal
import threading

from scorestream_cli.main import main


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    main()
