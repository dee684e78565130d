"""What crowds of clients cost a cluster, and what they cost its other clients.

A row is a `Benchmark` named `overload-...`, listed below. It starts brokers with
`brokers.cluster`, sizes its load by `size.scale`, and runs that load inside `probes.Probes`.
`metadata.py` is the shortest example.
"""

from benchmarks.overload import (
    admin,
    compression,
    connections,
    disks,
    fetches,
    groups,
    metadata,
    requests,
    topics,
)

BENCHMARKS = (
    *connections.BENCHMARKS,
    metadata.BENCHMARK,
    compression.BENCHMARK,
    disks.BENCHMARK,
    admin.BENCHMARK,
    *groups.BENCHMARKS,
    fetches.BENCHMARK,
    topics.BENCHMARK,
    requests.BENCHMARK,
)
