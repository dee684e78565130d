"""Where the API server is and how it is trusted: the same for requests and for kopf's watches."""

import ssl
from dataclasses import dataclass
from typing import Any

import kopf
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config


def from_pod() -> Configuration:
    """Raises ConfigException anywhere else."""
    configuration = Configuration()
    load_incluster_config(configuration)  # type: ignore[no-untyped-call]
    # Python 3.13 wants extensions that Kubernetes does not, and that older clusters on EKS lack.
    # The chain, the dates and the host are still checked.
    configuration.disable_strict_ssl_verification = True
    return configuration


@dataclass(frozen=True, kw_only=True)
class _Watcher(kopf.ConnectionInfo):
    trust: ssl.SSLContext

    def as_ssl_context(self) -> ssl.SSLContext:
        return self.trust


def for_watches(client: ApiClient, **given: Any) -> kopf.ConnectionInfo | None:
    """kopf calls this again when the token has expired."""
    # Its address, kubernetes.default.svc, need not be in the API server's certificate.
    account = kopf.login_with_service_account(**given)
    return account and _Watcher(
        server=client.configuration.host, token=account.token, trust=client.rest_client.ssl_context
    )
