"""One side of TLS: its certificate and what it trusts, kept up with the files they come from."""

import os
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

Pem = Path | str  # A file, or the text itself.

PROTOCOLS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
CLIENT_AUTH = {"none": ssl.CERT_NONE, "requested": ssl.CERT_OPTIONAL, "required": ssl.CERT_REQUIRED}
HOW_TO_CONVERT = (
    "convert PKCS12 with `openssl pkcs12 -in STORE.p12 -nodes -out STORE.pem`, and JKS first with "
    "`keytool -importkeystore -srckeystore STORE.jks -destkeystore STORE.p12`"
)


class TlsError(OSError):
    """A certificate or key cannot be used. The message names it, and quotes none of it."""


@dataclass(frozen=True, kw_only=True)
class TlsSettings:
    chain: Pem | None = field(default=None, repr=False)
    key: Pem | None = field(default=None, repr=False)  # Without one, it is beside the chain.
    key_password: str | None = field(default=None, repr=False)
    trust: Pem | None = None  # Without one, a client trusts what the system does.
    protocols: tuple[str, ...] = tuple(PROTOCOLS)
    client_auth: str = "none"  # Of a server.
    check_host_name: bool = True  # Of a client.


class Texts(NamedTuple):
    chain: str | None
    key: str | None
    trust: str | None


class Tls:
    def __init__(self, settings: TlsSettings, serving: bool) -> None:
        """Raises TlsError. A certificate that has expired is taken: the other side judges it."""
        self.settings = settings
        self.serving = serving
        self.subject: str | None = None
        self.expires_at_ms: int | None = None  # The first in its own chain to expire.
        self.trust_expires_at_ms: int | None = None  # The last trusted one to expire.
        self._loaded = self._read()
        self._problem: str | None = None
        self._load(self._loaded)

    def reload(self) -> bool:
        """Take the files if they changed. A failure changes nothing, and raises only once."""
        try:
            if changed := (texts := self._read()) != self._loaded:
                self._load(texts)
        except TlsError as error:
            known, self._problem = self._problem, str(error)
            if self._problem != known:
                raise
            return False
        self._loaded, self._problem = texts, None
        return changed

    def _read(self) -> Texts:
        settings = self.settings
        return Texts(_text(settings.chain), _text(settings.key), _text(settings.trust))

    def _load(self, texts: Texts) -> None:
        from ottla.host.certificates import certificates_in, key_in

        settings, context = self.settings, self._new_context()
        chain, key, trusted = [], None, []
        if texts.trust is not None:
            trusted = _parse(certificates_in, texts.trust, settings.trust, "trusted certificates")
            with _refusing("the trusted certificates cannot be used"):
                context.load_verify_locations(cadata="".join(each.pem for each in trusted))
        elif not self.serving:
            context.load_default_certs()
        if texts.chain is not None:
            chain = _parse(certificates_in, texts.chain, settings.chain, "certificate")
            key_text = texts.chain if texts.key is None else texts.key
            key = _parse(key_in, key_text, settings.key or settings.chain, "key")
            self._use_key(context, "".join(each.pem for each in chain), key)
        self.context = context
        self.subject = chain[0].subject if chain else None
        self.expires_at_ms = min((each.expires_at_ms for each in chain), default=None)
        self.trust_expires_at_ms = max((each.expires_at_ms for each in trusted), default=None)
        self.in_use = Texts(
            "".join(each.pem for each in chain) or None,
            key,
            "".join(each.pem for each in trusted) or None,
        )

    def _new_context(self) -> ssl.SSLContext:
        settings = self.settings
        if self.serving:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.verify_mode = CLIENT_AUTH[settings.client_auth]
            # A resumed session would skip the check of a certificate that has since expired.
            context.options |= ssl.OP_NO_TICKET
            context.num_tickets = 0
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = settings.check_host_name
        versions = [PROTOCOLS[name] for name in settings.protocols]
        context.minimum_version, context.maximum_version = min(versions), max(versions)
        context.options |= ssl.OP_NO_RENEGOTIATION
        # As in Java, whatever is listed is trusted, whether or not it is a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def _use_key(self, context: ssl.SSLContext, chain: str, key: str) -> None:
        settings = self.settings
        name = _name(settings.key or settings.chain, "key")
        encrypted = "ENCRYPTED" in key
        if encrypted and settings.key_password is None:
            raise TlsError(f"{name} is encrypted, and ssl.key.password is not set")
        problem = f"{name} does not fit the certificate"
        if encrypted:
            problem += ", or ssl.key.password is wrong"
        with _refusing(problem), _nameless_file(chain) as one, _nameless_file(key) as other:
            context.load_cert_chain(one, other, settings.key_password or "")


def explain(error: OSError) -> str:
    """OpenSSL's reason in words, without its source lines."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is refused: {error.verify_message}"
    reason = getattr(error, "reason", None) or error.strerror or "no reason is given"
    return reason.lower().replace("_", " ")


def _text(source: Pem | None) -> str | None:
    if not isinstance(source, Path):
        return source
    try:
        return source.read_text(encoding="ascii", errors="replace")
    except OSError as error:
        raise TlsError(f"cannot read {source}: {error.strerror}") from None


def _name(source: Pem | None, what: str) -> str:
    return str(source) if isinstance(source, Path) else f"the text of the {what}"


def _parse(read: Callable[[str], T], text: str, source: Pem | None, what: str) -> T:
    if "\0" in text:
        raise TlsError(f"{_name(source, what)} is not PEM text: {HOW_TO_CONVERT}")
    try:
        return read(text)
    except ValueError as error:
        raise TlsError(f"{_name(source, what)} {error}") from None


@contextmanager
def _refusing(problem: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TlsError(f"{problem} ({explain(error)})") from None
    except (ValueError, TypeError):
        raise TlsError(problem) from None


@contextmanager
def _nameless_file(text: str) -> Iterator[str]:
    """A path, since `ssl` loads keys from nothing else. On Linux the key touches no disk."""
    in_memory = hasattr(os, "memfd_create")
    with open(os.memfd_create("key"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.flush()
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
