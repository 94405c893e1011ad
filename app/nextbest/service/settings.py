"""How the service is configured: flags first, then NEXTBEST_* variables."""

from pathlib import Path

from platformdirs import user_cache_path
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEXTBEST_", env_ignore_empty=True, frozen=True)

    models: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("nextbest"))
