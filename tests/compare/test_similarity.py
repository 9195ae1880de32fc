import sys

import pytest

import ldai
from tests.support.pairs import compare, pairs, run

PAIRS = [
    (run("1", "The parcel arrives tomorrow."), run("1", "Expect your package to be delivered within a day.")),
    (run("2", "The parcel arrives tomorrow."), run("2", "The senate votes tomorrow.")),
]


@pytest.fixture(scope="module")
def embeddings():
    module = pytest.importorskip("ldai.compare.embeddings", reason="the embeddings extra is not installed")
    try:
        module.load(None)
    except ldai.InputError as error:
        pytest.skip(str(error))


def test_the_embedding_model_ranks_by_meaning_where_words_mislead(embeddings):
    lexical, embedded = compare(PAIRS), compare(PAIRS, semantic="auto")
    assert (lexical.similarity_measure, embedded.similarity_measure) == ("lexical", "embedding")
    by_words, by_meaning = ({pair.input: pair.similarity for pair in found.ranked} for found in (lexical, embedded))
    assert by_words["1"] < by_words["2"]
    assert by_meaning["1"] > by_meaning["2"] + 0.1


def test_similarity_never_earns_a_promotion(embeddings):
    given = pairs(200, {"answer": "The refund is approved."}, {"answer": "The refund is not approved."})
    found = compare(given, semantic="embeddings")
    assert found.similarity > 0.8
    assert (found.verdict, found.axes) == ("wait", compare(given).axes)


def test_without_the_extra_the_measure_is_lexical_and_asking_for_it_names_the_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "ldai.compare.embeddings", raising=False)
    assert compare(PAIRS, semantic="auto").similarity_measure == "lexical"
    with pytest.raises(ldai.MissingExtraError, match=r"\[embeddings\]"):
        compare(PAIRS, semantic="embeddings")


def test_a_folder_without_a_model_is_bad_input(embeddings, tmp_path):
    with pytest.raises(ldai.InputError, match="cannot be loaded"):
        compare(PAIRS, semantic=tmp_path)
