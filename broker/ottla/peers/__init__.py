"""How brokers talk to each other, on the internal listener.

`wire` frames the messages, `link` keeps a connection to one peer and notices its death, and
`directory` knows where every peer is and whom to admit, by `versions` and `lineage`. Raft, the
controller and replication define the messages.
"""
