import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from pydantic_ai import messages
from pydantic_ai.models.function import FunctionModel

from examples.demo.simulated_model import SimulatedModel
from ldai.core.errors import InputError, ProviderError
from ldai.core.messages import Message, Tool, Usage
from ldai.providers.openai import OpenAIHandler
from ldai.providers.pydantic_ai import PydanticAIHandler
from ldai.providers.registry import Builtins
from tests.support.bedrock import point_at
from tests.support.providers import answer_with, ask, call, sent
from tests.support.scripted_server import ScriptedServer

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture
def url(monkeypatch):
    with SimulatedModel(delay=0) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        yield model.base_url


@pytest.mark.parametrize("way", ["sync", "asyncio", "trio"])
def test_it_answers_as_the_built_in_handler_does(url, way):
    handler, request = PydanticAIHandler("openai-chat"), ask(parameters={"maxTokens": 9})
    *chunks, streamed = call(handler, request._replace(stream=True), way)
    assert streamed == call(handler, request, way)[0] == OpenAIHandler()(request)
    assert ("".join(chunks), streamed.stop_reason) == (streamed.text, "max_tokens")


def test_it_runs_a_tool_loop(url):
    handler, request = PydanticAIHandler("openai-chat"), ask(tools=(Tool("weather", "", SCHEMA),))
    response = handler(request)
    [wanted] = response.tool_calls
    assert (wanted[:2], response.stop_reason) == (("weather", {"city": "example"}), "tool_use")
    for native in (response.native, None):
        turns = Message("assistant", "", (wanted,), native=native), Message("tool", "Sun", (), wanted.id, wanted.name)
        assert handler(request._replace(messages=request.messages + turns)).text.endswith("Sun")


def test_it_passes_images_and_the_schema(route):
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "{}"}}
    answer_with(
        route, {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    )
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QQ=="}}
    PydanticAIHandler("openai-chat")(ask([image], output_schema=SCHEMA))
    assert sent(route)["messages"][-1]["content"][0]["image_url"]["url"] == "data:image/png;base64,QQ=="
    assert '"city"' in sent(route)["messages"][0]["content"]


def test_a_shadow_is_not_retried_and_gets_no_settings_that_could_act(route):
    answer_with(route, {"error": {"message": "Slow down"}}, 429)
    with pytest.raises(Exception, match="Slow down") as raised:
        PydanticAIHandler("openai-chat")(ask(is_shadow=True, parameters={"openai_user": "u", "temperature": 0}))
    assert (raised.value.status_code, route.call_count) == (429, 1)
    assert ("user" in sent(route), sent(route)["temperature"]) == (False, 0)


def test_an_answer_that_ends_in_an_error_is_raised():
    broken = messages.ModelResponse([messages.TextPart("Hel")], finish_reason="error")
    with pytest.raises(ProviderError, match="ended its answer"):
        PydanticAIHandler(FunctionModel(lambda *_: broken))(ask())


def test_a_background_call_ends_at_its_timeout():
    async def never(*_) -> messages.ModelResponse:
        await anyio.sleep_forever()

    with pytest.raises(TimeoutError):
        PydanticAIHandler(FunctionModel(never))(ask(timeout=0.01))


def test_a_burst_builds_one_model_and_is_not_held_to_anyios_limit_of_threads():
    together, built = threading.Barrier(45, timeout=60), []

    def build(name):
        built.append(name)
        time.sleep(0.05)  # Lets the other callers arrive.
        return FunctionModel(answer)

    def answer(*_):
        together.wait()
        return messages.ModelResponse([messages.TextPart("Hi")])

    with ThreadPoolExecutor(45) as callers:
        answers = callers.map(PydanticAIHandler(build), [ask()] * 45)
        assert {response.text for response in answers} == {"Hi"}
    assert built == ["m"]


def test_a_flag_can_name_model_providers_only():
    assert isinstance(Builtins().get("Bedrock"), PydanticAIHandler)
    assert Builtins().get("claude-agent") is None


@pytest.fixture
def bedrock(monkeypatch):
    with ScriptedServer() as server:
        point_at(server, monkeypatch)
        yield server


@pytest.mark.filterwarnings("error::pydantic_ai.exceptions.UnsupportedSettingWarning")
def test_bedrock_answers_in_the_variations_region_and_never_retries_a_shadow(bedrock):
    handler = Builtins().get("Bedrock:Anthropic")
    request = ask(model="anthropic.claude-3-5-haiku-20241022-v1:0", region="eu-west-1", is_shadow=True, timeout=30)
    usage = {"inputTokens": 3, "outputTokens": 2, "cacheReadInputTokens": 10, "totalTokens": 15}
    message = {"role": "assistant", "content": [{"text": "Hi"}]}
    bedrock.script = lambda each: each.reply({"output": {"message": message}, "stopReason": "end_turn", "usage": usage})
    assert handler(request)[:2] == ("Hi", Usage(13, 2, 10))
    assert "/eu-west-1/" in bedrock.requests[0][1]["authorization"]

    bedrock.script = lambda each: each.reply({"message": "Slow"}, 429, **{"x-amzn-errortype": "ThrottlingException"})
    with pytest.raises(Exception, match="Slow") as raised:
        handler(request)
    assert (raised.value.status_code, len(bedrock.requests)) == (429, 2)
    with pytest.raises(InputError, match="region"):
        handler(request._replace(region="a.b/c"))
