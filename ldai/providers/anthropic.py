"""The handler for Anthropic."""

from contextlib import suppress
from typing import Any, ClassVar

from ldai.core.messages import Request
from ldai.core.values import Json, thaw
from ldai.providers.apis import MESSAGES, Api
from ldai.providers.reply import WRONG_SHAPE, ReportedError
from ldai.providers.sdk_handler import SdkHandler


class AnthropicHandler(SdkHandler):
    """Anthropic, or with `base_url` any server that speaks its API. By default it follows the SDK's variables."""

    _package = "anthropic"
    _classes = ("Anthropic", "AsyncAnthropic")
    _home = ".anthropic.com"
    # The HTTP client would send the x-api-key header on to any host that a redirect names.
    _fixed_options: ClassVar = {"follow_redirects": False}

    def _api(self, request: Request) -> Api:
        return MESSAGES

    def _body(self, api: Api, request: Request) -> dict[str, Json]:
        if request.output_schema is not None:
            # The API takes a subset of JSON Schema. The answer is still checked against the whole schema.
            with suppress(*WRONG_SHAPE, AssertionError):
                request = request._replace(output_schema=self._sdk.transform_schema(thaw(request.output_schema)))
        return api.write(request)

    def _stream_error(self, error: ReportedError, http: Any) -> Exception:
        body = {"type": "error", "error": error.body}
        raised: Exception = self._sdk.APIStatusError(str(error), response=http, body=body)
        return raised
