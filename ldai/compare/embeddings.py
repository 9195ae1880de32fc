"""A small sentence-embedding model, run on the CPU. It needs the embeddings extra."""

from functools import lru_cache
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import tokenizers

from ldai.core.errors import InputError

MODEL = "Xenova/all-MiniLM-L6-v2"
_HUB_FILES = ("onnx/model_quantized.onnx", "tokenizer.json")
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
# The default model reads 128 tokens, and the rest of a long answer need not be tokenized. A model from a folder may
# have a tokenizer that cuts nothing.
_MAX_CHARACTERS, _MAX_TOKENS = 2_000, 512


class Model:
    def __init__(self, weights: str, tokenizer: str) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
        # One short text is too little to share out: more threads mostly spin, at nearly three times the CPU.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        self._vector = lru_cache(maxsize=4_096)(self._embed)

    def similarity(self, a: str, b: str) -> float:
        """The cosine of two texts, from 0 to 1."""
        return min(max(float(self._vector(a[:_MAX_CHARACTERS]) @ self._vector(b[:_MAX_CHARACTERS])), 0.0), 1.0)

    def _embed(self, text: str) -> np.ndarray:
        # A quantized model scales a whole batch together, so a text's vector would depend on its neighbours.
        tokens = self._tokenizer.encode(text.encode(errors="replace").decode(), padding=None).ids
        ids = np.array([tokens[:_MAX_TOKENS]], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: np.ndarray = self._session.run(None, {name: given[name] for name in self._inputs})[0][0].mean(axis=0)
        vector /= np.linalg.norm(vector) or 1.0
        return vector


@lru_cache(maxsize=2)
def load(folder: str | None) -> Model:
    """The model in a folder; or else the default one, from the Hugging Face cache or hub."""
    try:
        if folder is None:
            return Model(*map(_from_hub, _HUB_FILES))
        weights = next(
            (path for name in _WEIGHTS if (path := Path(folder, name)).is_file()), Path(folder, "model.onnx")
        )
        return Model(str(weights), str(Path(folder, "tokenizer.json")))
    except Exception as error:  # Three libraries, each with errors of its own.
        raise InputError(
            f"The embedding model {folder or MODEL} cannot be loaded ({type(error).__name__}). "
            "Give --semantic a folder with model.onnx and tokenizer.json, or use --semantic lexical."
        ) from error


def _from_hub(name: str) -> str:
    cached = huggingface_hub.try_to_load_from_cache(MODEL, name)
    return cached if isinstance(cached, str) else str(huggingface_hub.hf_hub_download(MODEL, name))
