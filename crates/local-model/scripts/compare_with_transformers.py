"""Checks our prompts, tokens and logits against those of `transformers`.

    pip install torch transformers gguf
    python crates/local-model/scripts/compare_with_transformers.py WORK_DIR [TEMPLATE.jinja ...]

It saves models in WORK_DIR, as safetensors and as GGUF, with what `transformers` makes of one
conversation, and runs the Rust test `reference` on them. Any further chat templates are compared
too. With `llama-quantize` on the PATH, so are llama.cpp's quantizations.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

import to_gguf

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
# The logits of this many last tokens are compared: one read as a prompt, the rest one by one.
STEPS = 8
EXACT = 1e-3

WEATHER = {"name": "weather", "arguments": {"city": "Kraków", "days": [1, 2.5]}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "It's 12345 km\n\n  to Kraków 🚲. Will it rain? " * 8},
    {
        "role": "assistant",
        "content": "",
        "reasoning_content": "I should look.",
        "tool_calls": [{"type": "function", "function": WEATHER}],
    },
    {"role": "tool", "content": 'Sunny & "dry"'},
]
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": []}
FUNCTION = {"name": "weather", "description": "Rain <or> shine, in °C", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]

Case = dict[str, Any]


def render(tokenizer: Any, template: str | None = None) -> str:
    """The prompt for our one conversation."""
    prompt: str = tokenizer.apply_chat_template(
        MESSAGES,
        tools=TOOLS,
        chat_template=template,
        add_generation_prompt=True,
        enable_thinking=False,
        tokenize=False,
    )
    return prompt


def save_random(folder: Path, tokenizer: Any, model_type: str, **fields: Any) -> Path:
    """Saves a small model in several shards, with every weight random, the norms' too."""
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(tokenizer),
        hidden_size=256,
        intermediate_size=768,
        num_hidden_layers=3,
        num_attention_heads=8,
        num_key_value_heads=2,
        max_position_embeddings=1024,
        **fields,
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data.normal_(*((1.0, 0.3) if weight.dim() == 1 else (0.0, 0.1)))
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="4MB")
    tokenizer.save_pretrained(folder)
    return folder


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    """Describes SmolLM2's tokenizer, which the random models use too."""
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    added = tokenizer.added_tokens_decoder
    kinds = gguf.TokenType
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if i in added else kinds.NORMAL for i in range(len(tokens))]
    )
    writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)


def save_gguf(path: Path, model: Any, tokenizer: Any) -> None:
    """Saves a model in bf16, in llama.cpp's layout."""
    config = model.config
    is_llama = config.model_type == "llama"
    base = config.rope_parameters["rope_theta"]
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(base)
    add_tokenizer(writer, tokenizer)

    if config.rope_parameters["rope_type"] == "llama3":
        plain = base ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        writer.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq).numpy())
    architecture = gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.QWEN3
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    bf16 = gguf.GGMLQuantizationType.BF16
    for name, parameter in model.named_parameters():
        weight = parameter.detach()
        if is_llama and name.endswith(("q_proj.weight", "k_proj.weight")):
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.transpose(1, 2).reshape(weight.shape)
        target = f"{names.get_name(name.removesuffix('.weight'))}.weight"
        if weight.dim() == 1:
            writer.add_tensor(target, weight.numpy())
        else:
            writer.add_tensor(target, gguf.quantize(weight.numpy(), bf16), raw_dtype=bf16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def dequantize_into(model: Any, path: Path) -> None:
    """Gives a Llama the weights of a GGUF file, so that their rounding is not counted as error."""
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, parameter in model.named_parameters():
        tensor = stored[f"{names.get_name(name.removesuffix('.weight'))}.weight"]
        weight = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.reshape(-1, config.head_dim // 2, 2, config.hidden_size).transpose(1, 2)
        parameter.data = weight.reshape(parameter.shape)


def cases_of(name: str, folder: Path, work: Path, tokenizer: Any) -> list[Case]:
    """The model in `folder` in each format, and what it should compute."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = render(tokenizer)
    tokens = tokenizer.encode(prompt, add_special_tokens=False)

    def case(label: str, path: Path, tolerance: float) -> Case:
        with torch.no_grad():
            logits = model(torch.tensor([tokens])).logits[0, -STEPS:]
        return {
            "name": f"{name}, {label}",
            "path": str(path),
            "prompt": prompt,
            "tokens": tokens,
            "logits": logits.tolist(),
            "tolerance": tolerance,
        }

    bf16 = work / f"{name}-BF16.gguf"
    if name in GRANITE:
        to_gguf.convert(folder, bf16)
    else:
        save_gguf(bf16, model, tokenizer)
    cases = [case("safetensors", folder, EXACT), case("GGUF BF16", bf16, EXACT)]
    if name in REAL_MODEL and shutil.which("llama-quantize"):
        # The kernels for K-quants round a lone token's activations to 8 bits, as llama.cpp's do.
        for kind, tolerance in [("Q8_0", EXACT), ("Q5_0", EXACT), ("Q4_K_M", 2.0)]:
            path = work / f"{name}-{kind}.gguf"
            command = ["llama-quantize", str(bf16), str(path), kind]
            subprocess.run(command, check=True, capture_output=True)
            dequantize_into(model, path)
            cases.append(case(f"GGUF {kind}", path, tolerance))
    return cases


def main() -> None:
    """Writes the reference, runs the Rust test, and prints the differences that it found."""
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    work = Path(sys.argv[1]).resolve()
    work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    real = to_gguf.fetch(REAL_MODEL)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(real)
    llama3_rope = {
        "rope_type": "llama3",
        "rope_theta": 500_000.0,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 128,
    }
    folders = {
        "SmolLM2-135M": real,
        "llama3": save_random(work / "llama3", tokenizer, "llama", rope_parameters=llama3_rope),
        "qwen3": save_random(
            work / "qwen3", tokenizer, "qwen3", head_dim=64, tie_word_embeddings=True
        ),
    }
    cases = [c for n, f in folders.items() for c in cases_of(n, f, work, tokenizer)]
    granite = to_gguf.fetch(GRANITE)
    its_tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(granite)
    cases += cases_of("granite-4.0-350m", granite, work, its_tokenizer)
    templates = [Path(path).read_text(encoding="utf-8") for path in sys.argv[2:]]
    reference = {
        "messages": MESSAGES,
        "tools": TOOLS,
        "bos_token": tokenizer.bos_token,
        "eos_token": tokenizer.eos_token,
        "templates": [[template, render(tokenizer, template)] for template in templates],
        "cases": cases,
    }
    (work / "reference.json").write_text(json.dumps(reference), encoding="utf-8")
    test = subprocess.run(
        ["cargo", "test", "-p", "llm-do-local-model", "--lib", "reference", "--", "--ignored"],
        cwd=Path(__file__).parent,
        env={**os.environ, "LLM_DO_REFERENCE_DIR": str(work)},
        check=False,
    )
    if test.returncode == 0:
        print((work / "differences.txt").read_text(encoding="utf-8"))
    sys.exit(test.returncode)


if __name__ == "__main__":
    main()
