"""What the environment may set: each field is the variable `ODDSMITH_` + its name in capitals."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ODDSMITH_", env_ignore_empty=True, frozen=True)

    database_url: str = Field("sqlite:///oddsmith.db", repr=False)
    max_upload_bytes: int = Field(4 * 2**30, gt=0)
    job_lease_seconds: float = Field(30, ge=1, allow_inf_nan=False)
    job_memory_bytes: int = Field(2 * 2**30, ge=0)
    job_threads: int | None = Field(None, ge=1, le=256)
    model_cache_bytes: int = Field(2**30, ge=0)
