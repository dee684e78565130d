"""`ottla produce` and `ottla consume`."""

import subprocess

import pytest

from tests.cli.commands import OTTLA, complaint, on_a_terminal, output, parsed
from tests.harness.batches import Record
from tests.harness.topics import create_topic
from tests.harness.waiting import DEADLINE_S


@pytest.fixture
def partition(client, name):
    return create_topic(client, name).partitions[0]


@pytest.mark.parametrize(
    "saved",
    ["k:é\nk: a:b \n:\n".encode(), "k:é\r\nk: a:b \r\n:\r\n\r\n".encode()],
    ids=["clean", "from windows"],
)
def test_each_line_is_a_record_however_the_file_was_saved(run, name, partition, saved):
    output(run("produce", "--topic", name, "--key-separator", ":", stdin=saved))

    stored = [(record.key, record.value) for record in partition.records()]
    assert stored == [(b"k", "é".encode()), (b"k", b" a:b "), (b"", b"")]


@pytest.mark.parametrize(
    "values",
    [[b"\xef\xbb\xbfa", b"b\r"], [b"\xff\xfea\0", b"\xfe\xff"], [b"\xfe\xffa\rb\rc"]],
    ids=["like utf-8's mark", "like utf-16's mark", "lone cr"],
)
def test_bytes_of_a_record_are_stored_whatever_they_look_like(run, name, partition, values):
    output(run("produce", "--topic", name, stdin=b"\n".join(values)))

    assert partition.values() == values


def test_records_that_fit_a_topic_with_a_small_limit_are_written(run, client, name):
    topic = create_topic(client, name, config={"max.message.bytes": 2000})

    output(run("produce", "--topic", name, stdin=(b"x" * 1500 + b"\n") * 50))

    assert topic.partitions[0].end_offset() == 50


def test_producer_names_a_topic_that_it_made_and_a_separator_that_it_did_not_use(run, name):
    result = run("produce", "--topic", name, "--property", "key.separator=:", stdin=b"a:b")

    assert result.returncode == 0
    assert b"no effect without --property parse.key=true" in result.stderr
    assert f"there was no topic {name!r}, so it was created" in result.stderr.decode()


def test_many_lines_come_back_as_the_same_bytes(run, name):
    lines = b"".join(b"%d \xff\0\x1b\n\n" % number for number in range(20_000))

    output(run("produce", "--topic", name, stdin=lines))

    assert (
        run("consume", "--topic", name, "--from-beginning", "--max-messages", 40_000).stdout
        == lines
    )


@pytest.mark.parametrize(
    ("given", "expected", "stored"),
    [
        (b"k:1\nplain\nk:2\n", "line 2 has no key separator", [b"1"]),
        (b"k:1\n \nk:2\n", "line 2 has no key separator", [b"1"]),
        (b"k:" + bytes(2 << 20), "1 of 1 record read got no acknowledgement: Broker: Message", []),
    ],
    ids=["no key", "blank", "too large"],
)
def test_input_that_cannot_be_written_fails_the_command(
    run, name, partition, given, expected, stored
):
    result = run("produce", "--topic", name, "--key-separator", ":", stdin=given)

    assert expected in complaint(result)
    assert partition.values() == stored


def test_group_goes_on_after_what_it_printed_even_when_interrupted(
    run, start, cluster, name, partition
):
    partition.append(Record(b"1", key=b"a"), Record(None, key=b"b"), b"3")
    consume = ("consume", "--topic", name, "--group", name, "--from-beginning")

    assert output(run(*consume, "--max-messages", 2, "--key-separator", "=")) == "a=1\nb=null\n"

    following = start(*consume, "--bootstrap-server", cluster.bootstrap)
    following.expect("3\n")
    assert (following.press_ctrl_c(), following.transcript) == (0, "3\n")

    partition.append(b"4")
    old_way = ("--new-consumer", "--consumer-property", f"group.id={name}")
    assert output(run("consume", "--topic", name, *old_way, "--max-messages", 1)) == "4\n"


def test_properties_of_kafkas_console_tools_shape_the_lines(run, name, partition):
    partition.append(Record(b"skipped"), Record(b"v", b"k", ((b"h", b"1"),)))
    how = ("--property", "parse.key=true", "--producer-property", "acks=all")
    written = run("produce", "--topic", name, *how, "--json", stdin=b"a\tb")
    assert parsed(written) == {"topic": name, "records": 1}

    parts = ("key", "offset", "headers", "partition")
    shape = [each for part in parts for each in ("--property", f"print.{part}=true")]
    place = ("--topic", name, "--partition", 0, "--offset", 1, "--max-messages", 2)
    assert output(run("consume", *place, *shape, "--property", "key.separator=|")).splitlines() == [
        "Partition:0|Offset:1|h:1|k|v",
        "Partition:0|Offset:2|NO_HEADERS|a|b",
    ]


def test_record_is_text_on_a_terminal_and_whole_in_json(run, cluster, name, partition):
    record = Record(b"\x1b[2J[red]\xff", "é".encode(), ((b"h", None),))
    partition.append(record)
    consume = ("consume", "--topic", name, "--from-beginning", "--max-messages", 1)

    shown = on_a_terminal(*consume, "--bootstrap-server", cluster.bootstrap)

    assert shown == "\\x1b[2J[red]\\xff\r\n"
    assert parsed(run(*consume, "--json")) == {
        "topic": name,
        "partition": 0,
        "offset": 0,
        "timestamp": record.timestamp_ms,
        "headers": [["h", None]],
        "key": "é",
        "value": {"base64": "G1sySltyZWRd/w=="},
    }


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (("--property", "print.keys=true"), 1, "did you mean print.key?"),
        (("--property", "value.deserializer=a.LongDeserializer"), 2, "needs Java"),
        (("--consumer-property", "fetch.min.bytes=1"), 2, "takes group.id, "),
        (("--group", "a", "--consumer-property", "group.id=b"), 2, "contradicts a flag"),
        (("--whitelist", "a.*"), 2, "use --topic NAME"),
        (("--offset", 0), 2, "--offset needs --partition"),
        (("--partition", 1), 1, "has no partition 1"),
        (("--partition", 0, "--offset", 5), 1, "ends at offset 0"),
    ],
)
def test_consumer_explains_a_mistake(call, name, partition, arguments, status, expected):
    assert expected in complaint(call("consume", "--topic", name, *arguments), status)


def test_header_that_cannot_be_shown_is_named(run, name, partition):
    partition.append(Record(b"v", b"k", ((b"\xff", b"1"),)))
    start = ("--consumer-property", "auto.offset.reset=earliest")

    assert "offset 0 of partition 0" in complaint(run("consume", "--topic", name, *start, "--json"))


def test_consumer_starts_at_the_end_and_creates_no_topic(run, name, partition):
    partition.append(b"old")

    assert output(run("consume", "--topic", name, "--timeout-ms", 300)) == ""
    assert "there is no topic" in complaint(run("consume", "--topic", f"{name}-misspelt"))


def test_consumer_ends_quietly_when_its_reader_has_had_enough(cluster, name, partition):
    partition.append(*[b"x" * 1000] * 500)
    arguments = ("--topic", name, "--from-beginning", "--bootstrap-server", cluster.bootstrap)

    with subprocess.Popen(
        [*OTTLA, "consume", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as consumer:
        consumer.stdout.readline()
        consumer.stdout.close()
        assert (consumer.wait(DEADLINE_S), consumer.stderr.read()) == (141, b"")
