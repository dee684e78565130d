"""Round trips, the corners of the format, and frames that no client should send."""

import contextlib
import tracemalloc
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ottla.protocol.codec import (
    ELEMENTS_PER_STEP,
    MAX_ELEMENTS,
    Encoded,
    TooManyElements,
    decode_struct_stepwise,
    encode_elements_stepwise,
)
from ottla.protocol.frames import (
    MalformedFrame,
    RequestHeader,
    decode_request,
    decode_request_header,
    decode_response,
    decode_struct,
    encode_request,
    encode_response,
    encode_response_stepwise,
    encode_struct,
)
from ottla.protocol.messages import fetch, metadata, produce
from ottla.protocol.messages.delete_groups import DeleteGroupsRequest
from ottla.protocol.messages.find_coordinator import FindCoordinatorRequest, FindCoordinatorResponse
from ottla.protocol.messages.heartbeat import HeartbeatRequest
from ottla.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from tests.unit.protocol.mutations import edits, mutate
from tests.unit.protocol.samples import MESSAGES, REQUESTS, name_of, sample

REQUEST_VERSIONS = [(request, version) for request in REQUESTS for version in request.VERSIONS]


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def compact(data):
    return varint(len(data) + 1) + data


def fetch_response(*records):
    partitions = [fetch.PartitionData(records=each) for each in records]
    return fetch.FetchResponse(responses=[fetch.FetchableTopicResponse(partitions=partitions)])


@pytest.mark.parametrize("message_type", MESSAGES, ids=name_of)
def test_every_version_round_trips(message_type):
    random = Random(message_type.__name__)
    for version in message_type.VERSIONS:
        for value in [message_type(), *(sample(random, message_type, version) for _ in range(4))]:
            encoded = b"skip" + encode_struct(value, version)
            assert decode_struct(message_type, version, encoded, position=4) == value


def take(steps):
    """The result, and the number of steps."""
    count = 0
    try:
        while True:
            next(steps)
            count += 1
    except StopIteration as finished:
        return finished.value, count


def test_steps_give_what_one_go_does():
    random = Random(1)
    for request_type in REQUESTS:
        version = random.choice(request_type.VERSIONS)
        request, response = (
            sample(random, it, version) for it in (request_type, request_type.RESPONSE)
        )
        encoded = encode_struct(request, version)

        assert take(decode_struct_stepwise(request_type, version, encoded, 0))[0] == request
        assert take(encode_response_stepwise(response, version, 7))[0] == encode_response(
            response, version, 7
        )
        if encoded:
            with pytest.raises(MalformedFrame):
                take(decode_struct_stepwise(request_type, version, encoded[:-1], 0))


def test_elements_at_any_depth_count_towards_a_step_and_a_limit():
    response = fetch_response(*[b""] * 10 * ELEMENTS_PER_STEP)

    assert take(encode_response_stepwise(response, 12, 7))[1] >= 10
    assert take(decode_struct_stepwise(type(response), 12, encode_struct(response, 12), 0))[1] >= 10
    with pytest.raises(TooManyElements):
        encode_response(response, 12, 7, max_elements=10 * ELEMENTS_PER_STEP)


@pytest.mark.parametrize("version", [0, 8, 13])
@pytest.mark.parametrize("length", [0, 3, 3000])
def test_an_array_may_be_encoded_beforehand_and_is_shared_if_large(version, length):
    topics = [metadata.MetadataResponseTopic(name=f"topic{number}") for number in range(length)]
    data, _ = take(encode_elements_stepwise(metadata.MetadataResponse, version, topics))

    parts = encode_response(metadata.MetadataResponse(topics=Encoded(length, data)), version, 7, 0)

    plain = encode_response(metadata.MetadataResponse(topics=topics), version, 7)
    assert b"".join(parts) == b"".join(plain)
    assert any(part is data for part in parts) == (length == 3000)


def test_a_field_that_the_version_lacks_is_left_out():
    request = HeartbeatRequest(group_id="g", group_instance_id="static")

    decoded = decode_struct(HeartbeatRequest, 2, encode_struct(request, 2))

    assert decoded == HeartbeatRequest(group_id="g")


def test_null_becomes_empty_in_a_version_without_null():
    response = metadata.MetadataResponse(topics=[metadata.MetadataResponseTopic(name=None)])

    def name_in(version):
        return (
            decode_struct(type(response), version, encode_struct(response, version)).topics[0].name
        )

    assert [name_in(version) for version in (1, 11, 12)] == ["", "", None]


def test_decoded_messages_share_no_list():
    encoded = encode_struct(fetch.FetchResponse(), 16)
    decode_struct(fetch.FetchResponse, 16, encoded).node_endpoints.append(fetch.NodeEndpoint())

    assert decode_struct(fetch.FetchResponse, 16, encoded).node_endpoints == []


def test_records_are_a_view_of_the_frame_and_bytes_are_a_copy():
    partition = produce.PartitionProduceData(records=b"old")
    request = produce.ProduceRequest(
        topic_data=[produce.TopicProduceData(partition_data=[partition])]
    )
    frame = bytearray(encode_struct(request, 9))
    decoded = decode_struct(produce.ProduceRequest, 9, frame)
    decoded.topic_data[0].partition_data[0].records[:] = b"new"

    assert b"new" in frame
    assert type(decode_struct(SaslAuthenticateRequest, 2, b"\2a\0").auth_bytes) is bytes


@pytest.mark.parametrize("version", [11, 12])
def test_large_records_and_file_ranges_are_not_copied(version):
    class OnDisk:
        def __len__(self):
            return 3

    large, on_disk = bytes(100_000), OnDisk()

    parts = encode_response(fetch_response(b"small", large, on_disk), version, 1)

    assert len(parts) == 5
    assert parts[1] is large
    assert parts[3] is on_disk
    parts[3] = b"abc"
    frame = b"".join(parts)
    assert int.from_bytes(frame[:4]) == len(frame) - 4
    expected = fetch_response(b"small", large, b"abc")
    assert decode_response(fetch.FetchRequest, version, frame[4:]) == (1, expected)


def test_unknown_tagged_fields_and_trailing_bytes_are_skipped():
    tags = b"\2" + b"\5\3abc" + varint(300) + b"\0"
    frame = tags + compact(b"key") + b"\1" + tags + b"trailing"

    request = decode_request(FindCoordinatorRequest, 3, frame, 0)

    assert request == FindCoordinatorRequest(key="key", key_type=1)


def test_a_tagged_field_must_have_the_size_that_it_states():
    encoded = encode_struct(fetch.FetchRequest(cluster_id="id"), 12)
    assert encoded.endswith(b"\3\3id")

    with pytest.raises(MalformedFrame, match="cluster_id has the wrong size"):
        decode_struct(fetch.FetchRequest, 12, encoded[:-4] + b"\2\3id")


def test_a_null_client_id_is_empty():
    header, position = decode_request_header(b"\0\x12\0\3\0\0\0\7\xff\xff")

    assert (header, position) == (RequestHeader(18, 3, 7, ""), 10)


def test_text_that_is_not_utf8_is_replaced_as_in_kafka():
    assert decode_struct(FindCoordinatorRequest, 0, b"\0\3a\xffb").key == "a\ufffdb"


@pytest.mark.parametrize("key", [b"a" * 32_767, b"\xff" * 10_922], ids=["longest", "replaced"])
def test_whatever_string_is_decoded_can_be_encoded_in_any_layout(key):
    request = decode_struct(FindCoordinatorRequest, 3, compact(key) + b"\0\0")

    assert decode_struct(FindCoordinatorRequest, 0, encode_struct(request, 0)) == request


@pytest.mark.parametrize("key", [b"a" * 32_768, b"\xff" * 10_923], ids=["long", "replaced"])
def test_a_string_that_could_not_be_echoed_is_malformed(key):
    with pytest.raises(MalformedFrame, match="longer than 32767"):
        decode_struct(FindCoordinatorRequest, 3, compact(key) + b"\0\0")


def test_a_client_id_that_could_not_be_echoed_is_malformed():
    with pytest.raises(MalformedFrame, match="longer than 32767"):
        decode_request_header(bytes(8) + (20_000).to_bytes(2) + b"\xff" * 20_000)


@pytest.mark.parametrize("version", [1, 3])
def test_a_long_error_message_is_clipped_between_characters(version):
    encoded = encode_struct(FindCoordinatorResponse(error_message="é" * 20_000), version)

    assert decode_struct(FindCoordinatorResponse, version, encoded).error_message == "é" * 16_383


def test_any_other_long_string_is_not_silently_changed():
    with pytest.raises(ValueError, match="host is longer than 32767"):
        encode_struct(FindCoordinatorResponse(host="h" * 32_768), 3)


@pytest.mark.parametrize(
    ("message_type", "version", "encoded", "reason"),
    [
        (FindCoordinatorRequest, 0, b"\xff\xff", "key is null"),
        (FindCoordinatorRequest, 3, b"\0\0\0", "key is null"),
        (FindCoordinatorRequest, 3, b"\x80" * 5 + b"\0", "varint is longer"),
        (FindCoordinatorRequest, 3, b"\1\0\1\0\x7f", "tagged field runs past the end"),
        (FindCoordinatorRequest, 99, b"", "no version 99"),
        (metadata.MetadataRequest, 0, b"\xff\xff\xff\xff", "topics is null"),
        (metadata.MetadataRequest, 1, b"\x7f\xff\xff\xff", "topics runs past the end"),
        (DeleteGroupsRequest, 2, b"\2\0\0", "an element of groups_names is null"),
        (SaslAuthenticateRequest, 0, b"\x7f\xff\xff\xffa", "auth_bytes runs past the end"),
    ],
)
def test_malformed_messages_are_refused_with_a_reason(message_type, version, encoded, reason):
    with pytest.raises(MalformedFrame, match=reason):
        decode_struct(message_type, version, encoded)


def test_a_request_may_have_exactly_the_most_elements():
    def names(count):
        return varint(count + 1) + b"\1" * count + b"\0"

    request = decode_struct(DeleteGroupsRequest, 2, names(MAX_ELEMENTS))
    assert len(request.groups_names) == MAX_ELEMENTS
    with pytest.raises(MalformedFrame, match="too many elements"):
        decode_struct(DeleteGroupsRequest, 2, names(MAX_ELEMENTS + 1))


def test_nested_arrays_share_one_limit():
    topic = fetch.ForgottenTopic(partitions=[0] * 1_000)
    request = fetch.FetchRequest(forgotten_topics_data=[topic] * (MAX_ELEMENTS // 1_000))

    with pytest.raises(MalformedFrame, match="too many elements"):
        decode_struct(fetch.FetchRequest, 12, encode_struct(request, 12))


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        pytest.param(b"\0" + varint(10_000_000), b"\1", id="elements"),
        pytest.param(b"\0\1" + varint(10_000_000), b"\0", id="tagged fields"),
        pytest.param(varint(10_000_000), b"\0", id="tagged fields in the header"),
    ],
)
def test_millions_of_tiny_things_are_refused_before_any_is_built(start, filler):
    frame = start + filler * 20_000_010
    decode_request(DeleteGroupsRequest, 2, b"\0\1\0", 0)  # Builds the reader.
    tracemalloc.start()
    try:
        with pytest.raises(MalformedFrame, match=r"too many|more than"):
            decode_request(DeleteGroupsRequest, 2, frame, 0)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000


def test_every_truncation_of_every_request_is_malformed():
    random = Random(1)
    for request_type, version in REQUEST_VERSIONS:
        frame = encode_request(sample(random, request_type, version), version, 1, "client")[4:]
        for size in {*range(min(len(frame), 60)), *range(len(frame))[-30:]}:
            with pytest.raises(MalformedFrame):
                decode_request(
                    request_type, version, frame[:size], decode_request_header(frame[:size])[1]
                )


@settings(max_examples=1_500)
@given(st.sampled_from(REQUEST_VERSIONS), st.integers(0, 1_000), edits)
def test_a_damaged_request_is_malformed_or_can_be_encoded_again(api, seed, changes):
    request_type, version = api
    valid = encode_request(sample(Random(seed), request_type, version), version, 1, "client")
    frame = mutate(valid[4:], changes)
    try:
        request = decode_request(request_type, version, frame, decode_request_header(frame)[1])
    except MalformedFrame:
        return
    encoded = encode_struct(request, version)
    assert encode_struct(decode_struct(request_type, version, encoded), version) == encoded


@settings(max_examples=500)
@given(st.sampled_from(REQUEST_VERSIONS), st.binary(max_size=60))
def test_noise_in_place_of_a_response_raises_nothing_but_malformed_frame(api, noise):
    request_type, version = api
    with contextlib.suppress(MalformedFrame):
        assert type(decode_response(request_type, version, noise)[1]) is request_type.RESPONSE
