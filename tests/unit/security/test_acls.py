"""Which clients the host of an ACL covers."""

import pytest

from ottla.security.acls import covers_host


@pytest.mark.parametrize(
    ("in_acl", "of_client", "applies"),
    [
        ("2001:db8:0:0:0:0:0:1", "2001:db8::1", True),
        ("2001:DB8::/32", "2001:db8::1", True),
        ("10.0.0.0/8", "::ffff:10.1.2.3", True),
        ("fe80::/10", "fe80::1%eth0", True),
        ("2001:db8::2", "2001:db8::1", False),
        ("0.0.0.0/0", "::1", False),
    ],
)
def test_address_may_be_spelt_in_any_way(in_acl, of_client, applies):
    assert covers_host(in_acl, of_client) == applies
