"""Requests, connections, the event loop and the disk."""

from collections.abc import Iterator

from ottla.host.loop_time import busy_seconds
from ottla.protocol.errors import ErrorCode
from ottla.replication.disk_faults import DiskFault
from ottla.server.broker import Broker
from ottla.server.member import Member
from ottla.server.metrics.family import Family, Series, histogram, labelled, single


def _certificates(broker: Broker) -> Iterator[Series]:
    for name, tls in broker.listeners.transport.tls_by_listener.items():
        for role, at_ms in (("own", tls.expires_at_ms), ("trusted", tls.trust_expires_at_ms)):
            if at_ms is not None:
                yield name, role, at_ms / 1000


# These are there even while the broker waits for a cluster.
LISTENERS: list[Family[Broker]] = [
    labelled(
        "kafka_broker_info",
        "id address",
        "1, with this broker's id and its first address for clients.",
        lambda broker: [
            (broker.config.node_id, listener.advertised, 1)
            for listener in broker.config.client_listeners[:1]
        ],
    ),
    single("ottla_ready", "1 when `/readyz` succeeds.", lambda broker: broker.ready),
    labelled(
        "kafka_server_socket_server_metrics_connection_count",
        "listener",
        "Open connections.",
        lambda broker: [(name, len(each)) for name, each in broker.listeners.accepted.items()],
    ),
    labelled(
        "ottla_failed_logins_total",
        "listener",
        "TLS handshakes and SASL logins that failed.",
        lambda broker: list(broker.listeners.failed_logins.items()),
    ),
    labelled(
        "ottla_certificate_expiration_timestamp_seconds",
        "listener certificate",
        "When the first certificate of its `own` chain expires, or the last `trusted` one.",
        _certificates,
    ),
    labelled(
        "ottla_event_loop_busy_seconds_total",
        "state",
        "Time for which the event loop was `running` or `waiting_for_cpu`. "
        "The rate of the sum is its utilization: at 1 the broker is saturated.",
        lambda _: busy_seconds().items(),
    ),
]

REQUESTS: list[Family[Member]] = [
    histogram(
        "ottla_request_duration_seconds",
        "api",
        "From taking a request to having its reply. That includes waits for syncs and followers, "
        "a Fetch's wait for records and a JoinGroup's for members. `_count` counts requests.",
        lambda member: [
            (each.api, each.durations) for each in member.tallies.values() if each.durations.count
        ],
    ),
    labelled(
        "ottla_request_errors_total",
        "api error",
        "Requests whose reply had this error, for one partition or more.",
        lambda member: [
            (tally.api, ErrorCode(code).name, count)
            for tally in member.tallies.values()
            for code, count in tally.errors.items()
        ],
    ),
    labelled(
        "ottla_throttled_requests_total",
        "quota",
        "Requests whose client was told to pause.",
        lambda member: member.quotas.throttled.items(),
    ),
    labelled(
        "ottla_throttle_seconds_total",
        "quota",
        "The length of those pauses.",
        lambda member: [(quota, ms / 1000) for quota, ms in member.quotas.throttled_ms.items()],
    ),
    histogram(
        "ottla_event_loop_lag_seconds",
        "",
        "How late a timer ran that is due every 100 ms. Requests wait as long to be read.",
        lambda member: [(member.ticker.lateness,)],
    ),
]

DISK: list[Family[Broker]] = [
    histogram(
        "ottla_sync_duration_seconds",
        "",
        "Syncs of logs. One covers all that was appended since the last.",
        lambda broker: [(broker.store.syncer.durations,)],
    ),
    single(
        "ottla_disk_size_bytes",
        "The size of the file system that holds the data.",
        lambda broker: broker.host.disk.total_bytes(broker.config.log_dir),
    ),
    single(
        "ottla_disk_free_bytes",
        "Its free space.",
        lambda broker: broker.host.disk.free_bytes(broker.config.log_dir),
    ),
    single(
        "ottla_disk_full",
        "1 while the broker refuses records for lack of space.",
        lambda broker: broker.store.reserve.spent,
    ),
    labelled(
        "ottla_disk_fault",
        "fault",
        "1 while the broker leaves its work to others, since its disk is `hung`, `slow` or `full`.",
        lambda broker: [
            (fault.value, broker.member is not None and broker.member.disk_monitor.fault is fault)
            for fault in DiskFault
        ],
    ),
]
