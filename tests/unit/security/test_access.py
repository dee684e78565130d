"""Which clients may share an answer, and what many ACLs cost the garbage collector."""

import gc

from ottla.config import BrokerConfig
from ottla.metadata.records import Acl, AclChanged, encode
from ottla.metadata.view import MetadataView
from ottla.protocol.acls import PatternType, Permission
from ottla.security.access import Authorizer
from ottla.security.acls import Kind, Op
from tests.harness.clusters import AUTHORIZER

CONFIG = BrokerConfig.from_properties({"log.dirs": "/data", "authorizer.class.name": AUTHORIZER})


def may_read(principal, name, host="*"):
    return Acl(Kind.TOPIC, name, PatternType.LITERAL, principal, host, Op.READ, Permission.ALLOW)


def change(view, *acls, present=True):
    view.apply(view.applied_index + 1, encode([AclChanged(acl, present) for acl in acls]))


def test_hosts_share_answers_unless_an_acl_tells_them_apart():
    def audiences(*principals):
        hosts = ("10.0.0.1", "10.0.0.2")
        return len(
            {authorizer.access(each, host).audience for each in principals for host in hosts}
        )

    authorizer = Authorizer(CONFIG, view := MetadataView())
    change(view, may_read("User:a", "orders"), may_read("User:b", "orders", "10.0.0.1"))
    assert (audiences("User:a"), audiences("User:b"), audiences("User:a", "User:c")) == (1, 2, 2)

    change(view, for_everyone := may_read("User:*", "orders", "10.0.0.0/31"))
    assert audiences("User:a") == 2

    change(view, for_everyone, present=False)
    assert audiences("User:a") == 1


def test_acls_and_verdicts_add_nothing_for_the_collector_to_walk():
    def tracked():
        gc.collect()
        return len(gc.get_objects())

    authorizer = Authorizer(CONFIG, view := MetadataView())
    before = tracked()

    change(view, *(may_read(f"User:{n}", f"topic{n}") for n in range(2000)))
    for n in range(2000):
        assert authorizer.access(f"User:{n}", "10.0.0.1").may(Op.READ, Kind.TOPIC, f"topic{n}")

    assert tracked() - before < 200
