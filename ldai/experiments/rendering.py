"""Lays a config over a recorded request: the variation and the messages that a replay sends."""

from collections.abc import Sequence
from itertools import takewhile

from ldai.core.errors import InputError
from ldai.core.messages import SYSTEM_ROLES, Message, Request
from ldai.core.run import Run
from ldai.core.stripping import strip
from ldai.core.template import Template
from ldai.core.values import Json, to_json
from ldai.core.variation import Variation
from ldai.core.variation_format import parse_variation
from ldai.experiments.configs import Config, config_of, settings_of, variation_source
from ldai.experiments.stand_ins import with_stand_ins
from ldai.experiments.variables import missing_names, recover, with_values

AS_RECORDED = Config("the recording", {}, sections=frozenset())
"""The config that changes nothing."""


class Renderer:
    """`origin` is the config that recordings were made with, if it is known. `unknown` gathers the unfilled names."""

    def __init__(self, origin: Config | None = None) -> None:
        self._origin = origin
        self._variations: dict[str, Variation] = {}
        self._origins: dict[str, Config] = {}
        self.unknown: set[str] = set()

    def variation(self, config: Config, run: Run, request: Request) -> Variation:
        """It has no prompt, and no tool that a provider would run."""
        settings = config.over(settings_of(request))
        name = config.key or request.variation_key
        key = to_json([settings, name, run.task_type, request.mode])
        if key not in self._variations:
            settings.setdefault(
                "provider", "anthropic" if str(settings.get("model")).startswith("claude") else "openai"
            )
            source = variation_source(with_stand_ins(settings))
            source["_ldMeta"] = {"variationKey": name, "mode": request.mode}
            try:
                parsed = parse_variation(source, config.config_key or run.task_type, needs_prompt=False)
            except InputError as error:
                raise InputError(f"{config.label}, laid over run {run.id[:8]}: {error}.") from None
            self._variations[key] = strip(parsed, "replay")
        return self._variations[key]

    def messages(self, config: Config, run: Run, request: Request) -> tuple[Message, ...]:
        """The recorded messages with the config's prompt for their own. Redaction marks are still in them."""
        recorded = request.messages
        if "prompt" not in config.sections:
            return recorded
        if not config.templated:
            rest = recorded[1:] if recorded and recorded[0].role in SYSTEM_ROLES else recorded
            return (*(Message(*turn) for turn in config.prompt), *rest)
        length, values = self._prompt_of(run, recorded)
        self.unknown.update(missing := missing_names((template for _, template in config.templates), values))
        # Every mixture is a template of its own, and would warn of the same names again.
        values = with_values(values, ((name, "") for name in missing))
        prompt = [
            Message(role, template.render(values) if isinstance(template, Template) else template)
            for role, template in config.templates
        ]
        return (*prompt, *recorded[length:])

    def _prompt_of(self, run: Run, recorded: Sequence[Message]) -> tuple[int, dict[str, Json]]:
        """How many of the messages were the prompt, and the values that it was rendered with."""
        known = dict(run.input.variables) if run.input else {}
        if run.context:
            known |= dict.fromkeys(("ldctx", "ldContext"), run.context.attributes)
        origin = self._origin
        if run.variation and run.variation.prompt:
            if (key := run.variation.fingerprint) not in self._origins:
                self._origins[key] = config_of(run.variation)
            origin = self._origins[key]
        turns = origin.templates if origin else ()
        if turns and [role for role, _ in turns] == [message.role for message in recorded[: len(turns)]]:
            return len(turns), recover([template for _, template in turns], recorded, known)
        return len(list(takewhile(lambda message: message.role in SYSTEM_ROLES, recorded))), known
