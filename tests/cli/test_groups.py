from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.cli.commands import complaint, output, parsed, rows
from tests.harness.batches import Record, now_ms
from tests.harness.groups import ClassicConsumer, Consumer, Group
from tests.harness.topics import create_topic, fresh_name

HOUR_MS = 3_600_000
HOSTILE = "[bold red]\x1b]0;title\x07\x9b2J\u202e\n:smile:"
SPELT_OUT = r"[bold red]\x1b]0;title\x07\x9b2J\u202e\n:smile:"


@pytest.fixture
def topic(client):
    """Two partitions, each with a record for every one of the last ten hours."""
    topic = create_topic(client, partitions=2)
    for partition in topic.partitions:
        times = (now_ms() - hours * HOUR_MS for hours in range(10, 0, -1))
        partition.append(*(Record(b"x", timestamp_ms=each) for each in times))
    return topic


@pytest.fixture
def group(client, topic):
    group = Group(client, fresh_name("group"))
    group.commit(topic, {0: 4, 1: 7})
    return group


@pytest.fixture
def reset(call, group):
    return lambda *how, **more: call("groups", "--reset-offsets", "--group", group.id, *how, **more)


def offsets(group, topic):
    return list(group.offsets(topic, (0, 1)).values())


def hours_ago(hours, zone=UTC):
    return datetime.now(zone) - timedelta(hours=hours)


def test_lag_is_shown_for_each_partition_and_in_total(call, group, topic):
    assert rows(call("groups", "--describe", "--group", group.id)) == [
        [f"{group.id}: Empty, classic protocol, 0 members, lag 9"],
        [
            "Topic",
            "Partition",
            "Committed",
            "End",
            "Lag",
            "Client",
            "Host",
            "Member",
            "Deleted unread",
        ],
        [topic.name, "0", "4", "10", "6", "-", "-", "-", "0"],
        [topic.name, "1", "7", "10", "3", "-", "-", "-", "0"],
    ]
    everyone = parsed(call("groups", "--describe", "--all-groups", "--json"))
    assert [each["lag"] for each in everyone if each["name"] == group.id] == [9]
    assert group.id in parsed(call("groups", "--json"))
    assert [group.id, "classic", "Empty"] in rows(call("groups", "--list", "--state"))
    by_state = ("groups", "--new-consumer", "--list", "--state")
    assert group.id in output(call(*by_state, "stable,Empty"))
    assert group.id not in output(call(*by_state, "stable"))
    assert "not 'idle'" in complaint(call(*by_state, "idle"), 2)
    assert len(rows(call("groups", "--describe", "--state", "--group", group.id))) == 1


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_members_are_shown_and_keep_their_group_from_changes(call, reset, group, topic, protocol):
    if protocol == "classic":
        member = ClassicConsumer(group, topic).rejoin()
    else:
        member = Consumer(group, topic)
        group.settle(member, partitions=2)

    (described,) = parsed(call("groups", "--describe", "--group", group.id, "--json"))
    assert (described["type"], described["state"]) == (protocol, "Stable")
    assert [each["member_id"] for each in described["offsets"]] == [member.id] * 2
    row = rows(call("groups", "--describe", "--group", group.id, "--members"))[-1]
    assert (row[0], row[-1]) == (member.id, f"{topic.name}:0,1")

    assert "stop its consumers first" in complaint(
        reset("--all-topics", "--to-latest", "--execute")
    )
    assert "NON_EMPTY_GROUP" in complaint(call("groups", "--delete", "--group", group.id))
    assert offsets(group, topic) == [4, 7]


@pytest.mark.parametrize(
    ("flag", "value", "expected"),
    [
        ("--to-earliest", None, [0, 0]),
        ("--to-latest", None, [10, 10]),
        ("--to-current", None, [4, 7]),
        ("--to-offset", lambda: 0, [0, 0]),
        ("--to-offset", lambda: 99, [10, 10]),
        ("--shift-by", lambda: -5, [0, 2]),
        ("--shift-by", lambda: 4, [8, 10]),
        ("--by-duration", lambda: "PT2H30M", [8, 8]),
        ("--by-duration", lambda: "PT1M", [10, 10]),
        ("--to-datetime", lambda: f"{hours_ago(4.5):%Y-%m-%dT%H:%M:%S.000}", [6, 6]),
        ("--to-datetime", lambda: hours_ago(4.5, timezone(timedelta(hours=2))).isoformat(), [6, 6]),
        ("--to-datetime", lambda: "1969-12-31T23:59:59.999Z", [0, 0]),
    ],
)
def test_reset_is_shown_first_and_made_with_execute(reset, group, topic, flag, value, expected):
    how = ("--all-topics", flag, *([value()] if value else []))

    assert [int(row[-1]) for row in rows(reset(*how))[1:]] == expected
    assert offsets(group, topic) == [4, 7]

    output(reset(*how, "--execute"))
    assert offsets(group, topic) == expected


def test_reset_can_take_some_partitions_and_a_group_that_is_yet_to_start(call, client, topic, name):
    reset = ("groups", "--reset-offsets", "--group", name, "--execute")
    assert "name a --topic" in complaint(call(*reset, "--all-topics", "--to-earliest"))
    assert "no offset" in complaint(call(*reset, "--topic", topic.name, "--shift-by", 1))
    assert "no partition 2" in complaint(call(*reset, "--topic", f"{topic.name}:2", "--to-latest"))

    result = call(*reset, "--topic", f"{topic.name}:1", "--to-offset", 3, "--json")

    assert f"there is no group {name!r}: this creates it" in complaint(result, status=0)
    row = {"group": name, "topic": topic.name, "partition": 1, "before": None, "offset": 3}
    assert parsed(result) == {"executed": True, "offsets": [row]}
    assert offsets(Group(client, name), topic) == [-1, 3]


def test_reset_outside_the_log_names_the_range(reset, topic):
    result = reset("--topic", f"{topic.name}:0", "--to-offset", 99, "--dry-run")

    assert "starts at offset 0 and ends at offset 10" in complaint(result, status=0)


def test_reset_to_the_future_skips_nothing(reset, group, topic):
    result = reset("--all-topics", "--to-datetime", hours_ago(-2).isoformat(), "--execute")

    assert "is in the future" in complaint(result)
    assert offsets(group, topic) == [4, 7]


def test_partition_without_an_offset_is_reset_too_unless_offsets_are_kept(
    call, client, topic, name
):
    group = Group(client, name)
    group.commit(topic, {1: 2})
    reset = ("groups", "--reset-offsets", "--group", name, "--execute")

    output(call(*reset, "--topic", topic.name, "--to-current"))
    output(call(*reset, "--all-topics", "--shift-by", 1))
    assert offsets(group, topic) == [-1, 3]

    output(call(*reset, "--all-topics", "--to-earliest"))
    assert offsets(group, topic) == [0, 0]


def test_reset_of_all_groups_in_a_topic_spares_those_that_never_read_it(call, client, group, topic):
    other = Group(client, fresh_name())
    ClassicConsumer(other, create_topic(client)).rejoin()

    how = ("--all-groups", "--topic", topic.name, "--to-latest", "--execute")
    exported = output(call("groups", "--reset-offsets", *how, "--export"))

    assert exported == f"{group.id},{topic.name},0,10\n{group.id},{topic.name},1,10\n"
    assert (offsets(group, topic), offsets(other, topic)) == ([10, 10], [-1, -1])


def test_deleting_offsets_that_are_not_there_fails(call, client, group):
    unread = create_topic(client)

    result = call("groups", "--delete-offsets", "--group", group.id, "--topic", unread.name)

    assert f"no such offsets in topic {unread.name!r}" in complaint(result)
    assert result.stdout == b""


def test_export_of_several_groups_brings_their_offsets_back(call, client, group, topic):
    other = Group(client, f'{group.id}, "other"')
    other.commit(topic, {0: 1, 1: 2})
    reset = ("groups", "--reset-offsets", "--group", group.id, "--group", other.id)
    saved = call(*reset, "--all-topics", "--to-current", "--export").stdout
    output(call(*reset, "--all-topics", "--to-latest", "--execute"))
    assert (offsets(group, topic), offsets(other, topic)) == ([10, 10], [10, 10])

    output(call(*reset, "--from-file", "-", "--execute", stdin=saved))

    assert (offsets(group, topic), offsets(other, topic)) == ([4, 7], [1, 2])


@pytest.mark.parametrize("delimiter", ",;\t")
def test_offsets_are_read_as_a_spreadsheet_saves_them(reset, group, topic, tmp_path, delimiter):
    text = f'Topic,Partition,Offset,\r\n"{topic.name}", 0 ,1,\r\n,,,\r\n{topic.name} ,1,2,\r\n\r\n'
    (tmp_path / "saved.csv").write_bytes(text.replace(",", delimiter).encode("utf-8-sig"))

    output(reset("--from-file", tmp_path / "saved.csv", "--execute"))

    assert offsets(group, topic) == [1, 2]


def test_line_of_another_group_is_named_and_left_out(reset, group, topic):
    text = f"{group.id},{topic.name},0,1\nmisspelt,{topic.name},1,2\n"

    result = reset("--from-file", "-", "--execute", stdin=text.encode())

    assert "1 line of other groups, such as 'misspelt'" in complaint(result, status=0)
    assert offsets(group, topic) == [1, 7]


@pytest.mark.parametrize(
    ("second_line", "expected"),
    [
        ("{};1;2", "line 2: expected [group,]topic,partition,offset"),
        ("{},1,1.2E+3", "line 2: expected"),
        (",1,2", "line 2: expected"),
        ("{},0,2", "line 2: an earlier line gives another offset"),
        ("{},5,2", "UNKNOWN_TOPIC_OR_PARTITION"),
        ("{},99999999999,2", "line 2: expected"),
        ("{},1,2,345", "line 2: it has another number of columns"),
    ],
)
def test_bad_line_changes_no_offset(reset, group, topic, second_line, expected):
    text = f"{topic.name},0,1\n{second_line.format(topic.name)}\n"

    assert expected in complaint(reset("--from-file", "-", "--execute", stdin=text.encode()))
    assert offsets(group, topic) == [4, 7]


def test_offsets_and_groups_are_deleted(call, group, topic):
    output(call("groups", "--delete-offsets", "--group", group.id, "--topic", f"{topic.name}:0"))
    assert offsets(group, topic) == [-1, 7]

    assert output(call("groups", "--delete", "--group", group.id)) == f"Deleted group {group.id}.\n"
    assert "there is no group" in complaint(call("groups", "--describe", "--group", group.id))
    assert "GROUP_ID_NOT_FOUND" in complaint(call("groups", "--delete", "--group", group.id))


def test_names_that_clients_chose_are_printed_as_text(call, client, topic):
    group = Group(client, HOSTILE)
    group.settle(Consumer(group, topic, instance_id=HOSTILE), partitions=2)
    describe = ("groups", "--describe", "--group", HOSTILE, "--members")
    results = [
        call("groups"),
        call("groups", "--state"),
        call(*describe),
        call("groups", "--delete", "--group", HOSTILE),
        call("groups", "--reset-offsets", "--group", HOSTILE, "--topic", topic.name, "--to-latest"),
    ]

    for printed in ((each.stdout + each.stderr).decode() for each in results):
        assert SPELT_OUT in printed
        assert printed.replace("\n", "").isprintable()
    as_json = call(*describe, "--json")
    assert output(as_json).strip().isprintable()
    assert parsed(as_json)[0]["members"][0]["instance_id"] == HOSTILE


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("--all-topics",), "needs --to-earliest or"),
        (("--to-latest",), "needs --topic or --all-topics"),
        (("--all-topics", "--to-latest", "--to-offset", 0), "does not go with --to-latest"),
        (("--all-topics", "--to-latest", "--execute", "--dry-run"), "does not go with --execute"),
        (("--all-topics", "--to-datetime", "01/02/2026"), "--to-datetime takes 2026-"),
        (("--all-topics", "--to-datetime", "1701010100000"), "--to-datetime takes 2026-"),
        (("--all-topics", "--by-duration=-PT1H"), "--by-duration takes PT15M"),
        (("--all-topics", "--to-offset", "1.500"), "a whole number"),
        (("--all-topics", "--by-duration", "15m"), "--by-duration takes PT15M"),
    ],
)
def test_mistake_is_explained(call, arguments, expected):
    assert expected in complaint(call("groups", "--reset-offsets", "--group", "g", *arguments), 2)
