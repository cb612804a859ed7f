"""Writes a Llama or Granite 4.0 model of the hub as one GGUF file in BF16, for real servers to run.

Usage: to_gguf.py REPOSITORY FILE. It needs the packages gguf and huggingface-hub.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(
        config.get("shared_intermediate_size", config["intermediate_size"])
    )
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if writer.arch == "granite":
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Any) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    added = {
        token["content"]: kinds.CONTROL if token["special"] else kinds.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx" if writer.arch == "granite" else "smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([added.get(token, kinds.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = read_json(folder / "tokenizer_config.json").get("chat_template")
    writer.add_chat_template(template or (folder / "chat_template.jinja").read_text("utf-8"))


def tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    """Each tensor's bits, under the name that Llama has for it."""
    data = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        first, past = entry["data_offsets"]
        bits = np.frombuffer(data[start + first : start + past], np.uint16).reshape(entry["shape"])
        if "shared_mlp.input_linear" in name:
            for role, half in zip(["mlp.gate_proj", "mlp.up_proj"], np.split(bits, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", role), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), bits


def fetch(repository: str) -> Path:
    """The folder of a model's files."""
    patterns = ["*.json", "*.jinja", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=patterns))


def convert(folder: Path, path: Path) -> None:
    """Writes the model in `folder` to `path`."""
    config = read_json(folder / "config.json")
    writer = gguf.GGUFWriter(path, "llama" if config["model_type"] == "llama" else "granite")
    add_shape(writer, config)
    add_tokenizer(writer, folder, config)
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, bits in tensors(folder):
        target = names.get_name(name, try_suffixes=(".weight",))
        # GGUF has the two halves of each head interleaved.
        if count := heads.get(name.split(".")[-2]):
            bits = bits.reshape(count, 2, -1, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
        if bits.ndim == 1:
            writer.add_tensor(target, (bits.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(target, bits.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(fetch(sys.argv[1]), Path(sys.argv[2]))
