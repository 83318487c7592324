"""The errors that the router answers itself."""


class Refused(Exception):
    """A request that the router answers with an error in OpenAI's form."""

    def __init__(self, status: int, code: str, message: str, model: str = "", retry_after: int = 5) -> None:
        super().__init__(message)
        self.status, self.code, self.model = status, code, model
        kind = "rate_limit_error" if status == 429 else "invalid_request_error" if status < 500 else "server_error"
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code}}
        self.headers = {"Retry-After": str(retry_after)} if status in (429, 503) else {}


def unavailable(message: str, model: str = "") -> Refused:
    return Refused(503, "service_unavailable", message, model)


def too_many(message: str) -> Refused:
    return Refused(429, "rate_limit_exceeded", f"{message} Try again shortly.")
