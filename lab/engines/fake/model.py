"""A model folder shaped like SmolLM2's, with a few kilobytes of made-up weights."""

import hashlib
import json
import struct
from pathlib import Path

HIDDEN = 576
ROWS = 192  # vLLM pads a vocabulary to 64, and three ranks have to share it evenly
TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
SHARDS = {
    "model.embed_tokens.weight": "model-00001-of-00002.safetensors",
    "lm_head.weight": "model-00002-of-00002.safetensors",
}
DOCUMENTS = {
    "config.json": {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": HIDDEN,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "num_hidden_layers": 30,
        "max_position_embeddings": 8192,
        "vocab_size": ROWS,
        "torch_dtype": "bfloat16",
    },
    "generation_config.json": {"bos_token_id": 1, "eos_token_id": 2},
    "tokenizer.json": {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "WordLevel", "vocab": {token: i for i, token in enumerate(TOKENS)}, "unk_token": TOKENS[0]},
    },
    "tokenizer_config.json": {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": TOKENS[1],
        "eos_token": TOKENS[2],
        "chat_template": "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}",
    },
    "model.safetensors.index.json": {"metadata": {"total_size": len(SHARDS) * ROWS * HIDDEN * 2}, "weight_map": SHARDS},
}


def write_model(folder: Path) -> None:
    """Write the model's files into `folder`."""
    for name, document in DOCUMENTS.items():
        (folder / name).write_text(json.dumps(document, indent=2) + "\n")
    for tensor, name in SHARDS.items():
        data = hashlib.shake_128(tensor.encode()).digest(ROWS * HIDDEN * 2)
        entry = {"dtype": "BF16", "shape": [ROWS, HIDDEN], "data_offsets": [0, len(data)]}
        header = json.dumps({"__metadata__": {"format": "pt"}, tensor: entry}).encode()
        header += b" " * (-len(header) % 8)
        (folder / name).write_bytes(struct.pack("<Q", len(header)) + header + data)
