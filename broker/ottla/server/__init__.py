"""Puts a broker together.

`process` is the real program around it. `broker` starts and stops it, `member` wires its parts, and
`listeners` accepts the connections that `client_session` and `peer_session` serve. `recovery` and
`strays` act only after a person has asked to recover a lost quorum.
"""
