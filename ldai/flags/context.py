"""Turns the caller's context into a snapshot that ldclient can evaluate and send."""

from collections.abc import Mapping
from typing import Any

import ldclient

from ldai.core.context import Context, Privacy
from ldai.core.errors import ContextError
from ldai.core.values import freeze

AnyContext = Mapping[str, Any] | ldclient.Context


def read_context(given: AnyContext, privacy: Privacy) -> Context:
    """The snapshot holds only JSON values: one that is not would cost ldclient a whole batch of events."""
    if type(given) is not dict:
        if isinstance(given, ldclient.Context):
            if not given.valid:
                return Context("", freeze({}), privacy, given)
            given = given.to_dict()
        elif not isinstance(given, Mapping):
            raise ContextError(
                f'A context is a dict such as {{"kind": "user", "key": "u1"}}, not {type(given).__name__}.'
            )
    attributes = freeze(given)
    native = ldclient.Context.from_dict(attributes)
    return tuple.__new__(Context, (native.fully_qualified_key, attributes, privacy, native))
