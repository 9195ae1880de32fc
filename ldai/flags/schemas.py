"""The JSON Schemas by which editors complete and check flags and shadows files."""

import json
from typing import Literal

from pydantic.json_schema import GenerateJsonSchema

from ldai.core.shapes import schema_of
from ldai.flags.export_format import ExportedFlags
from ldai.flags.short_shapes import ShadowsFile, ShortFlags


class FlagsFile(ShortFlags, ExportedFlags):
    """AI Configs for ldai, in the short form or in LaunchDarkly's export format."""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(kind: Literal["flags", "shadows"]) -> str:
    schema = _Untitled().generate(schema_of(FlagsFile if kind == "flags" else ShadowsFile))
    return json.dumps({"$schema": _Untitled.schema_dialect, **schema}, indent=2)
