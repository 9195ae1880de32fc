"""Pauses the shadows of a provider that is rate-limiting or failing, so that served requests keep their quota."""

import contextlib
from dataclasses import dataclass
from time import monotonic
from typing import Any

from ldai.core.log import logger
from ldai.core.run import Run

FAILURES_IN_A_ROW = 20
FIRST_PAUSE = 5.0
LONGEST_PAUSE = 300.0

_NOT_THE_PROVIDERS = ("OutputError", "StepLimitError")


@dataclass
class _Trouble:
    failures: int = 0
    pause: float = 0.0
    until: float = 0.0
    news: str = ""


class Backoff:
    """Each pause in a row is twice as long as the last, until a shadow succeeds. A `Retry-After` header wins."""

    def __init__(self) -> None:
        self._troubles: dict[str, _Trouble] = {}

    def is_paused(self, provider: str) -> bool:
        trouble = self._troubles.get(provider.lower()) if self._troubles else None
        return trouble is not None and monotonic() < trouble.until

    def holds_back(self, provider: str) -> bool:
        """Whether a shadow must not run. The first that a pause stops logs it, so a client with none hears nothing."""
        trouble = self._troubles.get(provider.lower()) if self.is_paused(provider) else None
        if trouble and (news := trouble.news):
            trouble.news = ""
            logger.warning("%s", news)
        return trouble is not None

    def served_failed(self, provider: str, error: BaseException) -> None:
        if _is_rate_limit(error):
            self._pause(provider, "it answered 429", _retry_after(error))

    def shadow_ended(self, run: Run, error: BaseException | None) -> None:
        if not (run.steps and run.variation) or run.status == "cancelled":
            return
        provider = run.variation.provider
        if run.status in ("completed", "diverged") or run.error_type in _NOT_THE_PROVIDERS:
            # A call that began before the pause says nothing about the time after it.
            if self._troubles and not self.is_paused(provider):
                self._troubles.pop(provider.lower(), None)
        elif error is not None and _is_rate_limit(error):
            self._pause(provider, "it answered 429", _retry_after(error))
        else:
            trouble = self._troubles.setdefault(provider.lower(), _Trouble())
            trouble.failures += 1
            if trouble.failures >= FAILURES_IN_A_ROW:
                self._pause(provider, f"{FAILURES_IN_A_ROW} or more in a row failed", None)

    def _pause(self, provider: str, cause: str, asked: float | None) -> None:
        trouble, now = self._troubles.setdefault(provider.lower(), _Trouble()), monotonic()
        if now >= trouble.until:
            is_new = now - trouble.until > LONGEST_PAUSE
            trouble.pause = FIRST_PAUSE if is_new else min(max(trouble.pause * 2, FIRST_PAUSE), LONGEST_PAUSE)
            trouble.until = now + (asked or trouble.pause)
            trouble.news = f'Shadows on "{provider}" pause for {asked or trouble.pause:g} s, since {cause}.'
        elif asked:
            trouble.until = max(trouble.until, now + asked)


def _is_rate_limit(error: Any) -> bool:
    with contextlib.suppress(Exception):  # An attribute of the user's exception may raise.
        holders = (error, getattr(error, "response", None))
        return any(getattr(each, name, None) == 429 for each in holders for name in ("status_code", "status", "code"))
    return False


def _retry_after(error: Any) -> float | None:
    with contextlib.suppress(Exception):
        seconds = float(error.response.headers["retry-after"])
        return min(seconds, LONGEST_PAUSE) if seconds > 0 else None
    return None
