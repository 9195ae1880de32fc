"""`ldai.Session`: records every model call of the process to an .agentlog file while it is open."""

import os
import platform
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from ldai.background import lifecycle
from ldai.core.errors import InputError
from ldai.core.redaction import Redactor, default_redactor
from ldai.core.scope import IN_SHADOW
from ldai.core.values import Json, JsonObject, freeze
from ldai.recording import listeners
from ldai.recording.blocks import current_run
from ldai.recording.calls import end_calls_before_sinks_close, end_calls_of
from ldai.recording.patching import PATCHES
from ldai.recording.session_log import SessionLog
from ldai.recording.trace_context import child_environment, inherited_trace
from ldai.store.agentlog.appender import Appender
from ldai.store.agentlog.content_ids import content_id, legal
from ldai.store.agentlog.writer import SDK, Entry

_SIGTERM_SECONDS = 2.0


class Session:
    """Use it with `with` or `async with`. Entering starts the file anew, and records are appended as calls finish.

    With `auto_instrument=False` only the `record_*` methods write. With `write_through=True` each call waits until
    its records are in the file, so that not even `kill -9` loses one.
    """

    def __init__(
        self,
        output_path: str | os.PathLike[str],
        tags: Mapping[str, str] | None = None,
        session_tag: str | None = None,
        redactor: Redactor | None = None,
        auto_instrument: bool = True,
        trace_id: str | None = None,
        parent_span_id: str | None = None,
        *,
        write_through: bool = False,
    ) -> None:
        inherited = inherited_trace()
        self.output_path = Path(output_path).expanduser().absolute()
        self.trace_id = trace_id or inherited.trace_id or os.urandom(16).hex()
        self.root_id: str | None = None
        if self.trace_id == inherited.trace_id:
            parent_span_id = parent_span_id or inherited.parent_span_id
        self._tags = {str(name): str(value) for name, value in (tags or {}).items()}
        self._redactor = redactor or default_redactor()
        label = session_tag and self._redactor.text(session_tag)
        meta = {"session_tag": label, "trace_id": self.trace_id, "parent_span_id": parent_span_id}
        self._meta = {name: value for name, value in meta.items() if value is not None}
        self._instruments, self._write_through = auto_instrument, write_through
        self._log: SessionLog | None = None
        self._is_open = False
        self._restore_sigterm: Callable[[], object] = tuple

    def __enter__(self) -> Self:
        self._open(None, process_wide=False)
        if not self._write_through:
            self._restore_sigterm = lifecycle.flush_on_sigterm(_SIGTERM_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        if not self._log or not self._is_open:
            return
        self._is_open = False
        if self._instruments:
            listeners.remove(self._log)
            PATCHES.release()
        end_calls_of(self._log)
        lifecycle.unregister(self._log)
        self._log.close(lifecycle.Deadline(lifecycle.DEFAULT_TIMEOUT))
        self._restore_sigterm()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def open_until_exit(self, root_id: str | None = None) -> None:
        """Hear every thread and task until the process ends. With `root_id`, add to the file that has this root."""
        self._open(root_id, process_wide=True)

    @property
    def dropped(self) -> int:
        """Calls that could not be written."""
        return self._log.dropped if self._log else 0

    def flush(self, timeout: float = lifecycle.DEFAULT_TIMEOUT) -> bool:
        """Wait until every finished call is in the file. False means that time ran out."""
        return not self._log or self._log.drain(lifecycle.Deadline(timeout))

    def env_for_child(self) -> dict[str, str]:
        """The variables to add to a child process's environment, so that its session joins this trace."""
        return child_environment(self.trace_id, (self.root_id or self.trace_id).removeprefix("sha256:")[:16])

    def record_chat(self, request: JsonObject, response: JsonObject, parent_id: str | None = None) -> tuple[str, str]:
        """Record a turn from its `chat_request` and `chat_response` payloads. Gives their ids."""
        request_id, response_id = self._record({"chat_request": request, "chat_response": response}, parent_id)
        return request_id, response_id

    def record_tool_call(self, tool_name: str, tool_call_id: str, arguments: Json, parent_id: str | None = None) -> str:
        payload = {"tool_name": tool_name, "tool_call_id": tool_call_id, "arguments": arguments}
        return self._record({"tool_call": payload}, parent_id)[0]

    def record_tool_result(
        self, tool_call_id: str, output: Json, is_error: bool = False, latency_ms: int = 0, parent_id: str | None = None
    ) -> str:
        payload = {"tool_call_id": tool_call_id, "output": output, "is_error": is_error, "latency_ms": latency_ms}
        return self._record({"tool_result": payload}, parent_id)[0]

    def record_metadata(self, payload: JsonObject, parent_id: str | None = None) -> str:
        """Mark the start of another conversation."""
        return self._record({"metadata": payload}, parent_id)[0]

    def _open(self, root_id: str | None, process_wide: bool) -> None:
        if self._is_open:
            raise InputError(f"The session of {self.output_path} is open already.")
        log = SessionLog(Appender(self.output_path, root_id), self._meta, self._redactor, self._write_through)
        try:
            self.root_id = root_id or log.write_now([Entry("metadata", self._root(), time.time())])[0]
            if self._instruments:
                PATCHES.acquire()
                listeners.add(log, process_wide)
        except BaseException:
            log.close(lifecycle.Deadline(0))
            raise
        self._log, self._is_open = log, True
        lifecycle.register(log)
        end_calls_before_sinks_close()

    def _root(self) -> JsonObject:
        runtime = {"python": platform.python_version(), "platform": f"{sys.platform}-{platform.machine().lower()}"}
        return {"sdk": SDK, "runtime": runtime} | ({"tags": self._tags} if self._tags else {})

    def _record(self, payloads: Mapping[str, JsonObject], parent_id: str | None) -> list[str]:
        if not self._log or not self._is_open:
            raise InputError("The session is not open. Use it as `with ldai.Session(path) as session:`.")
        data = {kind: freeze(payload) for kind, payload in payloads.items()}
        if wrong := [kind for kind, payload in data.items() if not isinstance(payload, dict)]:
            raise InputError(f"The payload of a {wrong[0]} must be a mapping.")
        if IN_SHADOW.get():
            return [content_id(legal(self._redactor.value(payload))) for payload in data.values()]
        own = {}
        if (block := current_run()) and "metadata" not in data:
            block.add_sink(self._log)
            own["block"] = block.id
        return self._log.write_now(
            [Entry(kind, payload, time.time(), own) for kind, payload in data.items()], parent_id
        )
