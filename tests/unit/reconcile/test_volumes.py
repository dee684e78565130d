"""Which claims are marked or grown, and when volumes count as lost."""

from dataclasses import replace

import pytest

from ottla_operator.cluster import volumes
from ottla_operator.cluster.observed import Disk
from tests.unit.reconcile.samples import (
    CLUSTER_ID,
    NAMES,
    NOTHING,
    SILENT,
    claim,
    pod,
    running,
)


def test_a_claim_is_marked_from_when_its_broker_is_ready_until_it_has_left():
    fresh = claim(member_of=None)
    claims = {0: claim(), 1: fresh, 2: fresh, 3: claim(), 4: claim(member_of="another")}
    observed = running(claims=claims, pods=(pod(0), pod(1), pod(2, ready=False)))
    assert volumes.marks_to_change(observed) == {1: CLUSTER_ID, 3: None}
    assert volumes.marks_to_change(replace(observed, quorum=SILENT)) == {}


def test_kept_claims_tell_the_cluster_id():
    claims = {0: claim(member_of="another"), 1: claim(), 2: claim()}
    assert replace(NOTHING, claims=claims).cluster_id(None) == CLUSTER_ID
    assert NOTHING.cluster_id(None) is None


BLANK, COPIED, VOTER = Disk(False, votes=False), Disk(True, votes=False), Disk(True, votes=True)


@pytest.mark.parametrize(
    ("disk", "mark", "reason"),
    [
        (COPIED, None, "VolumesLost"),
        (BLANK, CLUSTER_ID, "VolumesLost"),  # Wiped behind its claim.
        (COPIED, CLUSTER_ID, "NoQuorum"),  # A member with records and no vote.
        (VOTER, None, "NoQuorum"),  # Restored from a backup.
    ],
)
def test_a_new_volume_is_empty_though_it_copied_the_last_controllers_metadata(disk, mark, reason):
    claims = {0: claim(member_of=mark), 1: claim(member_of=None), 2: claim(member_of=None)}
    silent = replace(SILENT, disks={0: disk, 1: BLANK, 2: COPIED})
    verdict = volumes.loss(NAMES, CLUSTER_ID, 3, running(quorum=silent, claims=claims))
    assert verdict.reason == reason
    assert "demo-kafka-0" not in verdict.message


def test_only_the_loss_of_every_volume_is_called_that():
    def verdict(*blank, cluster_id=CLUSTER_ID):
        silent = replace(SILENT, disks=dict.fromkeys(blank, BLANK))
        return volumes.loss(NAMES, cluster_id, 3, running(quorum=silent))

    assert verdict(0, 1, 2).reason == "VolumesLost"
    assert verdict(0, 2).reason == "NoQuorum"
    assert "the volumes of demo-kafka-0, demo-kafka-2 are empty" in verdict(0, 2).message
    assert verdict() is None
    assert verdict(0, 1, 2, cluster_id=None) is None


def test_bound_claims_in_use_grow_with_or_without_a_controller():
    claims = {0: claim(), 1: claim("20480Mi"), 2: claim(capacity=None), 3: claim()}
    assert volumes.claims_to_grow("20Gi", 3, running(claims=claims, quorum=SILENT)) == [0]
