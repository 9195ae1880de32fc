"""A handler that answers from a script, and keeps the requests."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from ldai.core.messages import Request, Response, ToolCall

Line = str | Response | ToolCall | list[str | Response] | BaseException | Callable[[Request], Any]
"""Text; a Response; one tool call; a list of chunks; an exception to raise; or a handler."""


class Script:
    """Each variation has its own lines, given in order. The last one repeats."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._lines: dict[str, deque[Line]] = {}
        self._lock = threading.Lock()

    def answer(self, variation_key: str, first: Line, *rest: Line) -> None:
        """Set the lines of a variation, or with "*" of those that have none."""
        self._lines[variation_key] = deque((first, *rest))

    def __call__(self, request: Request) -> Any:
        with self._lock:
            self.requests.append(request)
            lines = self._lines.get(request.variation_key) or self._lines.get("*")
            if lines is None:
                return f"An answer from {request.variation_key or request.model}."
            line: Any = lines.popleft() if len(lines) > 1 else lines[0]
        if isinstance(line, BaseException) or (isinstance(line, type) and issubclass(line, BaseException)):
            raise line
        if isinstance(line, ToolCall):
            return Response(tool_calls=[line])
        return line(request) if callable(line) else line
