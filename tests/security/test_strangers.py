"""What a connection can have before it has said who it is."""

import collections
import contextlib
import socket
import ssl
from random import Random

import pytest

from ottla.host.tls_ration import MAX_RECORDS
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import encode_request
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from ottla.server.logs import LINES_PER_MINUTE
from tests.harness.configs import BROKER, EVERY_BROKER, configured
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.security.key_updates import KeyUpdater
from tests.security.site import ALICE, MAX_PENDING_LOGINS, open_site
from tests.security.wire import NO_TOPICS, PLAIN, SHA_256, scram_exchange

pytestmark = pytest.mark.usefixtures("ottla_only")

ELSEWHERE = "127.0.0.2"


@contextlib.contextmanager
def silent_crowd(address, size):
    with contextlib.ExitStack() as held:
        yield [
            held.enter_context(socket.create_connection(address, DEADLINE_S, (ELSEWHERE, 0)))
            for _ in range(size)
        ]


def send_and_leave(address, data):
    """Returns once the broker has closed its end too."""
    with socket.create_connection(address, DEADLINE_S) as sock, contextlib.suppress(OSError):
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        while sock.recv(65536):
            pass


@pytest.mark.parametrize("listener", ["SASL", "SECURE"])
def test_large_request_is_refused_by_its_size_until_the_login(site, listener):
    large = ApiVersionsRequest(client_software_name="a" * 20_000, client_software_version="1")
    stranger = site.connect(listener)

    stranger.send_bytes((16_385).to_bytes(4))

    assert stranger.is_closed_by_broker()
    assert site.connect(listener).log_in(PLAIN, *ALICE).request(large, 3).api_keys


def test_stranger_cannot_ask_for_versions_without_end(site):
    stranger = site.connect("SASL")
    for _ in range(4):
        assert stranger.request(ApiVersionsRequest(), 0).api_keys

    stranger.send(ApiVersionsRequest(), 0)

    assert stranger.is_closed_by_broker()


@pytest.mark.parametrize(
    ("listener", "count", "is_answered"),
    [("SECURE", 10, True), ("SECURE", 4 * MAX_RECORDS, False), ("TLS", 4 * MAX_RECORDS, True)],
)
def test_stranger_cannot_keep_the_broker_busy_with_key_updates(
    site, tmp_path, listener, count, is_answered
):
    client = KeyUpdater(site.address(listener), site.anonymous_context(), tmp_path / "keys")
    request, answer = encode_request(ApiVersionsRequest(), 0, 1, "wire"), b""

    with contextlib.closing(client), contextlib.suppress(ConnectionError, ssl.SSLError):
        client.send(client.updates(count) + client.data(request))
        answer = client.receive()

    assert bool(answer) == is_answered
    assert site.connect("SECURE").log_in(PLAIN, *ALICE).is_served()


def test_user_may_send_any_number_of_tls_records(site):
    connection = site.connect("SECURE").log_in(PLAIN, *ALICE)

    for byte in encode_request(ApiVersionsRequest(), 0, 1, "a" * 2 * MAX_RECORDS):
        connection.send_bytes(bytes([byte]))

    assert connection.receive_frame()


def test_crowd_of_strangers_displaces_only_itself(site):
    logged_in, slow = site.connect("SECURE").log_in(PLAIN, *ALICE), site.connect("SECURE")

    with silent_crowd(site.address("SECURE"), 2 * MAX_PENDING_LOGINS) as crowd:
        assert [each.recv(1) for each in crowd[:MAX_PENDING_LOGINS]] == [b""] * MAX_PENDING_LOGINS

        assert slow.log_in(PLAIN, *ALICE).is_served()
        assert site.connect("SECURE").log_in(PLAIN, *ALICE).is_served()
        assert logged_in.is_served()


def test_strangers_make_way_when_connections_run_out(site):
    with (
        configured(site.admin, BROKER, EVERY_BROKER, {"max.connections": 20}),
        silent_crowd(site.address("MUTUAL"), 30) as crowd,
    ):
        assert crowd[9].recv(1) == b""

        assert site.connect("SECURE").log_in(PLAIN, *ALICE).is_served()


def test_login_has_a_time_limit_at_every_stage_and_a_session_has_none(tmp_path):
    with open_site(tmp_path, settings={"ottla.login.timeout.ms": 500}) as site:

        def in_time(steps):
            return wait_until(steps, "a turn on the processor", ignoring=OSError)

        def choose():
            connection = site.connect("SECURE")
            return connection.choose(PLAIN).error_code == ErrorCode.NONE and connection

        def log_in():
            connection = site.connect("SECURE").log_in(PLAIN, *ALICE)
            return connection.is_served() and connection

        logged_in, half_way = in_time(log_in), in_time(choose)
        with silent_crowd(site.address("MUTUAL"), 1) as (before_tls,):
            assert site.connect("SASL").is_closed_by_broker()
            assert before_tls.recv(1) == b""

        assert half_way.is_closed_by_broker()
        assert logged_in.is_served()


def test_damaged_openings_harm_nobody_and_do_not_fill_the_log(site):
    hello, random = ssl.MemoryBIO(), Random(2)
    with pytest.raises(ssl.SSLWantReadError):
        site.anonymous_context().wrap_bio(ssl.MemoryBIO(), hello, False, "localhost").do_handshake()
    first = scram_exchange(SHA_256, *ALICE).first()
    steps = [
        (ApiVersionsRequest(client_software_name="a", client_software_version="1"), 3),
        (SaslHandshakeRequest(mechanism=SHA_256), 1),
        (SaslAuthenticateRequest(auth_bytes=first), 2),
        (SaslAuthenticateRequest(auth_bytes=b"c=biws,r=nonce,p=AAAA"), 1),
        (NO_TOPICS, 12),
    ]
    openings = [hello.read(), b"".join(encode_request(*each, 1, "wire") for each in steps)]
    bystander, log_before = site.connect("SECURE").log_in(PLAIN, *ALICE), site.log()

    for _ in range(250):
        data = bytearray(random.choice(openings))
        for _ in range(random.randrange(3)):
            data[random.randrange(len(data))] = random.choice([0, 1, 0x7F, 0x80, 0xFF])
        send_and_leave(site.address(random.choice(["SASL", "SECURE", "MUTUAL"])), data)

    assert bystander.is_served()
    lines = site.log().removeprefix(log_before).splitlines()
    logged = [line for line in lines if " Refusing " in line]  # Each kind has its own limit.
    by_minute = collections.Counter(line[: len("2000-01-01T00:00")] for line in logged)
    assert " Refusing " in site.log()  # Earlier tests may have used up this minute's lines.
    assert max(by_minute.values(), default=0) <= LINES_PER_MINUTE
