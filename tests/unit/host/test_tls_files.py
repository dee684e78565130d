"""Certificates and keys as people keep them, and as they change under a running broker."""

import errno

import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID

from ottla.host.tls import Tls, TlsError, TlsSettings
from tests.harness.certificates import Authority

AUTHORITY = Authority()
FIRST, SECOND = AUTHORITY.issue("CN=first"), AUTHORITY.issue("CN=second", days=9)
LOCKED = AUTHORITY.issue("CN=locked", password="hunter2")
STORE = FIRST.key + FIRST.certificate + FIRST.ca


@pytest.fixture
def load(tmp_path):
    def load(content, **settings):
        path = tmp_path / "store.pem"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Tls(TlsSettings(chain=path, **settings), serving=True)

    return load


@pytest.mark.parametrize(
    "content",
    [
        FIRST.certificate + FIRST.ca + FIRST.key,
        STORE.replace("\n", "\r\n").encode("utf-8-sig"),
        STORE.replace("\n", " \n  "),
        STORE.replace("\n", " "),
        STORE.replace("-----\n-----", "----------"),
        STORE.replace("-----BEGIN", "Bag Attributes\n    friendlyName: Größe\n-----BEGIN"),
    ],
    ids=["key last", "windows", "indented", "one line", "joined by cat", "from pkcs12"],
)
def test_store_reads_the_same_however_it_was_saved(load, content):
    assert load(content).in_use == load(STORE).in_use


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("", {}, "holds no certificate"),
        (FIRST.certificate, {}, "holds no private key"),
        (STORE[:-100], {}, "is cut short"),
        (FIRST.key + FIRST.certificate.replace("MII", "AAA", 1), {}, "damaged certificate"),
        (FIRST.key + SECOND.certificate, {}, "does not fit the certificate"),
        (b"\xfe\xed\xfe\xed\0\0\0\2", {}, "is not PEM text: convert PKCS12"),
        (LOCKED.key + LOCKED.certificate, {}, "ssl.key.password is not set"),
        (LOCKED.key + LOCKED.certificate, {"key_password": "hunter3"}, "password is wrong"),
    ],
    ids=["empty", "no key", "cut", "damaged", "other key", "jks", "locked", "wrong password"],
)
def test_unusable_store_is_named_with_the_cause(load, content, settings, expected):
    with pytest.raises(TlsError, match=rf"store\.pem .*{expected}") as caught:
        load(content, **settings)

    assert "hunter" not in str(caught.value)


def test_expired_certificate_is_loaded_so_that_the_broker_can_wait_for_a_new_one(load):
    expired = AUTHORITY.issue("CN=late", days=-1)

    assert load(expired.key + expired.certificate).subject == "CN=late"


def test_files_that_change_one_by_one_are_taken_once_they_fit(tmp_path):
    files = FIRST.write(tmp_path)
    tls = Tls(TlsSettings(chain=files.certificate, key=files.key, trust=files.ca), serving=True)
    context, expires_at_ms = tls.context, tls.expires_at_ms
    assert not tls.reload()

    for damage in (
        files.certificate.unlink,
        lambda: files.certificate.write_text(SECOND.certificate),
    ):
        damage()
        with pytest.raises(TlsError):
            tls.reload()
        assert not tls.reload(), "each fault is reported once"
        assert (tls.context, tls.subject) == (context, "CN=first")
    files.key.write_text(SECOND.key)

    assert tls.reload()
    assert (tls.subject, tls.expires_at_ms > expires_at_ms) == ("CN=second", True)


def test_reload_is_tried_again_after_a_lack_of_descriptors(load, tmp_path, monkeypatch):
    def refuse(_):
        raise OSError(errno.EMFILE, "Too many open files")

    tls = load(STORE)
    (tmp_path / "store.pem").write_text(SECOND.key + SECOND.certificate)
    with monkeypatch.context() as lacking:
        lacking.setattr("os.memfd_create", refuse)
        with pytest.raises(TlsError):
            tls.reload()

    assert tls.reload()
    assert tls.subject == "CN=second"


def name(*attributes):
    return x509.Name([x509.NameAttribute(*each) for each in attributes])


# Each text is what Java's X500Principal.getName() gives, and so what an ACL made for Kafka holds.
SUBJECTS = {
    "CN=a,OU=b,O=c,L=d,ST=e,C=DE": x509.Name.from_rfc4514_string("CN=a,OU=b,O=c,L=d,ST=e,C=DE"),
    "UID=u,DC=example,DC=net": x509.Name.from_rfc4514_string("UID=u,DC=example,DC=net"),
    "CN=a+OU=b,O=c": x509.Name.from_rfc4514_string("CN=a+OU=b,O=c"),
    r"CN=a\,O\=b": name((NameOID.COMMON_NAME, "a,O=b")),
    r"CN=\ \#Zoë \"x\"\ ": name((NameOID.COMMON_NAME, ' #Zoë "x" ')),
    "1.2.840.113549.1.9.1=#1603614062,CN=a": name(
        (NameOID.COMMON_NAME, "a"), (NameOID.EMAIL_ADDRESS, "a@b")
    ),
}


@pytest.mark.parametrize("text", SUBJECTS)
def test_subject_is_written_as_java_writes_it(load, text):
    identity = AUTHORITY.issue(SUBJECTS[text])

    assert load(identity.key + identity.certificate).subject == text
