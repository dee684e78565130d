"""Partitions on disk. docs/storage.md describes the files, and what each is trusted for.

`store` owns the data directory and opens each `log`. A log's `contents` are its `segment` files and
what follows from them: `index`, `epochs` and `producers`. `recovery` rebuilds the contents, using
`marks` to tell damage from a torn tail. `syncer` makes appends durable, in groups.
`reading` checks each batch that is served, and `consumer_reads` leaves out the empty ones.
`unread` finds what counts as a consumer's lag.
"""
