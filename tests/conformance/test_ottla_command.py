"""The `ottla` command counts and refuses alike on Ottla and on Kafka."""

from tests.cli.commands import complaint, ottla_here, parsed
from tests.cli.records import delete_before


def test_lag_and_offsets_go_by_what_is_left_in_the_log(bootstrap, new_topic, group):
    topic, where = new_topic(partitions=2), ("--bootstrap-server", bootstrap)
    for partition in topic.partitions:
        partition.append(*[b"x"] * 20)
        delete_before(partition, 15)
    group.commit(topic, {0: 3})

    (described,) = parsed(ottla_here("groups", "--describe", "--group", group.id, "--json", *where))
    read = ottla_here("consume", "--topic", topic.name, "--partition", 0, "--offset", 3, *where)

    assert (described["lag"], described["deleted_unread"]) == (10, 12)
    assert "starts at offset 15 and ends at offset 20" in complaint(read)
