"""Turn a Llama-architecture safetensors checkpoint into an 8-bit GGUF file."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

ARCHITECTURES = {
    "LlamaForCausalLM": gguf.MODEL_ARCH.LLAMA,
    "SmolLM3ForCausalLM": gguf.MODEL_ARCH.SMOLLM3,
}
_Q8 = gguf.GGMLQuantizationType.Q8_0
_Q8_BLOCK = gguf.GGML_QUANT_SIZES[_Q8][0]


def check_convertible(config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    """Raise ValueError for a model that we would convert wrongly, before its weights are fetched."""
    architecture = (config.get("architectures") or ["unknown"])[0]
    if architecture not in ARCHITECTURES:
        raise ValueError(f"its architecture is {architecture}, not Llama")
    if config.get("quantization_config"):
        raise ValueError("its weights are already quantised")
    if _rope(config).get("rope_type", "default") not in ("default", "llama3"):
        raise ValueError("it uses a kind of position scaling that is not supported")
    _splitting_rule(tokenizer)


def convert(folder: Path, target: Path, progress: Callable[[int, int], None]) -> None:
    """Write `target` one tensor at a time, so that memory stays near the largest tensor's size."""
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    check_convertible(config, tokenizer)
    architecture = ARCHITECTURES[config["architectures"][0]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _describe_model(writer, config)
    _describe_tokenizer(writer, folder, tokenizer, config["vocab_size"])

    tensors = {
        name: tensor
        for shard in sorted(folder.glob("*.safetensors"))
        for name, tensor in SafetensorsLocal(shard).tensors.items()
        if not name.endswith("inv_freq")
    }
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    factors = _rope_factors(config)
    if factors is not None:
        writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
    for name, tensor in tensors.items():
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise ValueError(f"it has a tensor that a Llama model lacks: {name}")
        if _quantisable(tensor.shape):
            shape = gguf.quant_shape_to_byte_shape(tensor.shape, _Q8)
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.uint8), math.prod(shape), _Q8)
        else:
            size = 4 * math.prod(tensor.shape)
            writer.add_tensor_info(gguf_name, tensor.shape, np.dtype(np.float32), size)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    if factors is not None:
        writer.write_tensor_data(factors)
    for done, (name, tensor) in enumerate(tensors.items()):
        progress(done, len(tensors))
        values = _in_llama_cpp_order(name, _floats(tensor), config)
        writer.write_tensor_data(gguf.quantize(values, _Q8) if _quantisable(tensor.shape) else values)
    writer.close()


def _quantisable(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[1] % _Q8_BLOCK == 0


def _floats(tensor: LocalTensor) -> NDArray[np.float32]:
    values = gguf.dequantize(np.asarray(tensor.mmap_bytes()), gguf.GGMLQuantizationType[tensor.dtype])
    return np.asarray(values, np.float32).reshape(tensor.shape)


def _in_llama_cpp_order(name: str, values: NDArray[np.float32], config: dict[str, Any]) -> NDArray[np.float32]:
    """Transformers keeps each head's rotary halves apart; llama.cpp wants them interleaved."""
    if ".q_proj." in name:
        heads = config["num_attention_heads"]
    elif ".k_proj." in name:
        heads = _key_heads(config)
    else:
        return values
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _key_heads(config: dict[str, Any]) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10000.0), "rope_type": given.get("type", "default"), **given}


def _rope_factors(config: dict[str, Any]) -> NDArray[np.float32] | None:
    """Llama 3 stretches its slow rotary frequencies; llama.cpp reads the stretch from a tensor."""
    rope = _rope(config)
    if rope["rope_type"] != "llama3":
        return None
    size = _head_size(config)
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), np.float32)


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_key_heads(config))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _splitting_rule(tokenizer: dict[str, Any]) -> str:
    """llama.cpp's name for how this tokenizer splits text. A wrong one lowers accuracy silently."""
    pre = tokenizer.get("pre_tokenizer") or {}
    steps = pre.get("pretokenizers", [pre])
    kinds = [step.get("type") for step in steps]
    if kinds == ["ByteLevel"]:
        return "gpt-2"
    if kinds == ["Digits", "ByteLevel"]:
        return "smollm"
    if kinds == ["Split", "ByteLevel"] and r"|\p{N}{1,3}|" in steps[0]["pattern"].get("Regex", ""):
        return "llama-bpe"
    raise ValueError("its tokenizer is not one of the byte-level kinds that can be converted")


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, tokenizer: dict[str, Any], size: int) -> None:
    tokens = [f"[PAD{index}]" for index in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], types[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitting_rule(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)
