"""The partitions on this broker, and how their copies are kept alike.

`replicas` follows the metadata and gives each `partition` its role. A `leader` moves the high
watermark and proposes ISR changes. Records travel from a leader's `feed` to a follower's `fetcher`,
under a `throttle` while it is being moved. `hand_over` prepares each planned change of leader.
`disk_monitor` judges this broker's disk, and `disk_faults` holds what all brokers say of theirs.
"""
