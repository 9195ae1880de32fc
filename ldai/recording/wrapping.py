"""`ldai.wrap`: records the calls of one OpenAI or Anthropic client in a store."""

from collections.abc import Mapping
from typing import Any

from ldai.core.errors import InputError
from ldai.recording.store_sink import StoreSink, Target, check_task_type, recorder
from ldai.recording.tap import HOOK, Wrapping, check_hook, tapped
from ldai.store.agentlog.draft import DEFAULT_TASK_TYPE
from ldai.store.database import Store


class _Twin:
    """Stands in for an SDK client's HTTP client, with the very same state. Others may share that, and stay as they are.

    The original is held since the SDK's own kind closes its connections when it is collected.
    """

    __slots__ = ()
    _original: Any

    def __del__(self) -> None:
        pass


def wrap[C](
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
    original: Any = http._original if isinstance(http, _Twin) else http
    check_hook(base := type(original))
    label = DEFAULT_TASK_TYPE if task_type is None else check_task_type(task_type)
    texts = {str(name): str(value) for name, value in (tags or {}).items()}
    sinks = (StoreSink(store, label, texts),) if store else ()
    hook = tapped(base, Wrapping(sinks, capture_inputs))
    members = {"__slots__": ("_original",), "__module__": base.__module__, HOOK: hook}
    twin: Any = object.__new__(type(base.__name__, (_Twin, base), members))
    twin.__dict__, twin._original = original.__dict__, original
    client._client = twin  # type: ignore[attr-defined]
    return client


def default_store() -> Store:
    """The default store, for reading, with all that was recorded so far already written to it."""
    recorder().flush()
    return Store()
