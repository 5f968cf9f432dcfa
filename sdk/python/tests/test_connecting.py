import os
import shutil
import socketserver

import pytest
from mocks import serving

import interlock

WORDS = {"text": "one two"}


@pytest.fixture
def bundle(deployment, tmp_path):
    deployment.cli("certs", "export", "007", tmp_path / "bundle", "--host", "localhost")
    return tmp_path / "bundle"


def caller(deployment, gate):
    return str(deployment.cli("ledger", "show", gate.call("word_count", WORDS).action))


def test_bundle_in_the_environment_needs_nothing_more(deployment, bundle, monkeypatch):
    monkeypatch.setenv("INTERLOCK_HOME", str(bundle))
    config = bundle / "config/interlock.yaml"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert "'007'" in caller(deployment, interlock.Gate())


def test_token_needs_no_home_and_a_wrong_one_is_refused(deployment, monkeypatch, tmp_path):
    monkeypatch.setenv("INTERLOCK_HOME", str(tmp_path))
    token = deployment.cli("token", "create", "007", "--yes")["token"]
    place = {"url": f"https://{deployment.address}/", "ca": deployment.home / "config/ca.crt"}
    assert "'007'" in caller(deployment, interlock.Gate(token=f"{token}\n", **place))
    with pytest.raises(interlock.GateError) as raised:
        interlock.Gate(token="wrong", **place).call("word_count", WORDS)
    assert raised.value.code == "unauthenticated"


def test_proxy_variables_divert_nothing(either, deployment, monkeypatch):
    class Counter(socketserver.BaseRequestHandler):
        def handle(self):
            self.server.seen.append(self.client_address)

    with serving(Counter) as proxy:
        for name in "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy":
            monkeypatch.setenv(name, f"http://{proxy.address}")
        assert either(interlock.Gate(deployment.home)).call("word_count", WORDS).json() == 2
    assert proxy.seen == []


def test_calls_share_one_connection(either, deployment, relay):
    client = either(interlock.Gate(deployment.home, url=relay.url))
    for _ in range(5):
        client.call("word_count", WORDS)
    assert len(relay.seen) == 1


def test_forked_child_uses_a_connection_of_its_own(deployment, relay):
    gate = interlock.Gate(deployment.home, url=relay.url)
    gate.tools()
    if (child := os.fork()) == 0:
        try:
            gate.tools()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert len(relay.seen) == 2
    gate.tools()
    assert len(relay.seen) == 2


def test_server_of_another_authority_is_not_believed(deployment, own_deployment, effects, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(deployment.home / "config/ca.crt"))
    gate = interlock.Gate(deployment.home, ca=own_deployment.home / "config/ca.crt")
    with pytest.raises(interlock.Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        gate.call("refund", {"amount": 1})
    assert effects == []


def test_certificate_of_another_authority_is_an_error_and_not_an_unknown_outcome(either, deployment, own_deployment):
    gate = interlock.Gate(
        own_deployment.home, url=f"https://{deployment.address}", ca=deployment.home / "config/ca.crt"
    )
    with pytest.raises(interlock.GateError, match="certificate"):
        either(gate).call("refund", {"amount": 1})


def test_gate_that_went_down_is_unavailable_even_with_a_kept_connection(either, own_deployment):
    client = either(interlock.Gate(own_deployment.home))
    client.tools()
    own_deployment.stop()
    with pytest.raises(interlock.Unavailable):
        client.call("refund", {"amount": 1})
    with pytest.raises(interlock.Unavailable):
        client.check_input("hello")
    own_deployment.start()
    assert client.call("word_count", WORDS).json() == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"agent": "nobody"}, "identities/nobody"),
        ({"url": "http://127.0.0.1:1", "token": "t"}, "must be https"),
        ({"token": ""}, "token is empty"),
        ({"token": "a\r\nb: c"}, "malformed"),
        ({"token": "t", "agent": "agent"}, "not both"),
    ],
)
def test_bad_option_names_its_cause(deployment, options, words):
    with pytest.raises(interlock.ConfigError, match=words):
        interlock.Gate(deployment.home, **options)


def test_bad_home_names_the_fix(bundle):
    def says(words):
        with pytest.raises(interlock.ConfigError, match=words):
            interlock.Gate(bundle)

    (bundle / "identities/007/tls.key").chmod(0o644)
    says("chmod 600")
    (bundle / "config/interlock.yaml").write_text("observer: {address: x}")
    says("no `observer.http`")
    (bundle / "config/interlock.yaml").write_text("[")
    says("not Interlock's configuration")
    shutil.rmtree(bundle)
    says("set INTERLOCK_HOME")
