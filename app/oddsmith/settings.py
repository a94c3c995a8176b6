"""What the environment may set: each field is the variable `ODDSMITH_` + its name in capitals."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split_keys(text: object) -> object:
    if not isinstance(text, str):
        return text
    keys = [key.strip() for key in text.split(",") if key.strip()]
    # Commas alone are what a script leaves of keys that it failed to find, and must not open the server.
    if not keys or not all(re.fullmatch("[!-~]+", key) for key in keys):
        raise ValueError("give keys of ASCII letters, digits and punctuation, with commas between them")
    return keys


KeyList = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split_keys)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ODDSMITH_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: str = Field("sqlite:///oddsmith.db", repr=False)
    api_keys: KeyList = ()
    predict_keys: KeyList = ()
    log_level: Annotated[Literal["info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    max_upload_bytes: int = Field(4 * 2**30, gt=0)
    max_queued_jobs: int = Field(1000, gt=0)
    job_lease_seconds: float = Field(30, ge=1, allow_inf_nan=False)
    job_memory_bytes: int = Field(2 * 2**30, ge=0)
    job_threads: int | None = Field(None, ge=1, le=256)
    model_cache_bytes: int = Field(2**30, ge=0)

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.predict_keys)
