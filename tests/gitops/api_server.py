"""As much of an API server as topics and users need, in memory.

It has no schemas and no watches. tests/kubernetes has the real one.
"""

import itertools
from copy import deepcopy
from http import HTTPStatus

from ottla_operator.api import Kubernetes, KubernetesError
from ottla_operator.resources import objects
from ottla_operator.resources.objects import Kind, Ref

_KINDS = {each.plural: each for each in vars(objects).values() if isinstance(each, Kind)}


class ApiServer(Kubernetes):
    """The operator's requests arrive as they would on the wire. A test acts as kubectl."""

    def __init__(self):
        self.objects = {}
        self.writes = []
        self.before_request = lambda method, ref: None
        self._numbers = itertools.count(1)

    def put(self, ref, **fields):
        """Create an object, or replace the fields that are given."""
        number = next(self._numbers)
        first = {
            "name": ref.name,
            "namespace": ref.namespace,
            "uid": f"uid-{number}",
            "generation": 0,
            "creationTimestamp": f"2026-01-01T00:00:00.{number:06}Z",
        }
        old = self.objects.get(ref, {"metadata": first})
        new = old | deepcopy(fields)
        new["metadata"] = old["metadata"] | new["metadata"] | {"resourceVersion": str(number)}
        new["metadata"]["generation"] += new.get("spec") != old.get("spec")
        self.objects[ref] = new
        if "deletionTimestamp" in new["metadata"] and not new["metadata"].get("finalizers"):
            self._remove(ref)
        return new

    def ask_to_delete(self, ref):
        generation = self.objects[ref]["metadata"]["generation"] + 1
        self.put(ref, metadata={"deletionTimestamp": "now", "generation": generation})

    def _remove(self, ref):
        uid = self.objects.pop(ref)["metadata"]["uid"]
        for child, manifest in list(self.objects.items()):
            if any(each["uid"] == uid for each in manifest["metadata"].get("ownerReferences", ())):
                del self.objects[child]

    async def _request_once(self, method, path, query=None, body=None, media_type="json"):
        ref = _ref(path)
        self.before_request(method, ref)
        if method != "GET":
            self.writes.append((method, ref))
        return deepcopy(self._answer(method, ref, deepcopy(body), media_type))

    def _answer(self, method, ref, body, media_type):
        if method == "POST":
            ref = ref._replace(name=body["metadata"]["name"])
            if ref in self.objects:
                raise KubernetesError(HTTPStatus.CONFLICT, f"{ref} exists")
            return self.put(ref, **body)
        if not ref.name:
            items = [
                manifest
                for each, manifest in self.objects.items()
                if each.kind == ref.kind and ref.namespace in ("", each.namespace)
            ]
            return {"metadata": {}, "items": items}
        if (old := self.objects.get(ref)) is None:
            raise KubernetesError(HTTPStatus.NOT_FOUND, f"there is no {ref}")
        if method == "GET":
            return old
        if media_type == "json-patch+json":
            uid, status = (step["value"] for step in body)
            if uid != old["metadata"]["uid"]:
                raise KubernetesError(HTTPStatus.UNPROCESSABLE_ENTITY, "a test failed")
            return self.put(ref, status=status)
        new = _merged(old, body)
        if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise KubernetesError(HTTPStatus.CONFLICT, f"{ref} has changed")
        return self.put(ref, **new)


def _ref(path):
    parts = path.split("/v1/", 1)[1].split("/")
    namespace = ""
    if parts[0] == "namespaces":
        _, namespace, *parts = parts
    return Ref(_KINDS[parts[0]], namespace, parts[1] if parts[1:] else "")


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = old | {key: _merged(old.get(key, {}), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None}
