"""The workers' Kafka security settings, in the form that Faust's client takes."""

import ssl
from collections.abc import Mapping
from typing import Any

from faust.auth import Credentials, SASLCredentials, SSLCredentials

from scorestream.errors import ScorestreamError

_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
# Going on without one of these would connect as someone else, or trust too much.
_UNSUPPORTED = ("ssl.keystore.location", "ssl.key.pem", "ssl.certificate.pem", "ssl.crl.location")


def credentials(settings: Mapping[str, Any]) -> Credentials | None:
    """Translate librdkafka's keys, or refuse those that have no counterpart."""
    protocol = str(settings.get("security.protocol", "plaintext")).lower()
    if protocol not in ("plaintext", "ssl", "sasl_plaintext", "sasl_ssl"):
        raise ScorestreamError(
            "security.protocol must be plaintext, ssl, sasl_plaintext or sasl_ssl"
        )
    context = _tls(settings) if protocol.endswith("ssl") else None
    if not protocol.startswith("sasl"):
        return SSLCredentials(context) if context else None
    mechanism = str(settings.get("sasl.mechanism") or settings.get("sasl.mechanisms", "GSSAPI"))
    if mechanism.upper() not in _PASSWORD_MECHANISMS:
        raise ScorestreamError(
            f"the monitor cannot log in with {mechanism}: use {', '.join(_PASSWORD_MECHANISMS)}"
            " or a client certificate"
        )
    return SASLCredentials(
        username=settings.get("sasl.username"),
        password=settings.get("sasl.password"),
        mechanism=mechanism.upper(),
        ssl_context=context,
    )


def _tls(settings: Mapping[str, Any]) -> ssl.SSLContext:
    for key in _UNSUPPORTED:
        if key in settings:
            raise ScorestreamError(
                f"the monitor cannot use {key}: give it PEM files, as ssl.ca.location,"
                " ssl.certificate.location and ssl.key.location"
            )
    try:
        context = ssl.create_default_context(
            cafile=settings.get("ssl.ca.location"), cadata=settings.get("ssl.ca.pem")
        )
        if certificate := settings.get("ssl.certificate.location"):
            password = settings.get("ssl.key.password", "")
            context.load_cert_chain(certificate, settings.get("ssl.key.location"), password)
    except OSError as error:
        raise ScorestreamError(f"cannot load Kafka's certificates (ssl.*): {error}") from None
    # Python 3.13 checks more strictly than librdkafka, and would refuse a CA that workers trust.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = settings.get("ssl.endpoint.identification.algorithm") != "none"
    return context
