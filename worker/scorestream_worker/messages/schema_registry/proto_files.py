"""Loading Protobuf schemas, which a registry gives as `.proto` text or as descriptors in base64."""

import base64
import importlib
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from scorestream.errors import ScorestreamError
from scorestream_worker.messages.schema_registry.values import UnsupportedSchema

# Files that a registry knows by itself, so that no schema need list them as references, with
# the Python package that has their descriptors.
_BUILT_IN = {
    "google/protobuf/": "",
    "google/type/": "",
    "confluent/": "confluent_kafka.schema_registry.",
}
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_IMPORT = re.compile(r"""(?:^|;)\s*import\s+(?:public\s+|weak\s+)?["']([^"'\n]+)["']""", re.M)
_MAIN_FILE = "scorestream-main.proto"
_COMPILE_SECONDS = 30


def load(schema: str, references: Mapping[str, str]) -> tuple[FileDescriptorProto, DescriptorPool]:
    """Return the schema's file, and a pool that has it with all that it imports."""
    files: dict[str, FileDescriptorProto] = {}
    main_file = _add(_MAIN_FILE, schema, references, files)
    pool = DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return main_file, pool


def _add(
    name: str,
    text: str | None,
    references: Mapping[str, str],
    files: dict[str, FileDescriptorProto],
) -> FileDescriptorProto:
    """Add a file to `files`, after those that it imports. Without text, it must be built in."""

    def add_imports(names: Iterable[str]) -> None:
        for imported in names:
            if imported not in files:
                _add(imported, references.get(imported), references, files)

    if text is None or _BASE64.fullmatch(text):
        serialized = _built_in(name) if text is None else base64.b64decode(text)
        file = FileDescriptorProto.FromString(serialized)
        add_imports(file.dependency)
    else:
        add_imports(_IMPORT.findall(text))
        file = _compile(text, files.values())
    file.name = name
    files[name] = file
    return file


def _compile(text: str, imported: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """Run protoc in a process of its own, since it prints its errors and reads others' text."""
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--proto_path=."]
    command += ["--descriptor_set_in=imported", "--descriptor_set_out=compiled", _MAIN_FILE]
    try:
        with TemporaryDirectory(prefix="scorestream-proto-") as name:
            folder = Path(name)
            (folder / _MAIN_FILE).write_text(text, "utf-8")
            (folder / "imported").write_bytes(FileDescriptorSet(file=imported).SerializeToString())
            run = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS)
            if run.returncode != 0:
                raise UnsupportedSchema("protoc cannot compile it")
            return FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0]
    except OSError as error:
        raise ScorestreamError(
            f"reading a .proto schema needs a temporary folder ({error.strerror}): set TMPDIR"
        ) from None


def _built_in(name: str) -> bytes:
    for folder, package in _BUILT_IN.items():
        if name.startswith(folder):
            module = package + name.removesuffix(".proto").replace("/", ".") + "_pb2"
            return bytes(importlib.import_module(module).DESCRIPTOR.serialized_pb)
    raise UnsupportedSchema(f"it imports {name}, which is not among its references")
