"""The examples. The fixture `demo` applies those at the top, and other tests examples/kind."""

from tests.harness.kubernetes.cluster import Namespace
from tests.harness.tools import REPOSITORY
from tests.kubernetes.clients import settings_in, try_to_produce
from tests.kubernetes.resources import MARKS, topic, user
from tests.kubernetes.waiting import eventually, wait_for, wait_gone

pytestmark = MARKS

GITOPS = REPOSITORY / "examples/gitops"


def test_the_patch_for_argo_cd_applies_as_its_comment_says(namespace):
    namespace.kubectl("create", "configmap", "argocd-cm", "--from-literal=url=kept")
    patch = GITOPS / "argocd/argocd-cm.yaml"
    namespace.kubectl("patch", "configmap", "argocd-cm", "--patch-file", str(patch))
    data = namespace.get("configmap/argocd-cm")["data"]
    assert data.pop("url") == "kept"
    assert len(data) == 3
    assert all("Progressing" in script for script in data.values())


def test_the_gitops_folder_comes_up_at_once_and_serves_its_tenant(kubernetes, namespace):
    listed = (GITOPS / "kustomization.yaml").read_text()
    assert all(str(path.relative_to(GITOPS)) in listed for path in GITOPS.glob("[!a]*/*.yaml"))
    kafka, shop = Namespace(kubernetes, "kafka"), Namespace(kubernetes, "shop")
    kubernetes.run("kubectl", "apply", "--server-side", "--kustomize", str(GITOPS))
    try:
        wait_for(kafka, "kafkacluster/main", "Ready")
        for name in ("kafkatopic/shop.orders", "kafkatopic/shop.price-cache"):
            wait_for(shop, name, "Ready")
        wait_for(shop, "kafkauser/shop.checkout", "Ready")
        settings = settings_in(shop, "shop.checkout")
        eventually(lambda: try_to_produce(shop, settings, "shop.orders") is None, "a write")

        main = {"clusterRef": {"name": "main", "namespace": "kafka"}}
        shop.apply(topic("payroll", **main))
        namespace.apply(user("shop.intruder", **main))
        wait_for(shop, "kafkatopic/payroll", "Stalled", saying="begin with shop.")
        wait_for(namespace, "kafkauser/shop.intruder", "Stalled", saying="does not admit")
    finally:
        kubernetes.run("kubectl", "delete", "namespace", "kafka", "shop", "--wait=false")
    wait_gone(shop, "kafkatopic/shop.price-cache")
