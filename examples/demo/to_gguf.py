"""Converts a SmolLM2 model from the Hugging Face hub for llama.cpp, without torch.

Usage: python to_gguf.py MODEL FILE
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy to read bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

FILES = ("config.json", "vocab.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
QUANTIZED = gguf.GGMLQuantizationType.Q8_0


def describe(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    ids = json.loads((folder / "vocab.json").read_bytes())
    special = json.loads((folder / "tokenizer_config.json").read_bytes())["added_tokens_decoder"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if str(index) in special else kinds.NORMAL for index in range(len(ids))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for source, stored in load_file(folder / "model.safetensors").items():
        name, weights = names.get_name(source, try_suffixes=(".weight",)), stored.astype(np.float32)
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            # The hub keeps the two halves of each head apart, and llama.cpp interleaves them.
            weights = weights.reshape(-1, 2, half_head, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, QUANTIZED), raw_dtype=QUANTIZED)
        else:
            writer.add_tensor(name, weights)


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    describe(writer, config)
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


if __name__ == "__main__":
    downloaded = [Path(hf_hub_download(sys.argv[1], name)) for name in FILES]
    convert(downloaded[0].parent, Path(sys.argv[2]))
