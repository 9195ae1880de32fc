"""One request full of secrets, whose provider quotes it back in an error, and every place where they could surface."""

import contextlib
import json
import logging
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import ldai
from tests.support.launchdarkly import SDK_KEY
from tests.support.scripted_model import API_KEY
from tests.support.serving import KEY, fates, shadowed

SECRETS = {
    "the provider's key": API_KEY,
    "LaunchDarkly's key": SDK_KEY,
    "an attribute that the client makes private": "Quillfeather",
    "an attribute that the context makes private": "Larkspur Lane",
    "a private attribute that no template uses": "Zanzibar",
    "an email address in the input": "ada@example.com",
    "a card number in a variable": "4111 1111 1111 1111",
}
CONTEXT = {
    "kind": "user",
    "key": "u1",
    "surname": "Quillfeather",
    "address": {"street": "Larkspur Lane", "island": "Zanzibar"},
    "_meta": {"privateAttributes": ["address"]},
}
PROMPT = "Help {{ldctx.surname}} of {{ldctx.address.street}}, who pays with {{card}}."


def leaks(text):
    return [name for name, secret in SECRETS.items() if secret in text]


class Handing:
    """A queue that passes each task through JSON to a worker."""

    def __init__(self, worker):
        self.worker, self.tasks = worker, []

    def send(self, task):
        self.tasks.append(task)
        self.worker.run_shadow(json.dumps(task))


def serve(client):
    client.config(KEY, CONTEXT).invoke("Write to ada@example.com", {"card": "4111 1111 1111 1111"})


@pytest.mark.parametrize("queued", [False, True], ids=["in process", "queued"])
def test_no_secret_reaches_a_log_event_span_stored_row_or_report(ld, model, connect, db, cli, caplog, tmp_path, queued):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "ldai")
    tracing, spans = TracerProvider(), InMemorySpanExporter()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    options = {"ld_options": {"private_attributes": ["surname"]}, "store": db, "tracer_provider": tracing}
    worker = connect(None, store=db, tracer_provider=tracing)
    for primary, candidate in (("gpt-4o", "gpt-4o-mini"), ("gpt-4o", "quotes"), ("quotes", "gpt-4o-mini")):
        ld.put(KEY, shadowed(candidate, primary, instructions=PROMPT))
        client = connect(None, queue=Handing(worker) if queued else None, **options)
        with pytest.raises(Exception, match="Quillfeather") if primary == "quotes" else contextlib.nullcontext():
            serve(client)
        assert client.flush(30)
    assert cli("report", "--db", db, "--html", tmp_path / "report.html").code == 0
    places = {
        "log": caplog.text,
        "events": json.dumps(ld.events),
        "spans": "".join(span.to_json() for span in spans.get_finished_spans()),
        "store": b"".join(path.read_bytes() for path in Path(db).parent.glob("runs.db*")).decode(errors="replace"),
        "report": cli("report", "--db", db, "--json").out + (tmp_path / "report.html").read_text(),
        "traces": cli("traces", "--db", db, "--json").out,
    }
    assert all(KEY in text for text in places.values())
    assert {place: found for place, text in places.items() if (found := leaks(text))} == {}


def test_a_task_holds_the_rendered_prompt_and_no_key_variable_or_other_private_attribute(ld, connect):
    parameters = {"api_key": API_KEY, "extra_headers": {"Authorization": API_KEY}, "temperature": 0}
    flag = shadowed(instructions="Help {{ldctx.surname}}.")
    candidate = flag["variations"][0]["shadowConfiguration"]["variations"]["small"]
    candidate["model"] = {"name": "gpt-4o-mini", "parameters": parameters}
    ld.put(KEY, flag)
    client = connect(ld_options={"private_attributes": ["surname"]}, queue=(queue := Handing(connect())))
    serve(client)
    client.flush()
    (task,) = queue.tasks
    assert leaks(json.dumps(task)) == ["an attribute that the client makes private", "an email address in the input"]
    assert leaks(json.dumps({**task, "messages": None})) == []
    assert task["context"] == {"kind": "user", "key": "u1"}
    documented = (Path(__file__).parents[2] / "docs/production.md").read_text()
    assert [field for field in task if f"`{field}`" not in documented] == []
    assert fates(queue.worker) == {"completed": 1}


def test_ldais_own_errors_quote_no_secret(ld, connect):
    client = connect(lambda request: "ada@example.com is not JSON")
    (task,) = client.config(KEY, CONTEXT, skip_shadows=True).invoke("ada@example.com").shadow_tasks
    errors = [client.run_shadow({**task, field: "ada@example.com"}).error for field in ("messages", "kind", "shadow")]
    for action in (
        lambda: client.config(KEY, {**CONTEXT, "key": 7}).invoke("ada@example.com"),
        lambda: client.config("absent", CONTEXT).invoke("ada@example.com"),
        lambda: client.config(KEY, CONTEXT).invoke("Hi", history=[{"role": "ada@example.com"}, "ada@example.com"]),
        lambda: client.config(KEY, CONTEXT).invoke("Hi", output_type=int),
        lambda: ldai.Client(sdk_key=SDK_KEY, ld_options={**ld.options, "no_such_option": API_KEY}),
    ):
        with pytest.raises(ldai.LdaiError) as raised:
            action()
        errors.append(str(raised.value))
    assert [error for error in errors if leaks(error)] == []
