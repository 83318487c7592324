"""The settings of a model, and of its split."""

from argparse import Namespace


class ParallelConfig(Namespace):
    pass


class ModelConfig(Namespace):
    def verify_with_parallel_config(self, sizes: Namespace) -> None:
        if self.heads % (tensor := sizes.tensor_parallel_size):
            raise ValueError(
                f"Total number of attention heads ({self.heads}) must be divisible by tensor parallel size ({tensor})."
            )
