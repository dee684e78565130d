"""The subcommands, and the parser that chooses among them."""

from collections.abc import Callable

from cyclopts import App, CycloptsError, Parameter

from ottla import __version__
from ottla.cli.acls import acls
from ottla.cli.broker import broker
from ottla.cli.configs import configs
from ottla.cli.consume import consume
from ottla.cli.groups import groups
from ottla.cli.output import MISUSED, CommandError
from ottla.cli.produce import produce
from ottla.cli.reassign import reassign
from ottla.cli.recover import recover
from ottla.cli.status import status
from ottla.cli.topics import topics
from ottla.cli.up import up
from ottla.cli.users import users

COMMANDS: tuple[Callable[..., None], ...] = (
    *(up, broker, status, topics, produce, consume),
    *(groups, configs, reassign, users, acls, recover),
)

_NO_ZOOKEEPER = "there is no ZooKeeper: use --bootstrap-server HOST:9092"
_NO_PATTERNS = "topics are not chosen by pattern: use --topic NAME"
# Flags that Kafka's tutorials show, and what to do instead.
_REPLACED = {
    "--zookeeper": _NO_ZOOKEEPER,
    "--zkconnect": _NO_ZOOKEEPER,
    "--authorizer-properties": _NO_ZOOKEEPER,
    "--bootstrap-controller": "every broker takes every request: use --bootstrap-server HOST:9092",
    "--generate": "the controller plans moves: use --drain or --replication-factor, "
    "or edit what --export prints",
    "--password": "others can see a command's arguments: use standard input or --password-file",
    "--whitelist": _NO_PATTERNS,
    "--blacklist": _NO_PATTERNS,
    "--include": _NO_PATTERNS,
    "--formatter": "there are no Java formatters: use --property print.key=true, or --json",
    "--line-reader": "there are no Java readers: use --property parse.key=true",
    "--request-required-acks": "every record waits for all in-sync replicas: leave that flag out",
    "--compression-codec": "use --producer-property compression.type=CODEC",
}
# Scripts from before Kafka 2.0 ask with this for the only kind of consumer that there is.
_NEEDLESS = "--new-consumer"


def run(arguments: list[str]) -> None:
    app = App(
        name="ottla",
        help="A Kafka-compatible broker. Start with: ottla up",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, command in enumerate(COMMANDS):
        app.command(command, sort_key=position)
    for argument in arguments:
        if advice := _REPLACED.get(argument.partition("=")[0]):
            raise CommandError(advice, MISUSED)
    if arguments[:1] in (["consume"], ["groups"]):
        arguments = [each for each in arguments if each != _NEEDLESS]
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise CommandError(" ".join(str(error).split()), MISUSED) from None
