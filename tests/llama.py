"""A real llama-server on loopback: llama.cpp from conda-forge, serving SmolLM2."""

import asyncio
import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

from textpare.storage import atomic

TOOLS = Path(__file__).parent.parent / ".tools"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def install():
    from rattler import VirtualPackage, install, solve

    async def fetch():
        records = await solve(["conda-forge"], ["llama.cpp[build=cpu*]"], virtual_packages=VirtualPackage.detect())
        await install(records, TOOLS / "llama", show_progress=False)

    if not (program := TOOLS / "llama" / "bin" / "llama-server").exists():
        asyncio.run(fetch())
    return program


def convert():
    """The model in llama.cpp's format."""
    import gguf
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    if (path := TOOLS / "smollm2.gguf").exists():
        return path
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    config = model.config
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    with atomic(path) as scratch:
        writer = gguf.GGUFWriter(scratch, "llama")
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
        special = set(tokenizer.added_tokens_decoder)
        writer.add_token_types(
            [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(config.vocab_size)]
        )
        writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
        writer.add_bos_token_id(tokenizer.bos_token_id)
        writer.add_eos_token_id(tokenizer.eos_token_id)
        writer.add_add_bos_token(False)
        writer.add_chat_template(tokenizer.chat_template)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
        for name, weight in model.named_parameters():
            if (
                "q_proj" in name or "k_proj" in name
            ):  # llama.cpp rotates neighbouring pairs, transformers a head's halves
                weight = (
                    weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
                    .transpose(1, 2)
                    .reshape(weight.shape)
                )
            writer.add_tensor(
                names.get_name(name, try_suffixes=(".weight",)),
                weight.detach().to(torch.half if weight.ndim > 1 else torch.float).numpy(),
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return path


@contextmanager
def serving(context_tokens):
    """Yield the server's base URL."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--parallel",
        1,
        "--threads",
        1,
        "--ctx-size",
        context_tokens,
        "--offline",
    ]
    command = [install(), "--model", convert(), *map(str, options)]
    with (TOOLS / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            for _ in range(240):
                try:
                    urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    assert process.poll() is None, f"llama-server stopped: see {log.name}"
                    time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()
