import datetime
import re
import ssl

import pytest
from ansible_collections.gb10.cluster.plugins.module_utils._node.engine.kinds import KINDS
from ansible_collections.gb10.cluster.plugins.module_utils._node.schema.api_routes import FOR_NAMED_KEYS
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config import loading, tls
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.config.findings import Refusal
from ansible_collections.gb10.cluster.plugins.plugin_utils._controller.plan import templates
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def pair(name, passphrase=None, form=serialization.PrivateFormat.TraditionalOpenSSL):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    start = datetime.datetime(2026, 1, 1)
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, start, start.replace(year=2046))
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return draft.sign(key, hashes.SHA256()).public_bytes(PEM).decode(), key.private_bytes(PEM, form, lock).decode()


CERTIFICATE, KEY = pair("spark1")
ISSUER, OTHER_KEY = pair("issuer")


def inventory(**variables):
    return loading.load({"spark1": {"spark_node": 1, **{f"spark_{name}": value for name, value in variables.items()}}})


def bundle(certificate, key=None):
    return tls.certificate(inventory(tls_certificate=certificate, tls_key=key))


def test_the_defaults_are_plain_http_without_findings():
    assert tls.certificate(inventory()) is None
    assert list(tls.findings(inventory())) == []


def test_a_key_without_a_certificate_fails():
    (finding,) = tls.findings(inventory(tls_key=KEY))
    assert finding.status == "fail"
    assert "both" in str(finding)


def test_openssl_loads_the_bundle_whatever_the_order_of_the_chain(tmp_path):
    made = bundle(ISSUER + KEY + CERTIFICATE)
    assert made.startswith(CERTIFICATE + ISSUER)
    (tmp_path / "tls.pem").write_text(made)
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tmp_path / "tls.pem")


@pytest.mark.parametrize("line_end", ["\r\n", " ", "\\n"])
def test_text_may_have_lost_its_line_breaks(line_end):
    assert bundle(CERTIFICATE.replace("\n", line_end), KEY.replace("\n", line_end)) == bundle(CERTIFICATE, KEY)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "both.pem").write_text(f"Bag Attributes\n{CERTIFICATE}{KEY}", encoding, newline="\r\n")
    assert bundle(str(tmp_path / "both.pem")) == bundle(CERTIFICATE, KEY)


@pytest.mark.parametrize(
    ("certificate", "key", "complaint"),
    [
        (CERTIFICATE, OTHER_KEY, r"does not belong to spark_tls_certificate \(CN=spark1\)"),
        (CERTIFICATE, None, "no private key"),
        (KEY, CERTIFICATE, "no certificate"),
        (CERTIFICATE.replace("\nMII", "\n"), KEY, "damaged certificate"),
        (CERTIFICATE, KEY.replace("\nMH", "\n"), "damaged or not a TLS key"),
        (*pair("old", b"word"), "passphrase"),
        (*pair("new", b"word", serialization.PrivateFormat.PKCS8), "passphrase"),
        ("/nowhere/tls.crt", KEY, r"\(/nowhere/tls.crt\): No such file"),
        (CERTIFICATE, "".join(KEY.splitlines()[1:-1]), "neither PEM text nor a file"),
    ],
    ids=["other", "no-key", "swapped", "cut", "cut-key", "locked", "locked-pkcs8", "no-file", "bare-key"],
)
def test_a_wrong_pair_is_refused_without_showing_the_key(certificate, key, complaint):
    with pytest.raises(Refusal, match=complaint) as refusal:
        bundle(certificate, key)
    assert KEY.splitlines()[1][10:] not in str(refusal.value)


def test_a_file_in_vault_is_recognised(tmp_path):
    (tmp_path / "tls.key").write_text("$ANSIBLE_VAULT;1.1;AES256\n6162\n")
    with pytest.raises(Refusal, match="lookup"):
        bundle(CERTIFICATE, str(tmp_path / "tls.key"))


def test_a_named_key_has_the_route_of_every_kind_of_model_and_none_that_controls_the_engine():
    given = {"backends": [], "model_routes": FOR_NAMED_KEYS, "port": 1}
    given |= dict.fromkeys(("tls", "ipv6", "floats", "dashboard", "metrics_port"), 0)
    patterns = re.findall(r"acl model_post path_reg '(.+)'", templates.render("gateway", "haproxy.cfg", **given))
    using = {kind.route for kind in KINDS.values()}
    asked = using | {"/pause", "/v1/load_lora_adapter", "/inference/v1/abort_requests", "/v1/completions/../../pause"}
    assert {path for path in asked if any(re.search(pattern, path) for pattern in patterns)} == using
