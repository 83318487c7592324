"""The variables that this version knows."""

from . import __version__

environment_variables = {
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN",
    "VLLM_API_KEY",
    "VLLM_CACHE_ROOT",
    "VLLM_ENGINE_READY_TIMEOUT_S",
    "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS",
    "VLLM_HAS_FLASHINFER_CUBIN",
    "VLLM_HOST_IP",
    "VLLM_LOGGING_LEVEL",
    "VLLM_NO_USAGE_STATS",
    *(["VLLM_LAB_RETIRED"] if __version__ == "0.31.0" else []),
}
