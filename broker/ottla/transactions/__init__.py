"""Transactions, kept in the partitions of `__transaction_state`.

A `shard` drives one `coordinator` for each partition that this broker leads, and has `markers`
written when a transaction ends. On a partition's leader, `gate` lets records in only once their
transaction is known to include that partition. `service` wires these, and answers other brokers.

After a recovery or an unclean election, `lost_records` keeps a marker from committing another
transaction's records, and `hanging` aborts those that no marker will come for.
"""
