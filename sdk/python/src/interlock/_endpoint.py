"""Where the gate is, and how to prove who calls."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from .errors import ConfigError

StrPath = str | os.PathLike[str]

# Every Observer's certificate has this name, whatever its address.
SERVER_NAME = "observer.interlock.internal"


@dataclass(frozen=True)
class Endpoint:
    url: str
    tls: ssl.SSLContext
    token: str | None = field(repr=False)


def find(home: StrPath | None, agent: str | None, url: str | None, token: str | None, ca: StrPath | None) -> Endpoint:
    """Whatever is not given comes from the home, as the `interlock` command finds it."""
    home = home or os.environ.get("INTERLOCK_HOME")
    config, state = (Path(home, "config"), Path(home)) if home else (Path("/etc/interlock"), Path("/var/lib/interlock"))
    if token is not None:
        token = token.strip()
        if agent:
            raise ConfigError("a token names its agent; give `token` or `agent`, not both")
        if not re.fullmatch(r"[!-~]+", token):
            raise ConfigError("the token is empty or malformed; `interlock token create AGENT` prints one")
    if url is None or token is None:
        address, own = _read(config / "interlock.yaml")
        if not (url or address):
            raise ConfigError(f"{config / 'interlock.yaml'} has no `observer.http`; add it and restart the Observer")
        url, agent = url or f"https://{address}", agent or own
    url = _origin(url)

    # This trusts the deployment's authority alone, and reads no environment variable.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    path = Path(ca or config / "ca.crt")
    try:
        tls.load_verify_locations(path)
        if token is None:
            path = state / "identities" / (agent or "agent") / "tls.key"
            if path.stat().st_mode & 0o077:
                raise ConfigError(f"{path}: other users can read or change this key; run `chmod 600` on it")
            tls.load_cert_chain(path.with_name("tls.crt"), path)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    return Endpoint(url, tls, token)


def _read(path: Path) -> tuple[str | None, str | None]:
    """The Observer's HTTP address, and a bundle's agent."""
    try:
        # This loader leaves a name such as `no` or `007` a string.
        config = yaml.load(path.read_bytes(), yaml.BaseLoader)
        return config["observer"].get("http"), config.get("agent")
    except OSError as error:
        fix = "set INTERLOCK_HOME to a home or a bundle, or give `url`, `token` and `ca`"
        raise ConfigError(f"{path}: {error.strerror}; {fix}") from error
    except (yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} is not Interlock's configuration: {error}") from error


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and re.fullmatch(r"(?i)https://[\w.:\[\]-]+/?", url, re.ASCII):
            return url.removesuffix("/")
    except ValueError:
        pass
    raise ConfigError("the gate's URL must be https://HOST:PORT")
