"""The Kubernetes API as plain JSON, over the official client's connection and credentials."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from kubernetes.aio.client import ApiClient
from kubernetes.aio.utils import Backoff, is_too_many_requests, on_retry_after_error

from ottla_operator.resources.objects import Kind, Manifest, Metadata, Ref

FIELD_MANAGER = "ottla-operator"
PAGE_SIZE = 250
_REQUEST_TIMEOUT_S = 30
# For a busy API server, whose Retry-After prevails if it is longer.
_THROTTLED = Backoff(steps=4, duration=0.1, factor=3, jitter=0.5)


class KubernetesError(Exception):
    """The API server refused a request, or did not answer (`status` is then None)."""

    def __init__(
        self, status: int | None, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers

    @property
    def is_race(self) -> bool:
        """Whether someone else has changed or removed the object since it was read."""
        return self.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


class Kubernetes:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def get(self, ref: Ref) -> Manifest | None:
        try:
            return await self._request("GET", _path(*ref))
        except KubernetesError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def list(self, kind: Kind, namespace: str = "", selector: str = "") -> list[Manifest]:
        """Every object of a kind, in one namespace or all, that a label selector matches."""
        return [item async for item in self.each(kind, namespace, selector)]

    async def each(
        self, kind: Kind, namespace: str = "", selector: str = ""
    ) -> AsyncIterator[Manifest]:
        """As `list`, holding only a page at a time. It fails with 410 if it takes minutes."""
        query = {"labelSelector": selector, "limit": str(PAGE_SIZE)}
        while True:
            page = await self._request("GET", _path(kind, namespace), query)
            for item in page["items"]:
                yield item
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def apply(self, ref: Ref, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """Server-side apply. Returns the object as it now stands, or would stand."""
        query = {"fieldManager": FIELD_MANAGER, "force": "true"}
        if dry_run:
            query["dryRun"] = "All"
        return await self._request("PATCH", _path(*ref), query, manifest, "apply-patch+yaml")

    async def create(self, ref: Ref, manifest: Manifest) -> Manifest:
        """Fails with a conflict if the object exists."""
        query = {"fieldManager": FIELD_MANAGER}
        return await self._request("POST", _path(ref.kind, ref.namespace), query, manifest)

    async def patch(self, ref: Ref, changes: Manifest) -> Manifest:
        """A merge patch. One that names a resourceVersion fails with a conflict on any other."""
        query = {"fieldManager": FIELD_MANAGER}
        return await self._request("PATCH", _path(*ref), query, changes, "merge-patch+json")

    async def evict(self, ref: Ref, uid: str) -> None:
        """Delete a pod, or fail with status 429 if its disruption budget forbids that."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": ref.name, "namespace": ref.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        await self._request_once("POST", f"{_path(*ref)}/eviction", body=eviction)

    async def delete(self, ref: Ref, uid: str) -> None:
        """Delete the object that was observed, never a successor with its name."""
        await self._request_once("DELETE", _path(*ref), body={"preconditions": {"uid": uid}})

    async def set_status(self, ref: Ref, uid: str, status: Manifest) -> Manifest:
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        return await self._request("PATCH", f"{_path(*ref)}/status", None, patch, "json-patch+json")

    async def set_finalizers(self, ref: Ref, seen: Metadata, finalizers: Sequence[str]) -> Manifest:
        """Fails with a conflict if the object has changed since it was `seen`."""
        patch = {"metadata": {"resourceVersion": seen.resource_version, "finalizers": finalizers}}
        return await self.patch(ref, patch)

    async def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        body: object = None,
        media_type: str = "json",
    ) -> Manifest:
        """Not for stopping a pod: what was safe a moment ago has to be judged again."""
        once = partial(self._request_once, method, path, query, body, media_type)
        return await on_retry_after_error(_THROTTLED, is_too_many_requests, once)

    async def _request_once(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        body: object = None,
        media_type: str = "json",
    ) -> Manifest:
        request = await self._client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={
                "Accept": "application/json",
                "Content-Type": f"application/{media_type}",
            },
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            reply = await self._client.call_api(*request, _request_timeout=_REQUEST_TIMEOUT_S)
            response: aiohttp.ClientResponse = reply.response
            data = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise KubernetesError(None, f"the API server did not answer: {error!r}") from error
        if response.ok:
            return msgspec.json.decode(data, type=dict[str, Any])
        message = _explanation(data) or f"{method} {path}: {response.reason}"
        raise KubernetesError(response.status, message, response.headers)


def _explanation(reply: bytes) -> str | None:
    """The API server explains itself in a Status object; a proxy before it may not."""
    try:
        return str(msgspec.json.decode(reply, type=dict[str, Any])["message"])
    except (msgspec.DecodeError, KeyError):
        return None


def _path(kind: Kind, namespace: str, name: str = "") -> str:
    path = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
    if namespace:
        path += f"/namespaces/{namespace}"
    path += f"/{kind.plural}"
    return f"{path}/{quote(name, safe='')}" if name else path
