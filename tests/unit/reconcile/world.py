"""A small Kubernetes with brokers in it, for whole passes. It checks that each write is safe."""

import asyncio
import copy
import itertools
from contextlib import suppress

from ottla.client.admin import ClusterInfo, ConfigValue
from ottla.protocol.describe_brokers import DescribeBrokersResponse, DescribedBroker
from ottla_operator.api import KubernetesError
from ottla_operator.cluster.children import digest
from ottla_operator.cluster.launch import placed_settings
from ottla_operator.cluster.manifests import Installation
from ottla_operator.cluster.names import POD_INDEX_LABEL
from ottla_operator.cluster.observed import Configured
from ottla_operator.cluster.reconcile import reconcile_cluster
from ottla_operator.resources.conditions import Waiting
from ottla_operator.resources.objects import CLAIM, EVENT, KAFKA_CLUSTER, NODE, POD, Ref
from tests.unit.reconcile.samples import CLUSTER_ID, NAMES, manifest

CLUSTER = Ref(KAFKA_CLUSTER, NAMES.namespace, NAMES.cluster)


class Killed(BaseException):
    pass


class World:
    """It stands in for `Kubernetes`, and `admin` for the class `Admin`."""

    def __init__(self, **spec):
        node = {"metadata": {"labels": {}}, "status": {"addresses": []}}
        node["status"]["addresses"].append({"type": "InternalIP", "address": "192.0.2.1"})
        self.objects = {CLUSTER: manifest(**spec), Ref(NODE, "", "node"): node}
        self.members, self.settings, self.started_with = {}, {}, {}
        self.writes, self.restarts, self.events = [], [], []
        self.failing = lambda verb, kind: False
        self.unrouted = set()
        self.writes_per_life = None
        self._lives_left = None
        self._numbers = itertools.count(30_000)

    def change(self, **spec):
        self.objects[CLUSTER]["spec"] |= spec
        self.objects[CLUSTER]["metadata"]["generation"] += 1

    def reconcile(self):
        self._lives_left = self.writes_per_life
        with suppress(Killed):
            return asyncio.run(reconcile_cluster(self, Installation("ottla:1", "ottla"), CLUSTER))

    def settle(self):
        """Returns the verdict of the first pass that waits for nothing."""
        for _ in range(200):
            verdict = self.reconcile()
            if verdict and not isinstance(verdict, Waiting):
                return verdict
            self.tick()
        raise AssertionError(f"it does not settle: {verdict}")

    # Kubernetes' controllers and the brokers.

    def tick(self):
        if (stateful_set := self.objects.get(NAMES.stateful_set)) is None:
            return
        spec = stateful_set["spec"]
        revision = digest(spec["template"])
        stateful_set["status"] = {
            "observedGeneration": stateful_set["metadata"]["generation"],
            "updateRevision": revision,
        }
        for node_id in range(10):
            pod = self.objects.get(NAMES.pod(node_id))
            if node_id >= spec["replicas"]:
                self._stop(node_id)
            elif pod is None:
                self._schedule(node_id, stateful_set, revision)
            elif not pod["status"]:
                self._start(node_id, pod)
        for member in self.members.values():
            if member.draining and member.replicas:
                member.replicas -= 1
            member.drained = member.draining and not member.replicas

    def _schedule(self, node_id, stateful_set, revision):
        labels = NAMES.labels | {
            POD_INDEX_LABEL: str(node_id),
            "controller-revision-hash": revision,
        }
        owners = [{"uid": stateful_set["metadata"]["uid"], "controller": True}]
        pod = {"metadata": {"labels": labels, "ownerReferences": owners}, "spec": {}}
        pod["spec"] = stateful_set["spec"]["template"]["spec"] | {"nodeName": "node"}
        self._store(NAMES.pod(node_id), pod)
        if NAMES.claim(node_id) not in self.objects:
            (claim,) = copy.deepcopy(stateful_set["spec"]["volumeClaimTemplates"])
            self._store(NAMES.claim(node_id), claim)["status"] = {"capacity": {"storage": "1Ti"}}

    def _start(self, node_id, pod):
        placement = Configured.read(self.objects[NAMES.config_map]).placements[node_id]
        if placement.node is None or NAMES.brokers_secret not in self.objects:
            return
        (container,) = pod["spec"]["containers"]
        ports = {p["name"][4:].upper(): p["containerPort"] for p in container["ports"][:-1]}
        own = {name: str(NAMES.pod_address(node_id, port)) for name, port in ports.items()}
        self.started_with[node_id] = placed_settings({"addresses": placement.addresses}, own)
        pod["status"] = {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "kafka", "started": True}],
        }
        fresh = DescribedBroker(broker_id=node_id, replicas=2, may_stop=True)
        self.members.setdefault(node_id, fresh).live = True

    def _stop(self, node_id):
        if self.objects.pop(NAMES.pod(node_id), None) and node_id in self.members:
            self.members[node_id].live = False

    def _store(self, ref, body):
        old = self.objects.get(
            ref, {"metadata": {"uid": str(next(self._numbers)), "generation": 0}}
        )
        new = copy.deepcopy(body) | {"status": old.get("status", {})}
        generation = old["metadata"]["generation"] + (new.get("spec") != old.get("spec"))
        new["metadata"] |= {
            "name": ref.name,
            "uid": old["metadata"]["uid"],
            "generation": generation,
        }
        if new.get("spec", {}).get("type") == "NodePort":
            port = old["spec"]["ports"][0]["nodePort"] if "spec" in old else next(self._numbers)
            new["spec"]["ports"][0]["nodePort"] = port
        self.objects[ref] = new
        return new

    def _call(self, verb, kind):
        if self.failing(verb, kind):
            raise KubernetesError(500, f"cannot {verb} {kind.plural}")

    def wrote(self, *what):
        self.writes.append(what)
        if self._lives_left is not None:
            self._lives_left -= 1
            if not self._lives_left:
                raise Killed

    # The API server.

    async def get(self, ref):
        self._call("get", ref.kind)
        return copy.deepcopy(self.objects.get(ref))

    async def list(self, kind, namespace="", selector=""):
        self._call("list", kind)
        return [copy.deepcopy(found) for ref, found in self.objects.items() if ref.kind == kind]

    async def apply(self, ref, body, dry_run=False):
        self._call("apply", ref.kind)
        if dry_run:
            return body
        if ref == NAMES.stateful_set and (pods := body["spec"]["replicas"]):
            assert all(each.drained for i, each in self.members.items() if i >= pods)
        stored = self._store(ref, body)
        self.wrote("apply", ref)
        return copy.deepcopy(stored)

    async def patch(self, ref, changes):
        self._call("patch", ref.kind)
        uid = self.objects[ref]["metadata"]["uid"]
        if changes.get("metadata", {}).get("uid", uid) != uid:
            raise KubernetesError(409, f"{ref} has been replaced")
        _merge(self.objects[ref], changes)
        self.wrote("patch", ref)

    async def create(self, ref, body):
        assert ref.kind == EVENT
        self.events.append((body["reason"], body["message"]))

    async def evict(self, ref, uid):
        self._call("evict", ref.kind)
        assert all(pod["status"] for at, pod in self.objects.items() if at.kind == POD)
        assert all(each.live or each.drained for each in self.members.values())
        await self.delete(ref, uid)

    async def delete(self, ref, uid):
        assert ref.kind != CLAIM
        assert self.objects[ref]["metadata"]["uid"] == uid
        node_id = int(ref.name.rpartition("-")[2].replace("bootstrap", "-1"))
        if ref.kind == POD:
            self.restarts.append(node_id)
            self._stop(node_id)
        else:
            assert node_id not in self.members or self.members[node_id].drained
            del self.objects[ref]
        self.wrote("delete", ref)

    async def set_status(self, ref, uid, status):
        self.objects[ref]["status"] = status
        self.wrote("status", ref)

    async def is_routed(self, address):
        return str(address) not in self.unrouted

    def admin(self, *_, **__):
        return _Admin(self)


class _Admin:
    def __init__(self, world):
        self._world = world

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def connect(self):
        if self._world.failing("connect", None):
            raise ConnectionError("no route")

    async def describe_brokers(self):
        members = copy.deepcopy(list(self._world.members.values()))
        return DescribeBrokersResponse(controller_id=0, brokers=members)

    async def describe_cluster(self):
        return ClusterInfo(CLUSTER_ID, 0, {})

    async def describe_config(self, resource):
        world = self._world
        settings = world.settings
        if resource.name:
            settings = {"broker.rack": None} | world.started_with[int(resource.name)]
        return {key: ConfigValue(text, True) for key, text in settings.items()}

    async def describe_topics(self):
        return {}

    list_reassignments = describe_topics

    async def alter_config(self, resource, changes):
        _merge(self._world.settings, changes)
        self._world.wrote("alter", *changes)

    async def drain_broker(self, node_id):
        self._world.members[node_id].draining = True
        self._world.wrote("drain", node_id)

    async def undrain_broker(self, node_id):
        self._world.members[node_id].draining = self._world.members[node_id].drained = False
        self._world.wrote("undrain", node_id)

    async def unregister_broker(self, node_id):
        member = self._world.members.pop(node_id)
        assert member.drained
        assert not member.live
        self._world.wrote("unregister", node_id)


def _merge(target, changes):
    for key, value in changes.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value
