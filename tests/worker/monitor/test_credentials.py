"""The monitor trusts the certificates that workers trust."""

import ssl
import subprocess
from contextlib import suppress

from scorestream_worker.monitor.credentials import credentials

# As most guides have it, so the CA has no key usage.
OPENSSL = """
key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem
openssl req -x509 $key -subj /CN=broker -keyout broker.key -out broker.pem -CA ca.pem \\
    -CAkey ca.key -addext subjectAltName=DNS:broker -addext basicConstraints=CA:FALSE
"""


def handshake(client_context, server_context):
    """Return the server's certificate, as the client has verified it."""
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    client = client_context.wrap_bio(to_client, to_server, server_hostname="broker")
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert()


def test_a_plain_openssl_ca_is_trusted_where_python_is_strict(tmp_path, monkeypatch):
    subprocess.run(["sh", "-ec", OPENSSL], cwd=tmp_path, check=True, capture_output=True)
    broker = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    broker.load_cert_chain(tmp_path / "broker.pem", tmp_path / "broker.key")
    create = ssl.create_default_context

    def as_in_python_3_13(**trusted):
        context = create(**trusted)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    ours = credentials({"security.protocol": "ssl", "ssl.ca.location": str(tmp_path / "ca.pem")})

    assert handshake(ours.context, broker)["subjectAltName"] == (("DNS", "broker"),)
