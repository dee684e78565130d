"""The Helm chart: what it renders, the rights that it grants, and its life in a cluster."""

import json
import shutil

import pytest
import yaml

from tests.harness.kubernetes.cluster import CommandFailed, Namespace
from tests.harness.tools import REPOSITORY
from tests.kubernetes.commands import has_note, ottla
from tests.kubernetes.installation import (
    OPERATOR,
    install_chart,
    leading_pod,
    operator_metric,
    operator_stopped,
    uninstall,
)
from tests.kubernetes.pods import pod_uids, replace_pods
from tests.kubernetes.resources import CLUSTER, IMAGE, MARKS, example_cluster, topic, user
from tests.kubernetes.starting import start_with_a_record
from tests.kubernetes.waiting import eventually, wait_for, wait_gone

pytestmark = MARKS

CRDS = [f"{plural}.ottla.io" for plural in ("kafkaclusters", "kafkatopics", "kafkausers")]
ACCOUNT = "system:serviceaccount:ottla:ottla-operator"


def helm(kubernetes, verb, *arguments, chart="charts/ottla"):
    return kubernetes.run("helm", verb, "ottla", str(chart), "--namespace=ottla", *arguments)


def crd(kubernetes, name):
    text = kubernetes.read(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
    return text and json.loads(text)


def permitted(kubernetes, namespace, questions):
    """Those of the questions, such as `create pods/exec`, that the operator's account may do."""

    def review(question):
        verb, target = question.split()
        target, _, subresource = target.partition("/")
        resource, _, group = target.partition(".")
        attributes = {"verb": verb, "group": group, "resource": resource, "namespace": namespace}
        return {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": ACCOUNT,
                "resourceAttributes": attributes | {"subresource": subresource},
            },
        }

    reviews = "\n".join(json.dumps(review(each)) for each in questions)
    command = ("kubectl", "create", "--filename=-", '--output=jsonpath={.status.allowed}{"\\n"}')
    answers = kubernetes.run(*command, stdin=reviews).split()
    return [each for each, answer in zip(questions, answers, strict=True) if answer == "true"]


@pytest.fixture
def release(kubernetes):
    """For a test that changes it."""
    yield
    uninstall(kubernetes)
    install_chart(kubernetes)


def test_values_reach_the_operator_as_text(kubernetes):
    values = {
        "image": {"repository": "registry.example/ottla"},
        "watchNamespaces": ["123", "no"],
        "podLabels": {"team": "true", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"note": "a: b\n{{ c }}"},
        "log": {"format": "json"},
    }
    command = ("helm", "template", "charts/ottla", "--namespace=2024", "--values=-")
    text = kubernetes.run(*command, stdin=json.dumps(values))
    rendered = [each for each in yaml.safe_load_all(text) if each]
    (deployment,) = (each for each in rendered if each["kind"] == "Deployment")
    assert (deployment["metadata"]["namespace"], deployment["spec"]["replicas"]) == ("2024", 2)
    pod = deployment["spec"]["template"]
    assert pod["metadata"]["annotations"]["note"] == "a: b\n{{ c }}"
    labels = pod["metadata"]["labels"]
    assert (labels["team"], labels["app.kubernetes.io/name"]) == ("true", "ottla-operator")
    (operator,) = pod["spec"]["containers"]
    assert operator["image"] == f"registry.example/{IMAGE}"
    wanted = {f"--image=registry.example/{IMAGE}", "--watch-namespace=no", "--log-format=json"}
    assert wanted < set(operator["args"])
    roles = [each["metadata"]["namespace"] for each in rendered if each["kind"] == "Role"]
    assert sorted(roles) == ["123", "2024", "no"]


@pytest.mark.parametrize(
    ("value", "saying"),
    [
        ("replicaCount=1", "replicaCount"),
        ("log.format=xml", "format"),
        ("replicas=two", "replicas"),
    ],
)
def test_the_values_schema_refuses_a_mistake(kubernetes, value, saying):
    with pytest.raises(CommandFailed, match=f"(?s)specifications of the schema.*{saying}"):
        helm(kubernetes, "template", f"--set={value}")


def test_the_crds_are_stored_as_written_so_that_no_tool_sees_drift(kubernetes):
    for name in CRDS:
        text = (REPOSITORY / "crds" / name.replace(".ottla.io", ".yaml")).read_text()
        assert crd(kubernetes, name)["spec"]["versions"] == yaml.safe_load(text)["spec"]["versions"]


def test_the_operator_has_no_right_to_destroy_data_or_to_gain_rights(kubernetes):
    precious = (
        *("persistentvolumeclaims", "persistentvolumes", "secrets", "namespaces"),
        *("statefulsets.apps", "customresourcedefinitions.apiextensions.k8s.io", *CRDS),
    )
    needed = ["create secrets", "patch persistentvolumeclaims"]
    questions = [
        *needed,
        *(f"{verb} {each}" for verb in ("delete", "deletecollection") for each in precious),
        *("create pods", "create pods/exec", "create serviceaccounts/token", "patch nodes"),
        *("patch persistentvolumes", "patch kafkaclusters.ottla.io", "patch kafkausers.ottla.io"),
        *("create rolebindings.rbac.authorization.k8s.io", "impersonate users"),
    ]
    assert permitted(kubernetes, "default", questions) == needed


@pytest.mark.full
@pytest.mark.usefixtures("release")
def test_the_second_replica_takes_over_from_one_that_stops_and_one_that_dies(kubernetes, namespace):
    helm(kubernetes, "upgrade", "--reset-values", "--set=log.format=json", "--wait")
    home = Namespace(kubernetes, "ottla")

    def two_replicas():
        pods = home.list("pod", OPERATOR)
        started = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return len(pods) == len(started) == 2 and {pod["metadata"]["name"] for pod in pods}

    for number, stop in enumerate((lambda pod: home.kubectl("delete", "pod", pod), home.kill_pod)):
        pods = eventually(two_replicas, "two replicas")
        home.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "pod", *pods)
        (standby,) = pods - {leader := leading_pod(kubernetes)}
        assert operator_metric(kubernetes, standby, "leader") == 0
        assert home.kubectl("logs", standby) == ""
        stop(leader)
        namespace.apply(topic(f"bad-{number}", config={"no.such.key": 1}))
        wait_for(namespace, f"kafkatopic/bad-{number}", "Stalled")
        successor = leading_pod(kubernetes)
        assert successor != leader

        def has_told(pod=successor, resource=f"KafkaTopic {namespace.name}/bad-{number}"):
            lines = map(json.loads, home.kubectl("logs", pod).splitlines())
            return resource in (line.get("resource") for line in lines)

        eventually(has_told, "a line of JSON about the refusal")


@pytest.mark.full
@pytest.mark.usefixtures("release")
def test_an_operator_for_some_namespaces_has_no_rights_in_others(
    kubernetes, namespace, shared_namespace
):
    tenant, outside = shared_namespace, Namespace(kubernetes, "default")
    uninstall(kubernetes)
    served = f"--set=watchNamespaces={{{namespace.name},{tenant.name}}}"
    helm(kubernetes, "install", served, "--set=replicas=1", "--wait")
    questions = ["get secrets", "list kafkatopics.ottla.io", "delete pods"]
    assert permitted(kubernetes, namespace.name, questions) == questions
    assert permitted(kubernetes, outside.name, questions) == []

    demo = {"clusterRef": {"name": "demo", "namespace": namespace.name}}
    outside.apply(topic("unseen"))
    tenant.apply(
        topic("t.notes", **demo),
        user("t.alice", authentication={"type": "scram-sha-512"}, **demo),
        topic("astray", clusterRef={"name": "demo", "namespace": outside.name}),
    )
    tenants = [{"namespace": tenant.name, "prefix": "t."}]
    namespace.apply(example_cluster(replicas=1, tenants=tenants))
    wait_for(namespace, CLUSTER, "Ready")
    for name in ("kafkatopic/t.notes", "kafkauser/t.alice"):
        wait_for(tenant, name, "Ready")
    wait_for(tenant, "kafkatopic/astray", "Reconciling", saying="KafkaCluster default/demo")
    assert outside.get("kafkatopic/unseen")["status"] == {"observedGeneration": -1}
    outside.kubectl("delete", "kafkatopic/unseen")

    # The operator's rights there go with the namespace.
    assert "t.alice" in ottla(namespace, "users", "--list")
    tenant.kubectl("delete", "namespace", tenant.name)
    eventually(lambda: "t.alice" not in ottla(namespace, "users", "--list"), "the revocation")
    with operator_stopped(kubernetes):
        namespace.apply(topic("later"))
    wait_for(namespace, "kafkatopic/later", "Ready")


@pytest.mark.full
@pytest.mark.usefixtures("release")
def test_crds_follow_an_upgrade_and_outlive_a_failed_one_and_the_release(
    kubernetes, namespace, tmp_path
):
    start_with_a_record(namespace)
    uids, pods = [crd(kubernetes, name)["metadata"]["uid"] for name in CRDS], pod_uids(namespace)

    chart = shutil.copytree(REPOSITORY / "charts/ottla", tmp_path / "next")
    template = chart / "templates/crds/kafkatopics.yaml"
    template.write_text(template.read_text().replace("A topic in a", "A newer topic in a"))
    helm(kubernetes, "upgrade", "--reuse-values", chart=chart)
    assert "A newer topic" in json.dumps(crd(kubernetes, "kafkatopics.ottla.io")["spec"])

    shutil.rmtree(chart / "templates/crds")
    broken = ("--reuse-values", "--set=image.tag=missing", "--set=image.pullPolicy=Never")
    with pytest.raises(CommandFailed, match="UPGRADE FAILED"):
        helm(kubernetes, "upgrade", *broken, "--wait", "--timeout=5s", chart=chart)
    helm(kubernetes, "upgrade", "--reset-values", "--set=replicas=1")
    uninstall(kubernetes)
    assert [crd(kubernetes, name)["metadata"]["uid"] for name in CRDS] == uids
    assert pod_uids(namespace) == pods
    replace_pods(namespace, ["demo-kafka-0"])
    eventually(lambda: has_note(namespace), "the note")


@pytest.mark.full
@pytest.mark.usefixtures("release")
def test_the_rendered_chart_works_with_plain_kubectl_apply(kubernetes, namespace):
    uninstall(kubernetes)
    rendered = helm(kubernetes, "template")
    try:
        kubernetes.run("kubectl", "apply", "--filename=-", stdin=rendered)
        start_with_a_record(namespace)
    finally:
        rest = [
            each
            for each in yaml.safe_load_all(rendered)
            if each and each["kind"] != "CustomResourceDefinition"
        ]
        kubernetes.run("kubectl", "delete", "--filename=-", stdin=yaml.safe_dump_all(rest))
    eventually(lambda: has_note(namespace), "the note")


@pytest.mark.full
def test_a_namespace_goes_while_the_operator_is_away(kubernetes, namespace):
    alice = user("alice", authentication={"type": "scram-sha-512"})
    namespace.apply(example_cluster(replicas=1), topic("notes"), alice)
    for name in (CLUSTER, "kafkatopic/notes", "kafkauser/alice"):
        wait_for(namespace, name, "Ready")
    with operator_stopped(kubernetes):
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")
        wait_gone(namespace, f"namespace/{namespace.name}")
