"""What the nodes of a serving pair report."""


def state(name):
    leads = name == "spark1"
    names = ("ray-head", "vllm-serve", "gb10-gateway", "gb10-watchdog") if leads else ("ray-worker", "gb10-watchdog")
    deployment = {"release": "0.34.0-0123456789ab", "version": "0.34.0", "model": "a/b", "nodes": ["spark1", "spark2"]}
    route = {"held": False, "up": True, "requests": 0}
    network = {"ssh_address": "192.0.2.1", "default_interfaces": [], "interfaces": {}, "routes": []}
    return {
        "deployment": {**deployment, "leads": leads},
        "units": {unit: {"state": "active", "enabled": True, "restarts": 0, "started": 90} for unit in names},
        "token": {"state": "serving", "detail": "a token came in 0.1 s", "roce": {}} if leads else None,
        "memory": {"total": 120 * 2**30, "available": 20 * 2**30},
        "gateway": {"port": 8000, "tls": False, "replicas": {"spark1": route}} if leads else None,
        "network": network if leads else None,
        "frozen": [],
        "watchdog": None,
        "run": None,
        "attempt": None,
        "jobs": {},
        "errors": [],
    }
