"""The names of some tool call parsers."""

NAMES = ("hermes", "llama3_json", "mistral", "openai", "qwen3_coder")


class ToolParserManager:
    @staticmethod
    def get_tool_parser(name: str) -> str:
        if name not in NAMES:
            raise KeyError(f"Tool parser '{name}' not found.")
        return name
