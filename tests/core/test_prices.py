import genai_prices
import pytest
from genai_prices.data import providers

from ldai.core.errors import InputError
from ldai.core.messages import Usage
from ldai.core.prices import Prices, read_prices
from tests.support.stored_runs import agent, served, variation

MILLION = Usage(1_000_000, 0)


def test_cached_tokens_are_part_of_the_input_and_cost_less():
    assert Prices().cost("gpt-4o", Usage(1000, 0, cached=900)) == pytest.approx(100 * 2.5e-6 + 900 * 1.25e-6)
    claude = Prices().cost("claude-3-5-haiku-20241022", Usage(1200, 0, 900, 200), "Anthropic")
    assert claude == pytest.approx(100 * 0.8e-6 + 900 * 0.08e-6 + 200 * 1e-6)


def test_a_model_is_found_by_its_whole_name_or_not_at_all():
    assert Prices().cost("gpt-4.1-nano", MILLION) == pytest.approx(0.1)
    assert Prices().cost("gpt-4o-2024-11-20", MILLION, "my-gateway") == pytest.approx(2.5)
    assert Prices().cost("openai/gpt-4o", MILLION) == pytest.approx(2.5)
    assert Prices().cost("acme-7b", MILLION, "openai") is None
    assert Prices().cost("gpt-4o", None) is None


@pytest.mark.filterwarnings("ignore")
def test_our_sum_equals_the_librarys_for_every_model_in_every_tier():
    checked = 0
    for provider in (
        p for p in providers if p.id in ("openai", "anthropic", "google", "deepseek", "perplexity", "x-ai")
    ):
        for model, given in ((model, given) for model in provider.models for given in (1000, 200_000, 300_000)):
            ours = Prices().cost(model.id, Usage(given, 500, 300, 100, 200), provider.id)
            if ours is not None and model.is_match(model.id):
                counts = {"cache_read_tokens": 300, "cache_write_tokens": 100, "output_reasoning_tokens": 200}
                usage = genai_prices.Usage(input_tokens=given, output_tokens=500, **counts)
                theirs = genai_prices.calc_price(usage, model.id, provider_id=provider.id).total_price
                assert ours == pytest.approx(float(theirs)), model.id
                checked += 1
    assert checked > 300


def test_a_run_costs_the_sum_of_its_calls_even_if_a_later_one_fails():
    run = agent(turns=1)
    failed = run._replace(steps=(*run.steps[:2], run.steps[2]._replace(response=None, error="boom")), status="failed")
    assert Prices().of_run(run) == pytest.approx(0.007)
    assert Prices().of_run(failed) == pytest.approx(0.0035)
    assert Prices().of_run(run._replace(steps=(*run.steps, *served(using=variation(model="acme")).steps))) is None
    assert Prices().of_run(served(usage=None)) is None


def test_shadow_diffs_price_file_is_read_and_wins(tmp_path):
    path = tmp_path / "pricing.json"
    rich = '{"input": 1e-6, "output": 2e-6, "cached_input": 1e-7, "reasoning": 0.0, "batch_discount": 0.5}'
    path.write_text(f'{{"_comment": "ours", "GPT-4o": [1e-6, 2e-6], "acme": {rich}}}', encoding="utf-8-sig")
    prices = read_prices(path)
    assert prices.cost("acme", Usage(1000, 100, 900, 0, 50)) == pytest.approx(100e-6 + 900e-7 + 200e-6)
    stored = served()._replace(steps=(served().steps[0]._replace(cost=9.0),))
    assert (Prices().of_run(stored), prices.of_run(stored)) == (9.0, pytest.approx(0.0012))
    assert Prices({"_per": "1000000", "acme": [2.5, "10"], "free": [0, 0]}).cost("acme", MILLION) == pytest.approx(2.5)
    assert Prices({"free": [0, 0]}).cost("free", MILLION) == 0


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("[2.5, 10]", 'add "_per": 1000000'),
        ("[1.0e-6]", r"must be \[input, output\]"),
        ("{input: 1.0e-6}", 'with "input" and "output"'),
        ("{input: 0, output: 0, cached: 0}", '"cached" is not a known field'),
        ("['0,5', 0]", "must be a number"),
        ("[-1, 0]", "must be a number"),
        ("[0, .inf]", "must be a number"),
    ],
)
def test_a_wrong_price_is_refused_with_its_line(tmp_path, entry, message):
    (tmp_path / "p.yaml").write_text(f"fine: [0, 0]\nacme: {entry}\n")
    with pytest.raises(InputError, match=f"p.yaml:2: acme: .*{message}"):
        read_prices(tmp_path / "p.yaml")
