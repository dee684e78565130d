"""DescribeConfigs and ListConfigResources."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from ottla.api.route import Call, Route
from ottla.config import Described, Source
from ottla.metadata.records import Subject
from ottla.metadata.settings import LiveSettings
from ottla.metadata.topic_rules import check_topic_name, default_replication_factor
from ottla.metadata.view import MetadataView
from ottla.protocol.codec import Encoded, encode_elements_stepwise
from ottla.protocol.errors import ApiError, ErrorCode
from ottla.protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)
from ottla.protocol.messages.list_config_resources import (
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)
from ottla.security.access import Access
from ottla.security.acls import Kind, Op

BROKER_LOGGER, CLIENT_METRICS = 8, 16  # Kafka's other subjects, of which Ottla has none.
# An answer is a few hundred times the size of its question.
MAX_RESOURCES = 20_000
MAX_KEPT_DESCRIPTIONS = 256
MAX_KEPT_QUESTION_CHARS = 2000
DESCRIPTION_WEIGHT = 100  # Of describing all settings of one resource.

_SUBJECTS = frozenset(Subject)


class TopicDescriptions:
    """Most topics have the same settings as many others, so each description is encoded once."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        self._encoded: dict[Hashable, Encoded] = {}
        settings.on_change.append(self._forget)

    async def describe(
        self, call: Call, request: DescribeConfigsRequest, overrides: dict[str, str], keys: set[str]
    ) -> Encoded:
        options = (call.version, request.include_synonyms, request.include_documentation)
        question = (options, frozenset(overrides.items()), frozenset(keys))
        if (encoded := (kept := self._encoded).get(question)) is None:
            entries = _entries(self._settings.current.describe_topic(overrides), request, keys)
            await call.pace.spend(DESCRIPTION_WEIGHT)
            steps = encode_elements_stepwise(DescribeConfigsResponse, call.version, entries)
            encoded = Encoded(len(entries), await call.pace.run(steps))
            if sum(map(len, (*overrides.values(), *keys))) <= MAX_KEPT_QUESTION_CHARS:
                if len(kept) >= MAX_KEPT_DESCRIPTIONS:
                    del kept[next(iter(kept))]
                kept[question] = encoded
        return encoded

    def _forget(self) -> None:
        self._encoded = {}  # A description that is being encoded goes into the old table.


def routes(settings: LiveSettings, view: MetadataView) -> list[Route]:
    describe = partial(describe_configs, settings, view, TopicDescriptions(settings))
    return [
        Route(DescribeConfigsRequest, range(1, 5), describe),
        Route(ListConfigResourcesRequest, range(2), partial(list_resources, view)),
    ]


def permitted_subject(access: Access, op: Op, resource_type: int, name: str) -> Subject:
    if resource_type == Subject.TOPIC:
        access.require(op, Kind.TOPIC, name)
    elif resource_type == Subject.GROUP:
        access.require(op, Kind.GROUP, name)
    else:
        access.require(op)
    if resource_type not in _SUBJECTS:
        raise ApiError(ErrorCode.INVALID_REQUEST, "Only topics, brokers and groups have settings.")
    if resource_type == Subject.GROUP and not name:
        raise ApiError(ErrorCode.INVALID_REQUEST, "The group's id is empty.")
    return Subject(resource_type)


async def describe_configs(
    settings: LiveSettings,
    view: MetadataView,
    topics: TopicDescriptions,
    call: Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse:
    response = DescribeConfigsResponse()
    described_brokers: set[str] = set()
    async for resource in call.pace.over(request.resources, weight=2):
        resource_type, name = resource.resource_type, resource.resource_name
        result = DescribeConfigsResult(resource_type=resource_type, resource_name=name)
        response.results.append(result)
        try:
            subject = permitted_subject(call.access, Op.DESCRIBE_CONFIGS, resource_type, name)
            repeated = subject == Subject.BROKER and name in described_brokers
            if len(request.resources) > MAX_RESOURCES or repeated:
                message = f"Ask for at most {MAX_RESOURCES} resources, and for a broker once."
                raise ApiError(ErrorCode.INVALID_REQUEST, message)
            keys = set(resource.configuration_keys or ())
            if subject == Subject.TOPIC:
                overrides = _overrides_of_topic(view, name)
                result.configs = await topics.describe(call, request, overrides, keys)
                continue
            result.configs = _entries(_settings(settings, view, subject, name), request, keys)
        except ApiError as error:
            result.error_code, result.error_message = error.code, error.message
            continue
        if subject == Subject.BROKER:
            described_brokers.add(name)
        await call.pace.spend(DESCRIPTION_WEIGHT)
    return response


async def list_resources(
    view: MetadataView, call: Call, request: ListConfigResourcesRequest
) -> ListConfigResourcesResponse:
    if not call.access.may(Op.DESCRIBE_CONFIGS):
        return ListConfigResourcesResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    image = view.image
    names: dict[int, list[str]] = {
        Subject.GROUP: [name for subject, name in image.settings if subject == Subject.GROUP],
        Subject.BROKER: [str(node_id) for node_id in image.members if image.is_live(node_id)],
        Subject.TOPIC: list(image.topics),
        BROKER_LOGGER: [],
        CLIENT_METRICS: [],
    }
    wanted = (request.resource_types or list(names)) if call.version else [CLIENT_METRICS]
    if not names.keys() >= set(wanted):
        return ListConfigResourcesResponse(error_code=ErrorCode.UNSUPPORTED_VERSION)
    return ListConfigResourcesResponse(
        config_resources=[
            ConfigResource(resource_name=name, resource_type=resource_type)
            for resource_type in dict.fromkeys(wanted)
            async for name in call.pace.over(names[resource_type])
        ]
    )


def _overrides_of_topic(view: MetadataView, name: str) -> dict[str, str]:
    check_topic_name(name)
    if name not in view.image.topics:
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    return view.image.topics[name].config


def _settings(
    settings: LiveSettings, view: MetadataView, subject: Subject, name: str
) -> list[Described]:
    """Of a group or a broker."""
    config, image = settings.current, view.image
    if subject == Subject.GROUP:
        return config.describe_group(image.settings_of(subject, name))
    if not name:
        entries = config.with_dynamic(image.settings_of(subject, name), {}).describe()
        return [
            entry._replace(synonyms=entry.synonyms[:1])
            for entry in entries
            if entry.source == Source.DYNAMIC_CLUSTER
        ]
    if name != str(config.node_id):
        raise ApiError(ErrorCode.INVALID_REQUEST, f"This is broker {config.node_id}.")
    # Tools expect a number where the default follows the size of the cluster.
    factor = default_replication_factor(len(image.staying))
    return replace(
        config,
        default_replication_factor=config.default_replication_factor or factor,
        offsets_topic_replication_factor=config.offsets_topic_replication_factor or factor,
        transaction_state_log_replication_factor=(
            config.transaction_state_log_replication_factor or factor
        ),
    ).describe()


def _entries(
    described: list[Described], request: DescribeConfigsRequest, keys: set[str]
) -> list[DescribeConfigsResourceResult]:
    return [_entry(each, request) for each in described if not keys or each.name in keys]


def _entry(setting: Described, request: DescribeConfigsRequest) -> DescribeConfigsResourceResult:
    return DescribeConfigsResourceResult(
        name=setting.name,
        value=setting.value,
        read_only=setting.read_only,
        config_source=setting.source,
        is_sensitive=setting.sensitive,
        config_type=setting.type,
        documentation=setting.documentation if request.include_documentation else None,
        synonyms=[
            DescribeConfigsSynonym(name=name, value=value, source=source)
            for name, value, source in (setting.synonyms if request.include_synonyms else ())
        ],
    )
