"""The way back from a lost quorum, which a person has to ask for.

`ottla recover` shows the `plan` and leaves an `order` on a survivor's disk. At its next start that
broker asks the others, and if the `checks` pass, begins a new quorum with itself as the one voter.
"""
