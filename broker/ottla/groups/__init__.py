"""Consumer groups and their offsets, kept in the partitions of `__consumer_offsets`.

Start at `shard`, which drives one `coordinator` for each partition that this broker leads. The
coordinator holds `classic` and `consumer` groups in a `registry`, beside their `offsets`, and
stores them as `records`. `cleanup` deletes both.
"""
