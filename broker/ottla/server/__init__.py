"""Puts a broker together.

`process` is the real program around it. `broker` starts and stops it, `member` wires its parts, and
`listeners` accepts the connections that `client_session` and `peer_session` serve. `first_start`
is for an empty disk, and `recovery` and `strays` for a lost quorum.
"""
