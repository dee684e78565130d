"""`ottla users`, `ottla acls`, and every command on a cluster that lets no stranger in."""

import functools

import pytest

from ottla.cli.output import CommandError
from ottla.cli.target import BOOTSTRAP_VARIABLE, CONFIG_VARIABLE, Target
from ottla.testing import LocalCluster
from tests.cli.commands import complaint, ottla, ottla_here, output, parsed, rows, shell
from tests.harness import manual
from tests.harness.certificates import Authority
from tests.harness.clusters import QUICK


def write_properties(path, settings):
    """As a Windows editor does."""
    lines = "".join(f"{key} = {value} \r\n" for key, value in settings.items())
    path.write_bytes(lines.encode("utf-8-sig"))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    authority, directory = Authority(), tmp_path_factory.mktemp("tls")
    return {
        each: authority.issue(f"CN={each}").write(directory / each) for each in ("broker", "admin")
    }


@pytest.fixture(scope="module")
def cluster(files):
    settings = {"listener.name.mutual.ssl.client.auth": "required", "super.users": "User:CN=admin"}
    listeners = {"MUTUAL": "SSL", "LOGIN": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"}
    with LocalCluster(
        1, QUICK | settings | files["broker"].server_settings(), listeners=listeners
    ) as cluster:
        yield cluster


@pytest.fixture
def as_admin(cluster, files, tmp_path):
    """The variables that a broker's pod has."""
    settings = {"security.protocol": "SSL", **files["admin"].librdkafka()}
    return {
        BOOTSTRAP_VARIABLE: cluster.bootstrap_of("MUTUAL"),
        CONFIG_VARIABLE: str(write_properties(tmp_path / "admin.properties", settings)),
    }


@pytest.fixture
def call(as_admin):
    return functools.partial(ottla_here, **as_admin)


@pytest.fixture
def login(cluster, files, name, tmp_path):
    """The flags that log in with a password, from a file for Java that also has the address."""

    def login(password, mechanism="SCRAM-SHA-512"):
        module = "org.apache.kafka.common.security.scram.ScramLoginModule"
        settings = {
            "bootstrap.servers": cluster.bootstrap_of("LOGIN"),
            "security.protocol": "SASL_SSL",
            "ssl.truststore.location": files["broker"].ca,
            "sasl.mechanism": mechanism,
            "sasl.jaas.config": f'{module} required username="{name}" password="{password}";',
        }
        return "--command-config", write_properties(tmp_path / "user.properties", settings)

    return login


def gets_in(flags):
    result = ottla_here("topics", *flags)
    return result.returncode == 0 or "SASL_AUTHENTICATION_FAILED" not in complaint(result)


def test_only_the_latest_password_of_a_user_works(call, login, name, tmp_path):
    user = ("users", "--user", name)
    assert output(call(*user, "--create", stdin=b"first\n")) == f"Created user {name}.\n"
    assert [name, "SCRAM-SHA-256,SCRAM-SHA-512"] in rows(call("users"))
    assert "already" in complaint(call(*user, "--create", stdin=b"other\n"))
    assert output(call(*user, "--create", "--if-not-exists", stdin=b"other\n")) == ""
    assert gets_in(login("first"))
    assert gets_in(login("first", "SCRAM-SHA-256"))

    (tmp_path / "password").write_bytes("sé cond\r\n\r\n".encode("utf-8-sig"))
    how = ("--password-file", tmp_path / "password", "--mechanism", "SCRAM-SHA-512")
    output(call(*user, "--alter", *how, "--iterations", 5000))
    assert parsed(call(*user, "--describe", "--json"))["mechanisms"] == {"SCRAM-SHA-512": 5000}
    assert gets_in(login("sé cond"))
    assert not gets_in(login("first"))
    assert not gets_in(login("first", "SCRAM-SHA-256"))

    output(call(*user, "--delete"))
    assert not gets_in(login("sé cond"))
    assert "there is no user" in complaint(call(*user, "--delete"))


def test_configs_sets_a_password_as_kafkas_tool_does_and_never_shows_it(call, login, name):
    added = "SCRAM-SHA-512=[iterations=8192,password=hush,hush],consumer_byte_rate=1e6"

    assert "hush" not in output(call("configs", "--alter", "--user", name, "--add-config", added))

    assert gets_in(login("hush,hush"))
    assert [row[1:3] for row in rows(call("configs", "--user", name))[1:]] == [
        ["consumer_byte_rate", "1000000"],
        ["SCRAM-SHA-512", "iterations=8192"],
    ]
    assert "consumer_byte_rate=1000000" in output(call("users", "--describe", "--user", name))
    output(call("configs", "--alter", "--user", name, "--delete-config", "SCRAM-SHA-512"))
    assert not gets_in(login("hush,hush"))


def test_user_does_what_its_acls_allow_and_no_more(call, as_admin, login, name):
    output(call("users", "--create", "--user", name, stdin=b"secret"))
    output(ottla("produce", "--topic", name, stdin=b"by admin\n", **as_admin))
    user, rule = login("secret"), ("--allow-principal", f"User:{name}", "--topic", name)
    assert "TOPIC_AUTHORIZATION_FAILED" in complaint(ottla_here("consume", *user, "--topic", name))

    output(call("acls", "--add", *rule, "--producer"))
    output(call("acls", "--add", *rule, "--operation", "Read"))
    output(ottla("produce", *user, "--topic", name, stdin=b"by user\n"))
    consume = ("consume", *user, "--topic", name, "--from-beginning")
    assert (
        output(ottla(*consume, "--timeout-ms", 30_000, "--max-messages", 2))
        == "by admin\nby user\n"
    )
    assert "DESCRIBE on the group" in complaint(ottla(*consume, "--group", "others"))
    assert output(ottla_here("topics", "--consumer.config", user[1])) == f"{name}\n"
    assert "no permission to see its settings" in output(ottla_here("topics", "--describe", *user))
    for command in ("acls", "users", "status", "reassign"):
        assert "CLUSTER_AUTHORIZATION_FAILED" in complaint(ottla_here(command, *user))

    output(call("acls", "--remove", *rule, "--operation", "write"))
    refused = ottla("produce", *user, "--topic", name, stdin=b"late\n")
    assert "authorization failed" in complaint(refused)
    end = call("groups", "--reset-offsets", "--group", name, "--topic", name, "--to-latest")
    assert rows(end)[1][-1] == "2"
    assert b"would get its 3 ACLs" in call("users", "--delete", "--user", name).stderr


def test_acls_are_listed_by_resource_and_principal_and_removed_with_care(call, name):
    principal = f"User:[b]{name}\x1b"
    prefixed = ("--topic", name, "--resource-pattern-type", "prefixed")
    output(
        call(
            "acls",
            "--add",
            "--allow-principal",
            principal,
            "--consumer",
            *prefixed,
            "--group",
            name,
        )
    )
    denial = ("--deny-principal", principal, "--deny-host", "10.0.0.1", "--topic", f"{name}-pay")
    output(call("acls", "--add", *denial))

    shown = rf"User:[b]{name}\x1b"
    assert rows(call("acls", "--list", "--principal", principal))[1:] == [
        [shown, "Allow", "Read", "Topic", name, "Prefixed", "*"],
        [shown, "Allow", "Describe", "Topic", name, "Prefixed", "*"],
        [shown, "Deny", "All", "Topic", f"{name}-pay", "Literal", "10.0.0.1"],
        [shown, "Allow", "Read", "Group", name, "Prefixed", "*"],
    ]
    about = ("acls", "--topic", f"{name}-pay", "--json")
    assert len(parsed(call(*about))) == 1
    assert len(parsed(call(*about, "--resource-pattern-type", "match"))) == 3

    assert "no ACL matches" in complaint(call("acls", "--remove", *denial, "--operation", "Read"))
    assert "--force" in complaint(call("acls", "--remove", *prefixed), 2)
    assert len(parsed(call("acls", "--remove", *prefixed, "--force", "--json"))) == 2
    assert len(parsed(call("acls", "--remove", "--principal", principal, "--force", "--json"))) == 2
    assert parsed(call("acls", "--principal", principal, "--json")) == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--add --deny-principal eve --topic a", "a principal is User:NAME"),
        ("--add --deny-principal User:eve --topic a*", "--resource-pattern-type prefixed"),
        ("--add --deny-principal User:eve --topic a,b", "repeat --topic"),
        ("--add --deny-principal User:eve,User:mal --topic a", "would be one name"),
        ("--add --deny-principal User:eve --topic a --deny-host db.example", "an IP address"),
        ("--add --allow-principal User:eve --topic a --deny-host 10.0.0.1", "needs --deny-princ"),
        ("--add --deny-principal User:eve --group a --operation Write", "no operation Write"),
        ("--add --allow-principal User:eve --topic a --operation Raed", "takes All, Read"),
        ("--add --allow-principal User:eve --topic a --consumer", "needs --topic and --group"),
        ("--add --allow-principal User:eve", "name a --topic"),
        ("--remove --force", "--remove needs"),
    ],
)
def test_rule_that_would_not_do_what_it_says_is_refused(call, arguments, expected):
    assert expected in complaint(call("acls", *arguments.split()), 2)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (b"\n", "empty"),
        (b"a \n", "no space"),
        (b"a\nb\n", "one line"),
        ("a".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_password_is_refused(call, name, typed, expected):
    assert expected in complaint(call("users", "--create", "--user", name, stdin=typed))
    assert name not in output(call("users"))


def test_client_that_cannot_get_in_is_told_why(cluster, files, tmp_path):
    def attempt(listener, settings=None):
        flags = ("--command-config", write_properties(tmp_path / "c", settings)) if settings else ()
        return complaint(
            ottla_here("topics", "--bootstrap-server", cluster.bootstrap_of(listener), *flags)
        )

    stranger = Authority().issue("CN=admin").write(tmp_path / "stranger")
    assert "if it wants TLS" in attempt("MUTUAL")
    assert "if it wants a login" in attempt("CLEAR")
    assert "TLS failed" in attempt("MUTUAL", {"security.protocol": "SSL", **stranger.java()})
    assert "security.protocol is missing" in attempt("MUTUAL", files["admin"].java())
    assert "No such file" in complaint(ottla_here("topics", "--command-config", tmp_path / "none"))


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_user_who_deletes_itself_is_left_no_password(call, login, name, mechanism):
    output(call("users", "--create", "--user", name, stdin=b"secret"))
    output(call("acls", "--add", "--allow-principal", f"User:{name}", "--cluster"))

    result = ottla_here("users", "--delete", "--user", name, *login("secret", mechanism))

    assert name not in [row[0] for row in rows(call("users"))]
    assert (result.returncode, result.stdout) == (0, f"Deleted user {name}.\n".encode())


def test_emptied_client_settings_do_not_fall_back_on_the_default_address(cluster, tmp_path):
    (tmp_path / "empty").touch()
    arguments = ("topics", "--command-config", tmp_path / "empty")

    assert "has no settings" in complaint(ottla_here(*arguments))
    output(ottla_here(*arguments, "--bootstrap-server", cluster.bootstrap))


@pytest.mark.full
def test_commands_of_the_manual_make_a_user_who_may_write_and_read(as_admin):
    lines = manual.commands("docs/commands.md", "## `ottla users` and `ottla acls`")

    *_, user, acls = (output(shell(line, stdin=b"secret\n", **as_admin)) for line in lines)

    assert user.startswith("anna: SCRAM-SHA-256, SCRAM-SHA-512, 5 ACLs")
    assert acls.count("User:anna") == 4


def test_misspelt_key_does_not_fall_back_on_the_default_address(cluster, tmp_path):
    path = write_properties(tmp_path / "client", {"bootstrap.server": cluster.bootstrap})

    with pytest.raises(CommandError, match=r"did you mean bootstrap\.servers"):
        Target(command_config=str(path)).resolve()


def test_misspelt_name_beside_a_right_one_is_named(call, name):
    typo, rule = f"{name}x", ("--topic", name, "--operation", "Read")
    output(call("users", "--create", "--user", name, stdin=b"secret"))
    advice = f"did you mean {name!r}?"

    denied = call("acls", "--add", "--deny-principal", f"User:{typo}", "--cluster")
    assert advice in complaint(denied, status=0)
    limited = call("configs", "--alter", "--user", typo, "--add-config", "producer_byte_rate=9")
    assert advice in complaint(limited, status=0)
    assert "there is no group" in complaint(call("configs", "--group", typo), status=0)
    assert "a principal is User:NAME" in complaint(call("acls", "--principal", name), 2)

    right, wrong = (("--allow-principal", f"User:{each}") for each in (name, typo))
    output(call("acls", "--add", *right, *rule))
    removed = call("acls", "--remove", *right, *wrong, *rule)
    assert f"no ACL matches 'User:{typo}'" in complaint(removed)
    assert b"Removed 1 ACL." in removed.stdout
