"""The controller: the broker that leads the metadata quorum, and alone changes the cluster.

`service` starts an `epoch` whenever this broker comes to be in charge. The other modules only
decide: `brokers`, `topics` and `voters` on what happens, `administration` and `settings` on what
people ask, and `balancer` and `spread` on what nobody should have to ask. `partitions` holds every
step that a partition can take, and `leader_changes` asks leaders to hand over. `standing`,
`quorum_report` and `narration` tell people how things are, and `recovery` is for when no broker can
come to be in charge.
"""
