"""This module reads the service's settings from the environment."""

import base64
import re
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, HttpUrl, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split_keys(text: object) -> object:
    if not isinstance(text, str):
        return text
    keys = [key.strip() for key in text.split(",") if key.strip()]
    # A script that fails to find its keys may pass "," here. That must not leave the server open.
    if not keys or not all(re.fullmatch("[!-~]+", key) for key in keys):
        raise ValueError("give keys of ASCII letters, digits and punctuation, with commas between them")
    return keys


KeyList = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split_keys)]


def _split_names(text: object) -> object:
    return [name.strip() for name in text.split(",") if name.strip()] if isinstance(text, str) else text


def _signing_key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value().strip().removeprefix("whsec_")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


class Settings(BaseSettings):
    """Each field of Settings is read from the variable `ODDSMITH_` + its name in capitals."""

    model_config = SettingsConfigDict(
        env_prefix="ODDSMITH_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: str = Field("sqlite:///oddsmith.db", repr=False)
    api_keys: KeyList = ()
    predict_keys: KeyList = ()
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    keep_alive_seconds: int = Field(75, ge=1, le=86_400)
    trusted_proxies: str | None = None
    max_upload_bytes: int = Field(4 * 2**30, gt=0)
    max_queued_jobs: int = Field(1000, gt=0)
    job_lease_seconds: float = Field(30, ge=1, allow_inf_nan=False)
    job_memory_bytes: int = Field(2 * 2**30, ge=0)
    job_threads: int | None = Field(None, ge=1, le=256)
    model_cache_bytes: int = Field(2**30, ge=0)
    recording_buffer_bytes: int = Field(2**26, gt=0)
    dask_scheduler: str | None = None
    dask_min_rows: int = Field(1_000_000, ge=1)
    encoders: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_names)] = ()
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None

    @field_validator("webhook_url")
    @classmethod
    def _is_an_address(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            return url and SecretStr(str(HttpUrl(url.get_secret_value())))
        except ValueError:
            raise ValueError("give an address that starts with https:// or http://") from None

    @field_validator("webhook_secret")
    @classmethod
    def _is_a_key(cls, secret: SecretStr | None) -> SecretStr | None:
        with suppress(ValueError):
            if secret is None or _signing_key(secret):
                return secret
        raise ValueError('give "whsec_" and then random bytes in base64, as from openssl rand -base64 32')

    @field_validator("trusted_proxies")
    @classmethod
    def _are_networks(cls, proxies: str | None) -> str | None:
        """Refuse a misspelt address, which uvicorn would silently take for a host name that never matches."""
        try:
            for proxy in proxies.split(",") if proxies and proxies != "*" else ():
                ip_network(proxy.strip())
        except ValueError:
            raise ValueError(
                "give addresses or networks, such as 10.0.0.5,10.1.0.0/16, or * for all"
            ) from None
        return proxies

    @field_validator("dask_scheduler")
    @classmethod
    def _is_usable(cls, address: str | None, known: ValidationInfo) -> str | None:
        if address is None:
            return None
        if not (parts := re.fullmatch(r"(?:tcp://|tls://)?([^\s/]+):[0-9]{1,5}", address)):
            raise ValueError("give an address such as tcp://HOST:8786 or tls://HOST:8786")
        if not all(map(find_spec, ("distributed", "tblib", "threadpoolctl"))):
            raise ValueError(
                'Dask is missing; install Oddsmith with its extra, as in pip install ".[cluster]"'
            )
        is_here = parts[1] in ("localhost", "127.0.0.1", "[::1]")
        if known.data.get("database_url", "").startswith("sqlite") and not is_here:
            raise ValueError(
                "other machines cannot read an SQLite file; set ODDSMITH_DATABASE_URL to Postgres"
            )
        return address

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.predict_keys)

    @property
    def webhook_key(self) -> bytes | None:
        return None if self.webhook_secret is None else _signing_key(self.webhook_secret)

    @property
    def default_encoder(self) -> str | None:
        """Return the name of the encoder that `auto` tries, which is the first one."""
        return next(iter(self.encoders), None)
