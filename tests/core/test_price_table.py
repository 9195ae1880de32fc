import json
import os
import random
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import genai_prices
import pytest
from genai_prices.data import providers

from ldai.core.messages import Usage
from ldai.core.prices import Prices

ASK = """
import json, sys
from ldai.core.messages import Usage
from ldai.core.prices import Prices
asked = [("gpt-4o", ""), ("acme-7b", ""), ("deepseek-chat", "deepseek"), ("gemini-2.5-pro", ""), ("o3", "")]
costs = [Prices().cost(m, Usage(n, 9), p, at) for m, p in asked for n in (9, 10**6) for at in (1.7e9, 1.76e9, 1.8e9)]
print(json.dumps([costs, "genai_prices" in sys.modules]))
"""


def ask(cache, before=""):
    """The costs that a new process finds, and whether it loaded the library for them."""
    env = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    return json.loads(subprocess.check_output([sys.executable, "-c", before + ASK], env=env))


@pytest.mark.filterwarnings("ignore")
def test_a_price_that_changes_with_the_date_or_the_hour_is_the_librarys_at_any_time():
    rng, checked = random.Random(0), 0
    for provider in providers:
        for model in (model for model in provider.models if isinstance(model.prices, list)):
            days = [each.constraint.start_date for each in model.prices if hasattr(each.constraint, "start_date")]
            edges = [datetime(*day.timetuple()[:3], tzinfo=UTC).timestamp() + gap for day in days for gap in (-1, 0)]
            for at in (*edges, *(rng.uniform(1.6e9, 1.9e9) for _ in range(20))):
                if (ours := Prices().cost(model.id, Usage(1000, 500), provider.id, at)) is not None:
                    named = {"provider_id": provider.id, "genai_request_timestamp": datetime.fromtimestamp(at, UTC)}
                    usage = genai_prices.Usage(input_tokens=1000, output_tokens=500)
                    if model.is_match(model.id):
                        assert ours == pytest.approx(
                            float(genai_prices.calc_price(usage, model.id, **named).total_price)
                        )
                        checked += 1
    assert checked > 1000


def test_a_second_process_finds_the_same_costs_without_the_library_and_mends_a_torn_cache(tmp_path):
    costs, loaded = ask(tmp_path)
    assert loaded and None in costs and len(set(costs)) > 8
    assert ask(tmp_path) == [costs, False]
    cache = Path(tmp_path, "ldai", "prices")
    assert "acme" not in cache.read_text()
    cache.write_text(cache.read_text()[:-9])
    assert (ask(tmp_path), ask(tmp_path)) == ([costs, True], [costs, False])
    cache.write_text(cache.read_text().replace("e-06", "e-03"))
    assert ask(tmp_path) == [costs, True]


def test_newer_prices_hold_for_a_model_that_was_priced_before():
    from genai_prices import data_snapshot

    assert Prices().cost("gpt-4o", Usage(9, 9))
    data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot([], False))
    try:
        assert Prices().cost("gpt-4o", Usage(9, 9)) is None
    finally:
        data_snapshot.set_custom_snapshot(None)


def test_prices_that_the_application_gave_the_library_beat_the_cache(tmp_path):
    ask(tmp_path)
    emptied = "from genai_prices import data_snapshot as d; d.set_custom_snapshot(d.DataSnapshot([], False))"
    assert set(ask(tmp_path, emptied)[0]) == {None}


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert ask(tmp_path / "file")[0][0] == pytest.approx(9 * 2.5e-6 + 9 * 10e-6)
