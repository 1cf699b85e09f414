"""Apicurio Registry, a server for Confluent's Schema Registry API, run from Maven's copy."""

import json
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ops.local.kafka import cache_folder, java
from ops.local.process import HOST, Process, free_ports, program, run

_VERSION = "2.3.1.Final"
_NAME = f"apicurio-registry-app-{_VERSION}"


@dataclass(frozen=True)
class Apicurio:
    """A server that keeps its schemas in memory."""

    folder: Path
    port: int

    @classmethod
    def launch(cls, folder: Path) -> Self:
        """Start an empty server in a new folder."""
        server = cls(folder, free_ports([0])[0])
        options = ["-Xmx384m", "-XX:TieredStopAtLevel=1", f"-Djava.io.tmpdir={folder}"]
        address = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={server.port}"]
        command = [java(), *options, *address, "-jar", str(_runner())]
        folder.mkdir(mode=0o700)
        process = Process(folder)
        process.spawn(command)
        process.wait_until(lambda: b"Listening on" in process.log.read_bytes())
        (folder / "state.json").write_text(json.dumps({"port": server.port}))
        return server

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """Return the server that was launched in the folder, if one was."""
        state = folder / "state.json"
        return cls(folder, **json.loads(state.read_text())) if state.exists() else None

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/apis/ccompat/v6"


def _runner() -> Path:
    """Return the server's jar, fetching it the first time."""
    folder = cache_folder() / _NAME
    if not folder.exists():
        artifact = f"io.apicurio:apicurio-registry-app:{_VERSION}:tar.gz:all"
        maven = [program("mvn", "maven"), "--quiet", "--batch-mode", "dependency:copy"]
        print(f"Fetching Apicurio with Maven into {folder}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            run([*maven, f"-Dartifact={artifact}", f"-DoutputDirectory={scratch}"], cwd=scratch)
            # tarfile cannot filter what it unpacks before Python 3.11.4, and Debian 12 has 3.11.2.
            Path(scratch, "server").mkdir()
            unpack = [program("tar", "tar"), "-xzf", f"{_NAME}-all.tar.gz", "-C", "server"]
            run(unpack, cwd=scratch)
            # The folder appears whole or not at all, and another start may have got there first.
            with suppress(OSError):
                Path(scratch, "server").rename(folder)
    return folder / f"{_NAME}-runner.jar"
