"""AI Configs with shadow requests: try a prompt or model on real traffic without serving it.

Each name loads on first use, so a program pays only for the parts that it touches.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "background.lifecycle": "flush shutdown",
    "client.asynchronous": "AsyncClient AsyncConfig",
    "client.worker": "run_judge run_shadow",
    "client.results": "Done GraphResult Leftovers NodeDone Outcome Result Stats",
    "engine.chunks": "Chunk",
    "engine.routing": "Handler",
    "client.synchronous": "Client Config",
    "compare.alignment": "tool_arg_delta trajectory_distance",
    "compare.api": "diff report",
    "core.errors": (
        "ConfigDisabledError ConfigError ConfigInvalidError ConfigNotFoundError ContextError FlagsUnavailableError "
        "InputError LdaiError MissingExtraError NoHandlerError OutputError ProviderError ShadowToolError "
        "StepLimitError StoreError TaskFormatError "
    ),
    "core.messages": "Message Request Response Tool ToolCall Usage",
    "core.redaction": "Redactor redact set_redactor",
    "core.run": "ModelStep Run Score ToolStep",
    "experiments.diagnose": "bisect diagnose diagnose_shadow",
    "experiments.replay": "replay",
    "recording.blocks": "current_run run",
    "recording.session": "Session",
    "recording.store_sink": "recorder",
    "recording.tools": "tool",
    "recording.wrapping": "default_store wrap",
    "rules.gate": "gate",
    "store.database": "Store",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

if TYPE_CHECKING:
    from ldai import testing as testing
    from ldai.background.lifecycle import flush as flush, shutdown as shutdown
    from ldai.client.asynchronous import AsyncClient as AsyncClient, AsyncConfig as AsyncConfig
    from ldai.client.results import (
        Done as Done,
        GraphResult as GraphResult,
        Leftovers as Leftovers,
        NodeDone as NodeDone,
        Outcome as Outcome,
        Result as Result,
        Stats as Stats,
    )
    from ldai.client.synchronous import Client as Client, Config as Config
    from ldai.client.worker import run_judge as run_judge, run_shadow as run_shadow
    from ldai.compare.alignment import tool_arg_delta as tool_arg_delta, trajectory_distance as trajectory_distance
    from ldai.compare.api import diff as diff, report as report
    from ldai.core.errors import (
        ConfigDisabledError as ConfigDisabledError,
        ConfigError as ConfigError,
        ConfigInvalidError as ConfigInvalidError,
        ConfigNotFoundError as ConfigNotFoundError,
        ContextError as ContextError,
        FlagsUnavailableError as FlagsUnavailableError,
        InputError as InputError,
        LdaiError as LdaiError,
        MissingExtraError as MissingExtraError,
        NoHandlerError as NoHandlerError,
        OutputError as OutputError,
        ProviderError as ProviderError,
        ShadowToolError as ShadowToolError,
        StepLimitError as StepLimitError,
        StoreError as StoreError,
        TaskFormatError as TaskFormatError,
    )
    from ldai.core.messages import (
        Message as Message,
        Request as Request,
        Response as Response,
        Tool as Tool,
        ToolCall as ToolCall,
        Usage as Usage,
    )
    from ldai.core.redaction import Redactor as Redactor, redact as redact, set_redactor as set_redactor
    from ldai.core.run import ModelStep as ModelStep, Run as Run, Score as Score, ToolStep as ToolStep
    from ldai.engine.chunks import Chunk as Chunk
    from ldai.engine.routing import Handler as Handler
    from ldai.experiments.diagnose import bisect as bisect, diagnose as diagnose, diagnose_shadow as diagnose_shadow
    from ldai.experiments.replay import replay as replay
    from ldai.recording.blocks import current_run as current_run, run as run
    from ldai.recording.session import Session as Session
    from ldai.recording.store_sink import recorder as recorder
    from ldai.recording.tools import tool as tool
    from ldai.recording.wrapping import default_store as default_store, wrap as wrap
    from ldai.rules.gate import gate as gate
    from ldai.store.database import Store as Store
else:
    __all__ = list(_HOME_OF)

    def __getattr__(name: str) -> object:
        if name == "testing":
            return import_module("ldai.testing")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'ldai' has no attribute '{name}'")
        value = globals()[name] = getattr(import_module(f"ldai.{_HOME_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
