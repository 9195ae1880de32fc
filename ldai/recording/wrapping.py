"""`ldai.wrap`: records the calls of one OpenAI or Anthropic client in a store."""

from collections.abc import Mapping
from functools import cache
from inspect import iscoroutinefunction
from typing import Any, NamedTuple, TypeVar

from ldai.core.errors import InputError
from ldai.recording.calls import Sink
from ldai.recording.listeners import listening
from ldai.recording.patching import TapsItself
from ldai.recording.store_sink import StoreSink, Target, check_task_type, recorder
from ldai.recording.tap import HOOK, begin, check_hook, watch, watch_async
from ldai.store.agentlog.draft import DEFAULT_TASK_TYPE
from ldai.store.database import Store

C = TypeVar("C")


class _Wrapping(NamedTuple):
    """`original` is held since the SDK's own HTTP client closes its connections when it is collected."""

    original: Any
    sinks: tuple[Sink, ...]
    captured: bool


def wrap(
    client: C,
    task_type: str | None = None,
    capture_inputs: bool = True,
    store: Target | bool | None = True,
    *,
    tags: Mapping[str, str] | None = None,
) -> C:
    """Record every model call of this client, and of its later `with_options` copies. Returns the same client.

    `store` is a path, a PostgreSQL URL, or True for the default store; with False only sessions and blocks record.
    With `capture_inputs=False` no prompt is kept, only its fingerprints. Wrapping again replaces the settings.
    """
    http = getattr(client, "_client", None)
    if isinstance(client, type) or not hasattr(http, "send"):
        raise InputError(
            f"ldai.wrap needs an OpenAI or Anthropic client, such as openai.OpenAI(), and found no HTTP client in this "
            f"{type(client).__name__}. If it is one, this version of the SDK has moved the hook: upgrade ldai."
        )
    original: Any = http._wrapping.original if isinstance(http, TapsItself) else http
    check_hook(type(original))
    label = DEFAULT_TASK_TYPE if task_type is None else check_task_type(task_type)
    texts = {str(name): str(value) for name, value in (tags or {}).items()}
    sinks = (StoreSink(store, label, texts),) if store else ()
    # A twin with the very same state, since other clients may share the original and must stay as they are.
    twin: Any = object.__new__(_twin_type(type(original)))
    twin.__dict__, twin._wrapping = original.__dict__, _Wrapping(original, sinks, capture_inputs)
    client._client = twin  # type: ignore[attr-defined]
    return client


@cache
def _twin_type(base: Any) -> type:
    def send(self: Any, request: Any) -> Any:
        _, sinks, captured = self._wrapping
        sessions = listening()
        call = begin(request, (*sinks, *sessions) if sessions else sinks, captured)
        original = getattr(base, HOOK)
        return follow(call, original, self) if call else original(self, request)

    follow = watch_async if iscoroutinefunction(getattr(base, HOOK)) else watch
    members = {"__slots__": ("_wrapping",), "__module__": base.__module__, "__del__": lambda _: None, HOOK: send}
    return type(base.__name__, (base, TapsItself), members)


def default_store() -> Store:
    """The default store, for reading, with all that was recorded so far already written to it."""
    recorder().flush()
    return Store()
