"""Start long steps as transient services, let the peers copy their results, and wait for them."""

import json

from ..base import jobs, run_lock
from ..schema.json_values import Json
from ..transfer import share as sharing


def start(check_mode: bool, name: str, spec: Json, downloads: str) -> Json:
    if not check_mode:
        sharing.forget()  # until the peers start their jobs too, their status is left from an earlier run
        jobs.start(name, spec, json.loads(downloads))
    return {"changed": True}


def share(check_mode: bool, spec: Json, secret: str) -> Json:
    if not check_mode:
        sharing.open_(spec, secret)
    return {}


def wait(check_mode: bool, names: list[str]) -> Json:
    if check_mode:
        return {}
    run_lock.renew()
    return jobs.wait(names, seconds=8)
