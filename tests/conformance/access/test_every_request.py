"""Each API asks for the permissions that it does in Kafka, in every version."""

import pytest

from ottla.protocol.describe_backlogs import DescribeBacklogsRequest
from ottla.protocol.describe_brokers import DescribeBrokersRequest
from ottla.protocol.messages.api_versions import ApiVersionsRequest
from ottla.protocol.messages.describe_cluster import DescribeClusterRequest
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from ottla.protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.conformance.access.cases import CASES
from tests.conformance.access.scene import Scene
from tests.conformance.access.trial import ROUTES, Trial, versions_of
from tests.harness.access import (
    ALL,
    CLUSTER,
    DESCRIBE_CONFIGS,
    TOPIC,
    Acl,
    add_acls,
    allow,
    deny,
    remove_acls,
)

OPEN_TO_ALL = {
    ApiVersionsRequest,
    DescribeClusterRequest,
    SaslAuthenticateRequest,
    SaslHandshakeRequest,
}


def test_every_version_of_every_route_has_a_case(client):
    """A new API fails here until cases.py says what it needs, and then below until it checks."""
    scene = Scene(client)
    requests = [(case, case.build(scene)) for case in CASES]
    checked = {(type(each), v) for case, each in requests for v in versions_of(case, each)}
    served = {(route.request_type, v) for route in ROUTES.values() for v in route.versions}
    assert {request_type for request_type, _ in served - checked} == OPEN_TO_ALL


@pytest.mark.parametrize("case", CASES, ids=str)
def test_request_needs_its_permissions_and_no_others(pytestconfig, client, user, case):
    def hold(*acls):
        remove_acls(client, Acl(principal=who))
        add_acls(client, *acls)

    scene, who = Scene(client), user.principal
    trial, before = Trial(case, scene, user), scene.state()
    is_own = isinstance(trial.request, DescribeBrokersRequest | DescribeBacklogsRequest)
    if is_own and pytestconfig.option.broker == "kafka":
        pytest.skip("Kafka has no such request")
    kinds = [kind for _, kind in case.needs]

    trial.assert_refused_for(kinds[0])
    for operation, kind in case.needs:
        hold(
            *(allow(who, ALL, *scene.resource(each)) for each in {*kinds, CLUSTER}),
            deny(who, operation, *scene.resource(kind)),
            *(deny(who, each) for each in case.instead),
        )
        trial.assert_refused_for(kind)
    assert scene.state() == before

    # The reply to a creation has the topic's settings, for which it would carry a refusal.
    creates = str(case) == "topic_creation"
    seeing = [allow(who, DESCRIBE_CONFIGS, *scene.resource(TOPIC))] if creates else []
    hold(*seeing, *(allow(who, each, *scene.resource(kind)) for each, kind in case.needs))
    trial.assert_served()
    for operation in case.instead:
        hold(*seeing, allow(who, operation))
        trial.assert_served()
