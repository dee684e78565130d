"""The replies of an API server that is busy, or has a proxy before it, through the real client."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from kubernetes.aio.client import ApiClient, Configuration

from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.catalog import Catalog
from ottla_operator.resources.objects import KAFKA_TOPIC, POD, Ref
from ottla_operator.resources.topic import KafkaTopic
from tests.unit.reconcile.samples import NAMES, manifest


def call(work, *replies):
    """What `work` returns or raises, and the time and the query of each request."""
    requests = []

    async def answer(request):
        requests.append((asyncio.get_running_loop().time(), dict(request.query)))
        return replies[len(requests) - 1]

    async def run():
        async with RawTestServer(answer) as server:
            host = f"http://{server.host}:{server.port}"
            async with ApiClient(Configuration(host=host)) as client:
                try:
                    return await work(Kubernetes(client))
                except KubernetesError as error:
                    return error

    return asyncio.run(run()), requests


def busy(seconds=0):
    return web.Response(status=429, text="Too many", headers={"Retry-After": str(seconds)})


def page(*items, **metadata):
    return web.json_response({"items": items, "metadata": metadata})


def test_a_throttled_write_is_sent_again_no_sooner_than_the_server_says():
    outcome, ((first, _), (second, _)) = call(
        lambda api: api.patch(NAMES.pod(0), {}), busy(1), web.json_response({"a": 1})
    )
    assert outcome == {"a": 1}
    assert second - first >= 1


@pytest.mark.parametrize("stop", [Kubernetes.evict, Kubernetes.delete])
def test_stopping_a_pod_is_never_tried_again_on_an_old_verdict(stop):
    error, requests = call(lambda api: stop(api, NAMES.pod(0), "uid"), busy())
    assert (error.status, len(requests)) == (429, 1)


def test_a_list_is_followed_to_its_last_page():
    items, requests = call(lambda api: api.list(POD), page(1, **{"continue": "a+b="}), page(2))
    assert items == [1, 2]
    assert [query.get("continue") for _, query in requests] == [None, "a+b="]


def test_a_list_that_expires_midway_says_of_no_resource_that_it_is_gone():
    catalog, topic = Catalog(KAFKA_TOPIC, KafkaTopic, lambda _: None), manifest()
    catalog.note(topic)
    expired = web.json_response({"message": "too old"}, status=410)
    error, _ = call(lambda api: catalog.relist(api, ""), page(**{"continue": "a"}), expired)
    assert (error.status, str(error)) == (410, "too old")
    assert catalog.get(Ref.of(KAFKA_TOPIC, topic))


@pytest.mark.parametrize("text", ["<html>", '{"error": "upstream"}', "[]"])
def test_a_proxys_error_is_an_error_like_any_other(text):
    reply = web.Response(status=502, text=text, content_type="application/json")
    error, _ = call(lambda api: api.get(NAMES.pod(0)), reply)
    assert error.status == 502
    assert str(error).endswith("demo-kafka-0: Bad Gateway")
