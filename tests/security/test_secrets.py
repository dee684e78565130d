"""No password or key in the log, at its most talkative here, in metrics or in settings."""

import pytest

from ottla.protocol.errors import ErrorCode
from ottla.protocol.messages.incremental_alter_configs import IncrementalAlterConfigsRequest
from tests.harness.certificates import Authority
from tests.harness.configs import BROKER, SET, changes, settings
from tests.harness.metrics import page_of
from tests.security.site import ALICE, BOB, KEY_PASSWORD, User, open_site
from tests.security.wire import MECHANISMS, PLAIN

pytestmark = pytest.mark.usefixtures("ottla_only")

INLINE_KEY = "listener.name.tls.ssl.keystore.key"
JAAS = "listener.name.sasl.plain.sasl.jaas.config"


def test_secrets_are_nowhere_to_be_read(tmp_path):
    inline = Authority().issue("CN=inline")
    own = {
        INLINE_KEY: inline.key,
        "listener.name.tls.ssl.keystore.certificate.chain": inline.certificate,
    }
    with open_site(tmp_path, settings=own) as site:
        stored, mistyped = site.add_user(), User("typed-as-a-name", "typed-wrongly")
        for mechanism in MECHANISMS:
            assert site.lets_in(mechanism, stored)
            assert not site.lets_in(mechanism, mistyped)
            assert not site.lets_in(mechanism, stored._replace(password=mistyped.password))
        misplaced = site.connect("SASL")
        token = f"\0{ALICE.name}\0{ALICE.password}".encode()
        misplaced.send_bytes(len(token).to_bytes(4) + token)
        assert misplaced.is_closed_by_broker()
        assert site.lets_in(PLAIN, BOB)
        resources = [changes(BROKER, 0, ("ssl.key.password", SET, "sent-too-late"))]
        (refusal,) = site.admin.request(
            IncrementalAlterConfigsRequest(resources=resources)
        ).responses
        assert refusal.error_code != ErrorCode.NONE

        described = settings(site.admin, BROKER, 0, include_synonyms=True)
        metrics = page_of(site.broker.http_address)
        log = site.log()
        data = b"".join(p.read_bytes() for p in site.broker.data_dir.glob("*metadata*/*"))

    for key in ("ssl.key.password", INLINE_KEY, JAAS):
        assert (described[key].value, described[key].is_sensitive) == (None, True)
    assert f"failed for {stored.name!r}" in log
    assert stored.name.encode() in data
    secrets = [
        *(each.password for each in (ALICE, BOB, stored)),
        *mistyped,
        KEY_PASSWORD,
        "sent-too-late",
        inline.key.splitlines()[2],
        site.files.key.read_text().splitlines()[3],
    ]
    everything = "\n".join([log, metrics, repr(described), repr(refusal), repr(data)])
    assert [each for each in secrets if each in everything] == []
