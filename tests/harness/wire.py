"""A blocking client that sends exactly the request and version that a test asks for.

Nothing here retries or hides an error, except the methods that say they wait.
"""

import collections
import itertools
import select
import socket

from ottla.host.network import Address
from ottla.protocol.errors import ErrorCode
from ottla.protocol.frames import decode_response, encode_request
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest
from ottla.protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from tests.harness.waiting import DEADLINE_S, wait_until


class Connection:
    """One socket. A request goes in its newest version unless the test names another."""

    def __init__(self, address, client_id="wire"):
        self.address = address
        self.client_id = client_id
        self._socket = socket.create_connection(address, timeout=DEADLINE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._correlation_ids = itertools.count(1)
        self._unanswered = collections.deque()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._socket.close()

    def request(self, request, version=None):
        self.send(request, version)
        return self.receive()

    def send(self, request, version=None, *, expect_reply=True):
        """Send without waiting. `receive` then returns the replies in order."""
        version = request.VERSIONS[-1] if version is None else version
        correlation_id = next(self._correlation_ids)
        self.send_bytes(encode_request(request, version, correlation_id, self.client_id))
        if expect_reply:
            self._unanswered.append((type(request), version, correlation_id))

    def receive(self):
        request_type, version, expected_id = self._unanswered.popleft()
        correlation_id, response = decode_response(request_type, version, self.receive_frame())
        assert correlation_id == expected_id, "replies are out of order"
        return response

    def has_reply(self, within_s=0.0):
        """Whether a reply, or the end of the connection, arrives in that time."""
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(within_s * 1000))

    def is_closed_by_broker(self):
        """Wait for the broker's next move: true if it hangs up, false if it sends something."""
        try:
            return self._socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionResetError:
            return True

    def send_bytes(self, data):
        self._socket.sendall(data)

    def receive_frame(self):
        """The next frame, less its size."""
        return self._read(int.from_bytes(self._read(4)))

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            chunk = self._socket.recv(size - len(data))
            if not chunk:
                raise ConnectionError(f"{self.address} closed the connection")
            data += chunk
        return memoryview(bytes(data))


class WireClient:
    """Finds a cluster's brokers and owns the connections to them."""

    def __init__(self, bootstrap):
        endpoints = (endpoint.rpartition(":") for endpoint in bootstrap.split(","))
        self.bootstrap = [Address(host, int(port)) for host, _, port in endpoints]
        self._shared = {}
        self._opened = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        """Close every connection. The client opens new ones if it is used again."""
        while self._opened:
            self._opened.pop().close()
        self._shared.clear()

    def connect(self, address=None, client_id="wire"):
        """A new connection, by default to the first bootstrap address."""
        self._opened.append(Connection(address or self.bootstrap[0], client_id))
        return self._opened[-1]

    def at(self, address):
        """The connection to that address which all callers share."""
        if address not in self._shared:
            self._shared[address] = self.connect(address)
        return self._shared[address]

    def node(self, node_id):
        return self.at(self.brokers()[node_id])

    def request(self, request, version=None):
        """Ask the broker at the first bootstrap address."""
        return self.at(self.bootstrap[0]).request(request, version)

    def brokers(self):
        """The address of each live broker, by node id."""
        listed = self.request(MetadataRequest(topics=[])).brokers
        return {broker.node_id: Address(broker.host, broker.port) for broker in listed}

    def other_than(self, address):
        """The address of some other live broker."""
        return next(each for each in self.brokers().values() if each != address)

    def describe(self, topic_name, address=None):
        """What one broker knows about a topic. This never creates it."""
        request = MetadataRequest(
            topics=[MetadataRequestTopic(name=topic_name)], allow_auto_topic_creation=False
        )
        (topic,) = self.at(address or self.bootstrap[0]).request(request).topics
        return topic

    def coordinator(self, group_id):
        """Wait until the group has a coordinator, and return its address. It may be loading."""

        def find():
            request = FindCoordinatorRequest(coordinator_keys=[group_id])
            (found,) = self.request(request).coordinators
            return found.error_code == ErrorCode.NONE and Address(found.host, found.port)

        return wait_until(find, f"a coordinator of {group_id}")
