"""A throwaway TLS certificate for loopback."""

from pathlib import Path

from ops.local.process import HOST, program, run


def write_certificate(certificate: Path, key: Path) -> None:
    """Write a self-signed certificate, which clients trust as their CA, and its PKCS#8 key."""
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30"]
    names = ["-subj", "/CN=localhost", "-addext", f"subjectAltName=DNS:localhost,IP:{HOST}"]
    run([program("openssl", "openssl"), *request, *names, "-keyout", key, "-out", certificate])
    key.chmod(0o600)
