"""How any command ends."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT, SCORESTREAM, environment

EXAMPLE = ROOT / "examples" / "application"

# The real entry point, with one more command, which waits while it has a file half written.
WAITING = """
import sys, time, click
from pathlib import Path
from scorestream.tables import private_output
from scorestream_cli.main import main, scorestream

@click.command()
def wait():
    with private_output(Path("out.csv")) as stream:
        stream.write(b"an applicant")
        print("writing", flush=True)
        time.sleep(60)

scorestream.get_command = lambda context, name: wait
main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_is_no_finding_and_leaves_no_file(tmp_path, number):
    command = [sys.executable, "-c", WAITING, "wait"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"writing\n"
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not list(tmp_path.iterdir())


def test_a_closed_pipe_is_no_finding():
    reader, writer = os.pipe()
    os.close(reader)
    command = ["model", "show", EXAMPLE / "model.pmml", "--config", EXAMPLE / "model.toml"]
    ended = subprocess.run(
        [*SCORESTREAM, *command], stdout=writer, stderr=subprocess.PIPE, env=environment()
    )
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGPIPE, b"")
