"""The subcommands of `vllm`."""
