"""Sending a case in each version that the route table serves."""

import inspect
from unittest.mock import MagicMock

from ottla.api.table import route_table
from ottla.host.memory import memory_budgets
from tests.harness.access import (
    REFUSALS,
    refusals_in,
)

# Only the keys and versions are read, so the handlers need nothing real but their budgets.
_STAND_IN = MagicMock(memory=memory_budgets(1 << 30))
ROUTES = route_table(*(_STAND_IN for _ in inspect.signature(route_table).parameters))


def versions_of(case, request):
    return [version for version in ROUTES[request.API_KEY].versions if version in case.versions]


class Trial:
    """One client asks for one thing, in each version."""

    def __init__(self, case, scene, client):
        self._case, self._scene, self._client = case, scene, client
        self.request = case.build(scene)

    def assert_refused_for(self, kind):
        for version, reply in self._replies():
            if self._case.hides:
                assert self._scene.stem not in repr(reply), version
            else:
                assert refusals_in(reply) == {REFUSALS[kind]}, (version, reply)

    def assert_served(self):
        for version, reply in self._replies():
            assert refusals_in(reply) == set(), (version, reply)
            assert not self._case.hides or self._scene.stem in repr(reply), version

    def _replies(self):
        for version in versions_of(self._case, self.request):
            yield version, self._client.request(self.request, version)
