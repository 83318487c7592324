"""What the head tells `gb10 bench`."""

from types import SimpleNamespace

from ansible_collections.gb10.cluster.plugins.module_utils._node.calls import endpoint


def pem(kind, body):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----"


def test_only_the_gateways_own_certificate_leaves_the_head(tmp_path, monkeypatch):
    blocks = pem("CERTIFICATE", "b3du"), pem("CERTIFICATE", "aXNzdWVy"), pem("PRIVATE KEY", "a2V5")
    (tmp_path / "tls.pem").write_text("\n".join(blocks))
    monkeypatch.setattr(endpoint.routing, "PLACES", SimpleNamespace(etc=tmp_path))
    monkeypatch.setattr(endpoint.routing, "settings", lambda: {"certificate": "tls.pem"})
    assert endpoint.routing.certificate() == blocks[0]


def test_the_serve_arguments_come_without_secrets(monkeypatch):
    monkeypatch.setattr(endpoint.scrub, "on_node", lambda: endpoint.scrub.Scrubber([], ["known-to-the-node"]))
    options = ["--max-num-batched-tokens=131072", "--hf-token=abcdefgh", "--note=known-to-the-node"]
    deployment = {
        "release": "r",
        "version": "0.32.0",
        "model": {"name": "x/y", "commit": None},
        "nodes": ["a"],
        "units": {"vllm-serve": {"argv": ["vllm", "serve", "/model", *options]}},
    }
    assert endpoint._serving(deployment)["arguments"] == [options[0], "--hf-token=********", "--note=********"]
