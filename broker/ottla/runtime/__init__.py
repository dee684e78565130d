"""What the two coordinators share.

`shards` runs one on the partitions of an internal topic that this broker leads. Like the
controller, it applies its own records at once, and acts on them only after they commit.
`batches` encodes those records, and `background` runs the work that no request waits for.
"""
