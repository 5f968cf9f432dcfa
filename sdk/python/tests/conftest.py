import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from deployment import running
from mocks import Model, Provider, Relay, serving

import interlock

# The libraries talk to the scripted model alone, and upload no traces.
for name in list(os.environ):
    if name.upper().endswith("_PROXY") or name.startswith(
        ("OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_", "OTEL_")
    ):
        del os.environ[name]
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", OTEL_SDK_DISABLED="true")


@pytest.fixture(scope="session")
def provider():
    with serving(Provider) as server:
        yield server


@pytest.fixture
def effects(provider):
    provider.seen.clear()
    return provider.seen


@pytest.fixture(scope="session")
def deployment(provider):
    with running(provider) as deployment:
        yield deployment


@pytest.fixture
def own_deployment(provider):
    with running(provider) as deployment:
        yield deployment


@pytest.fixture
def gate(deployment):
    with interlock.Gate(deployment.home) as gate:
        yield gate


class Async:
    """Shows the async methods under the blocking ones' names."""

    def __init__(self, gate, runner):
        self.gate, self.runner = gate, runner

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.runner.run(getattr(self.gate, f"a{name}")(*args, **kwargs))


@pytest.fixture(params=["blocking", "async"])
def either(request):
    with asyncio.Runner() as runner:
        yield lambda gate: gate if request.param == "blocking" else Async(gate, runner)


@pytest.fixture
def client(either, gate):
    return either(gate)


@pytest.fixture
def meanwhile():
    """Runs a person's part beside the test."""
    with ThreadPoolExecutor() as pool:
        started = []
        yield lambda work: started.append(pool.submit(work))
        for work in started:
            work.result()


@pytest.fixture
def relay(deployment):
    with serving(Relay, target=deployment.address, lose=False, closed=False, then_close=False) as server:
        server.url = f"https://{server.address}"
        yield server


@pytest.fixture
def model(monkeypatch):
    with serving(Model, calls=[]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{server.address}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://{server.address}")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
        yield server
