"""Chooses how similarity is measured. It ranks the pairs and shows drift, and never moves a verdict."""

import importlib.util
import os
from typing import Literal

from ldai.compare.evidence import Evidence
from ldai.compare.measuring import output_text
from ldai.compare.options import Progress
from ldai.core.errors import InputError, LdaiError
from ldai.core.extras import load_extra

_MOST_PAIRS_UNASKED = 500


def read_semantic(choice: str | os.PathLike[str] | None) -> str:
    chosen = os.fspath(choice or os.environ.get("LDAI_SEMANTIC") or "auto")
    if chosen not in ("auto", "lexical", "embeddings") and not os.path.isdir(chosen):
        raise InputError(f'semantic must be auto, lexical, embeddings or the folder of a model, not "{chosen}".')
    return chosen


def add_similarity(evidence: Evidence, choice: str, progress: Progress) -> Literal["lexical", "embedding"]:
    """Replace the pairs' lexical similarity with that of embeddings, where the choice and the install allow."""
    differing = [pair for pair in evidence.pairs if pair.answered and pair.differs]
    if choice == "lexical" or (choice == "auto" and not (differing and _is_installed())):
        return "lexical"
    if choice == "auto" and len(evidence.pairs) > _MOST_PAIRS_UNASKED:
        evidence.facts.append(f"Past {_MOST_PAIRS_UNASKED} pairs, embeddings are used only with --semantic embeddings.")
        return "lexical"
    try:
        embeddings = load_extra("ldai.compare.embeddings", "embeddings")
        model = embeddings.load(None if choice in ("auto", "embeddings") else choice)
    except LdaiError as error:
        if choice != "auto":
            raise
        evidence.facts.append(f"Similarity is lexical. {error}")
        return "lexical"
    for done, pair in enumerate(differing, 1):
        pair.similarity = model.similarity(output_text(pair.baseline.answer), output_text(pair.candidate.answer))
        progress("Embedding", done, len(differing))
    return "embedding"


def _is_installed() -> bool:
    return all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))
