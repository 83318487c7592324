"""From the parsed options to a model's settings."""

from argparse import Namespace

from .. import model
from ..config import ModelConfig

ARCHITECTURES = ("LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM")


class AsyncEngineArgs(Namespace):
    @classmethod
    def from_cli_args(cls, options: Namespace) -> "AsyncEngineArgs":
        return cls(**vars(options))

    def create_model_config(self) -> ModelConfig:
        config = model.read_config(self.model)
        if not set(config["architectures"]) & set(ARCHITECTURES):
            raise ValueError(f"Model architectures {config['architectures']} are not supported for now.")
        longest = config.get("max_position_embeddings", 2048)
        if self.max_model_len > longest:
            raise ValueError(
                f"User-specified max_model_len ({self.max_model_len}) is greater than the derived one ({longest})."
            )
        return ModelConfig(
            tokenizer=self.tokenizer or self.model,
            skip_tokenizer_init=self.skip_tokenizer_init,
            max_model_len=self.max_model_len or longest,
            heads=config["num_attention_heads"],
        )
