import contextlib

from hypothesis import given, settings, strategies as st

from ldai.core.errors import InputError
from ldai.rules.gate import gate
from tests.support.rules import agent_run

FORMULAS = st.recursive(
    st.sampled_from(["a", "b"]),
    lambda f: st.tuples(st.sampled_from("!GFX"), f) | st.tuples(st.sampled_from(["&", "|", "->", "U", "W"]), f, f),
    max_leaves=6,
)


def written(formula):
    if isinstance(formula, str):
        return f"text_contains:{formula}"
    parts = [f"({written(part)})" for part in formula[1:]]
    return f"{formula[0]} {parts[0]}" if len(parts) == 1 else f" {formula[0]} ".join(parts)


def holds(formula, texts):
    """The textbook meaning, at the first of the texts."""
    if isinstance(formula, str):
        return bool(texts) and formula in texts[0]
    name, p, q = formula[0], formula[1], formula[-1]
    left, right = ([holds(part, texts[at:]) for at in range(len(texts))] for part in (p, q))
    until = any(right[at] and all(left[:at]) for at in range(len(texts)))
    first, second = holds(p, texts), holds(q, texts)
    meanings = {"!": not first, "&": first and second, "|": first or second, "->": not first or second}
    meanings |= {"G": all(left), "F": any(left), "X": any(left[1:2]), "U": until, "W": until or all(left)}
    return meanings[name]


@settings(max_examples=200)
@given(FORMULAS, st.lists(st.sampled_from(["", "a", "b", "ab"]), max_size=4))
def test_formulas_have_their_textbook_meaning(formula, texts):
    runs, rule = [agent_run(answer=text) for text in texts], {"kind": "ltl_formula", "formula": written(formula)}
    result = gate(runs, [rule], [written(formula)])
    assert result.ltl_results[0].passed == holds(formula, texts)
    assert result.ltl_results[0].passed == all(found.is_echo for found in result.violations)


@given(
    st.lists(st.sampled_from(["G", "U", "(", ")", "!", "->", "-", " ", "true", "tool_call:", "x", "\x1c", "\u00a0"]))
)
def test_any_text_is_a_formula_or_is_refused(words):
    with contextlib.suppress(InputError):
        assert len(gate([], ltl_formulas=["".join(words)]).ltl_results) == 1


def test_deep_nesting_needs_no_recursion():
    assert gate([agent_run()], ltl_formulas=["!" * 4000 + "(" * 2000 + "true" + ")" * 2000]).passed
