"""A config bound to a context: evaluates the flag, and makes a request ready to run."""

import math
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, ClassVar, TypedDict

from ldai.client.served import InsideShadow, Served
from ldai.client.services import Services
from ldai.client.tracking import TrackedCall, TrackedExecution
from ldai.core.context import Context
from ldai.core.errors import ConfigDisabledError, ConfigError, InputError
from ldai.core.ids import new_id
from ldai.core.messages import Content, Message, Request
from ldai.core.scope import IN_SHADOW
from ldai.core.stripping import strip
from ldai.core.task import DEFAULT_MAX_STEPS, Task
from ldai.core.values import JsonObject
from ldai.core.variation import Input, ShadowTools, Variation, read_input
from ldai.engine.answers import with_output_type
from ldai.engine.routing import Handlers, Route, Router
from ldai.engine.tools import Toolbox, Tools, toolbox
from ldai.flags.source import FlagValue
from ldai.shadows.selection import Settings

Variables = Mapping[str, Any] | None
History = Iterable[Mapping[str, Any] | Message] | None

_new = tuple.__new__
_NO_ROUTE = Route(None, None)


class ConfigOptions(TypedDict, total=False):
    """What `config()` takes. `handlers` and `tools` add to the client's; the other shared names replace its values."""

    default: JsonObject | None
    handlers: Handlers | None
    tools: Tools | None
    max_steps: int
    conversation_id: str | None
    skip_shadows: bool
    skip_judges: bool
    shadow_timeout_ms: float | None
    shadow_tools: ShadowTools | None


def check_settings(settings: Settings) -> Settings:
    timeout = settings.timeout_ms
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise InputError(f"shadow_timeout_ms must be a finite number above 0, not {timeout!r}.")
    if settings.tools not in ("stripped", "replay"):
        raise InputError(f'shadow_tools is "stripped" or "replay", not {settings.tools!r}.')
    return settings


def check_count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return value


class BaseConfig:
    """It holds no flag value, so it may be kept and shared between threads."""

    _execution: ClassVar[type[Served]] = Served
    # A config is made for each request, and most have no options.
    skips_shadows = skips_judges = False
    _default: FlagValue | None = None
    _max_steps = DEFAULT_MAX_STEPS
    _conversation_id: str | None = None

    def __init__(
        self,
        services: Services,
        settings: Settings,
        functions: Toolbox,
        key: str,
        context: Context,
        options: ConfigOptions,
    ) -> None:
        self.services, self.settings, self._functions = services, settings, functions
        self.key, self.context = key, context
        if type(key) is not str:
            raise InputError(f"A config's key is a string, not {type(key).__name__}.")
        if options:
            self._take(**options)

    def request(self, input: Content = "", variables: Variables = None, history: History = None) -> Request:
        """The rendered request, for a call that you make yourself. Nothing runs, and no run is tracked."""
        variation = self.evaluate()[0].parsed
        request: Request = variation.request(
            variation.render(read_input(input, variables, history), self.context.attributes)
        )
        return request

    def track(self, input: Content = "", variables: Variables = None, history: History = None) -> TrackedCall:
        """A `with` block in which you send `call.request` yourself, and give the answer to `call.record`."""
        execution = self._prepare(input, variables, history, None, False, TrackedExecution)
        assert isinstance(execution, TrackedExecution)
        return TrackedCall(execution)

    def evaluate(self) -> tuple[FlagValue, str | None]:
        try:
            return self.services.flags.evaluate(self.key, self.context)
        except ConfigError as error:
            if self._default is None or self._default.parsed is None:
                raise
            if not isinstance(error, ConfigDisabledError):
                self.services.warnings.once("The default is served. %s", str(error))
            return self._default, None

    def _prepare(
        self,
        content: Content,
        variables: Variables,
        history: History,
        output_type: Any,
        stream: bool,
        kind: type[Served] | None = None,
    ) -> Served:
        given = read_input(content, variables, history)
        value, slot = self.evaluate()
        variation = with_output_type(value.parsed, output_type) if output_type else value.parsed
        execution = self.execution_of(variation, given, stream, kind, None)
        if output_type:
            execution.output_type = output_type
        if (
            slot
            and not execution.request.is_shadow
            and (shadows := self.services.selector.shadows(value, slot, self.context, self.settings, output_type))
        ):
            execution.shadows, execution.unstarted = shadows, [True]
        return execution

    def execution_of(
        self, variation: Variation, given: Input, stream: bool, kind: type[Served] | None, graph_key: str | None
    ) -> Served:
        context, is_tracked_call = self.context, kind is TrackedExecution
        if is_shadow := IN_SHADOW.get():
            variation, kind = strip(variation), kind if is_tracked_call else InsideShadow
        messages = variation.render(given, context.attributes)
        fields = (new_id(), "primary", variation, messages, given, context, self._conversation_id, graph_key)
        task = _new(Task, (*fields, None, None, (), (), None, self._max_steps, None))
        route = _NO_ROUTE if is_tracked_call else self.settings.router.require(variation)
        execution = (kind or self._execution)(
            task, variation.request(messages, is_shadow, stream), route, self.services.tracing
        )
        execution.config = self
        if self._functions and not (is_shadow or is_tracked_call):
            execution.functions = self._functions
        return execution

    def _take(
        self,
        default: JsonObject | None = None,
        handlers: Handlers | None = None,
        tools: Tools | None = None,
        max_steps: int = DEFAULT_MAX_STEPS,
        conversation_id: str | None = None,
        skip_shadows: bool = False,
        skip_judges: bool = False,
        shadow_timeout_ms: float | None = None,
        shadow_tools: ShadowTools | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise TypeError(f"Unknown option {min(unknown)!r} (known: {', '.join(ConfigOptions.__annotations__)}).")
        self.skips_shadows, self.skips_judges = skip_shadows, skip_judges
        self._max_steps = check_count("max_steps", max_steps, 1)
        self._conversation_id = None if conversation_id is None else str(conversation_id)
        if default is not None:
            self._default = import_module("ldai.client.defaults").read_default(
                default, self.key, self.services.defaults
            )
        if tools is not None:
            self._functions = {**self._functions, **toolbox(tools)}
        if handlers is not None or shadow_tools is not None or shadow_timeout_ms is not None:
            router, mode, timeout_ms = self.settings
            settings = Settings(
                router if handlers is None else Router(handlers, router, self.services.recorder),
                mode if shadow_tools is None else shadow_tools,
                timeout_ms if shadow_timeout_ms is None else shadow_timeout_ms,
            )
            self.settings = check_settings(settings)
