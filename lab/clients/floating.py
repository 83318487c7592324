"""A cluster with spark_api_address, as a client on the LAN sees it."""

import json
import time

from lab.layout import lan_address
from lab.owner import QUESTION, Owner

ADDRESS = lan_address(200)
# Requests of one token, each on a connection of its own, ten times a second. It prints when the first was answered.
_KNOCKING = """
import os, sys, threading, time, urllib.request
headers = {"Authorization": "Bearer " + sys.stdin.read().strip(), "Content-Type": "application/json"}
def knock():
    try:
        urllib.request.urlopen(urllib.request.Request(sys.argv[1], sys.argv[2].encode(), headers), timeout=10).read()
    except OSError:
        return
    print(time.time(), flush=True)
    os._exit(0)
for _ in range(600):
    threading.Thread(target=knock, daemon=True).start()
    time.sleep(0.1)
sys.exit("no answer")
"""


def holders(owner: Owner) -> list[str]:
    powered = filter(owner.lab.is_powered, owner.lab.nodes)
    return [node for node in powered if owner.sh(node, f"ip -4 -o address show to {ADDRESS}")]


def answered_at(owner: Owner, key: str, model: str) -> float:
    """Return the time of the model's next answer at the address."""
    body = {"model": model, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 1}
    url = f"http://{ADDRESS}:8000/v1/chat/completions"
    return float(owner.lab.exec("lan", "python3", "-c", _KNOCKING, url, json.dumps(body), stdin=key).stdout.split()[0])


def outage(owner: Owner, model: str) -> float:
    """Cut the power of the node that has the address, and return the seconds until a request is answered again."""
    (holder,) = holders(owner)
    key = owner.sh(holder, "cat /etc/gb10/api-key")
    answered_at(owner, key, model)
    since = time.time()
    owner.lab.partition(holder, apart=True)  # the lab kills processes one by one, and keepalived could say goodbye
    owner.lab.poweroff(holder, hard=True)
    owner.lab.partition(holder, apart=False)
    return answered_at(owner, key, model) - since
