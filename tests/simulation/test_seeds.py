"""A fixed set of seeds: clean on the broker as it is, and not with any of the planted bugs."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.harness.simulation.cluster import Cluster
from tests.harness.simulation.faults import Faults
from tests.harness.simulation.operations import Operations
from tests.harness.simulation.trial import run_trial
from tests.harness.simulation.world import World
from tests.simulation import campaign
from tests.simulation import planted_bugs as bugs

SEEDS = range(50)
NOT_ON_DISK = "counts as holding offset"

# What each bug must be caught by, so that a patch which merely breaks the broker does not count.
SYMPTOMS = {
    bugs.reply_before_the_sync: NOT_ON_DISK,
    bugs.truncate_to_the_high_watermark: NOT_ON_DISK,
    bugs.forget_a_vote: "has forgotten its vote|voted for",
    bugs.accept_metadata_before_the_sync: "accepted metadata that is not on its disk",
    bugs.shrink_the_isr_locally: NOT_ON_DISK,
    bugs.commit_below_the_minimum_isr: NOT_ON_DISK,
    bugs.drop_producer_state_at_a_new_leader: "duplicate: |out of order: ",
    bugs.let_an_emptied_disk_vote: "has forgotten",
    bugs.let_an_emptied_disk_lead: NOT_ON_DISK,
    bugs.trust_the_page_cache_after_a_failed_sync: f"{NOT_ON_DISK}|would alter|no fault made",
    bugs.let_a_write_in_without_asking_the_coordinator: "stable offset .* is stuck|fenced producer",
    bugs.forget_aborted_transactions_in_a_checkpoint: "aborted read|wrong table",
    bugs.let_aborted_records_supersede_others: "aborted read|wrong table",
    bugs.remove_a_tombstone_before_every_replica_has_passed_it: "wrong table",
    bugs.drop_the_old_replica_before_the_new_one_is_in_sync: "drops a replica too early",
    bugs.delete_a_replica_as_soon_as_its_move_begins: NOT_ON_DISK,
    bugs.move_what_a_person_placed: "moves hand-placed",
    bugs.hand_over_without_waiting_for_the_successor: "a planned change of leader loses",
    bugs.let_a_broker_stop_whatever_the_isr: "was told that it may stop",
    bugs.serve_every_ready_client_at_once: "overload has led to",
}
# The usual mix takes ten seeds or more to meet these bugs, and only the long tests wait for that.
FAULTS_NEEDED = {
    bugs.let_an_emptied_disk_lead: ("crash", "power_loss_everywhere", "emptied_disk"),
    bugs.trust_the_page_cache_after_a_failed_sync: ("failing_syncs", "power_loss"),
    bugs.remove_a_tombstone_before_every_replica_has_passed_it: ("crash", "pause"),
    bugs.hand_over_without_waiting_for_the_successor: ("graceful_stop", "slow_disk"),
}


def is_caught(plant, seeds, only=()):
    for seed in seeds:
        try:
            run_trial(World(seed), only)
        except AssertionError as error:
            if re.search(SYMPTOMS[plant], str(error)):
                return True
    return False


@pytest.mark.timeout(600)
def test_the_seeds_are_clean_and_eventful():
    counts = Counter()
    for seed in SEEDS:
        run_trial(world := World(seed))
        counts += world.counts

    assert counts["faults"] >= 10 * len(SEEDS)
    assert counts["acknowledged batches"] >= 200 * len(SEEDS)
    kinds = len(Faults(Cluster(World(0)), with_losses=True).weights)
    assert sum(event.startswith("fault: ") for event in counts) == kinds
    kinds = len(Operations(Cluster(World(0)), fewest_replicas=1).weights)
    assert sum(event.startswith("operation: ") for event in counts) == kinds
    for event in (
        "clusters of 1",
        "clusters of 3",
        "clusters of 5",
        "acknowledged commits",
        "brokers removed",
        "compacted replicas",
        "controller elections",
        "deletions of records",
        "disks judged full",
        "disks judged hung",
        "leader elections with an empty ISR",
        "metadata snapshots installed",
        "overloads checked",
        "planned changes of leader",
        "repairs from a peer",
        "replicas added by hand",
        "replicas added by the controller",
        "replication factors changed",
        "stops refused",
        "topics deleted",
        "transactional producers fenced",
        "transactional requests delivered late",
        "transactions aborted",
        "transactions committed",
        "transactions timed out",
        "truncations",
    ):
        assert counts[event], f"no seed had {event}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("plant", SYMPTOMS)
def test_a_planted_bug_is_caught(plant, monkeypatch):
    plant(monkeypatch.setattr)
    assert is_caught(plant, SEEDS, FAULTS_NEEDED.get(plant, ()))


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("plant", FAULTS_NEEDED)
def test_a_rare_planted_bug_is_caught_by_the_usual_mix(plant, monkeypatch):
    plant(monkeypatch.setattr)
    assert is_caught(plant, range(500))


@pytest.mark.parametrize("seed", [2, 3])
def test_a_seed_replays_exactly_in_another_process(seed):
    world = World(seed)
    trace = run_trial(world)
    replay = subprocess.run(
        [sys.executable, "-m", campaign.__name__, "--replay", str(seed)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": str(seed)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert replay.stdout.splitlines() == [
        *world.lines,
        f"Seed {seed} is clean. Its trace is {trace}",
    ]


def test_a_campaign_reports_what_happened(capsys):
    assert campaign.main(["--first", "2", "--seeds", "2", "--processes", "2"]) == 0
    report = capsys.readouterr().out
    for event in ("faults", "controller elections", "acknowledged batches"):
        assert re.search(rf"^{event} +[1-9]", report, re.MULTILINE)
    assert "Seeds 2 to 3: 0 of 2 failed." in report


def test_each_campaign_starts_at_a_new_seed(monkeypatch):
    asked = []
    monkeypatch.setattr(campaign, "campaign", lambda seeds, _: asked.append(seeds))
    for _ in range(2):
        campaign.main(["--seeds", "5000"])
    assert set(asked[0]).isdisjoint(asked[1])


def test_a_campaign_fails_and_names_the_seed(capsys, monkeypatch):
    bugs.reply_before_the_sync(monkeypatch.setattr)
    assert campaign.main(["--first", "2", "--seeds", "1", "--processes", "1"]) == 1
    report = capsys.readouterr().out
    assert re.search(f"^Seed 2: .*{NOT_ON_DISK}", report, re.MULTILINE)
    assert "--replay 2" in report


@pytest.mark.full
@pytest.mark.timeout(3 * 3600)
def test_a_long_campaign_is_clean():
    assert campaign.main(["--seeds", "5000"]) == 0
