"""The service's settings. They come from nextbest_* variables, unless a flag overrides one."""

import os
import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from platformdirs import user_cache_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (items := [item.strip() for item in value.split(",") if item.strip()]):
        raise ValueError("is set, but lists nothing")
    return items


def _pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if any("=" not in item for item in _split(value)):
        raise ValueError("must be ISSUER=KEYS, where KEYS is the URL or the file of a JWK Set")
    return dict(item.split("=", 1) for item in _split(value))


def _base_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^/\s@?#]+(/[^\s?#]*)?", url):
        raise ValueError("must be a URL without a query, such as https://ehr.example.org/fhir")
    return url.rstrip("/")


def encrypted(url: str) -> str:
    """Over plain http, anyone on the way could read a record and its token, or swap the keys."""
    if url.startswith("http://") and not is_loopback(urlsplit(url).hostname or ""):
        raise ValueError("must use https; plain http is accepted only for a loopback address")
    return url


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _usual_cache() -> Path:
    """A container's user may have no home. Only the bundled models need this, and they will ask."""
    try:
        return user_cache_path("nextbest")
    except RuntimeError:
        return Path(os.devnull)


_BaseUrl = Annotated[str, AfterValidator(_base_url)]
_COMMA_SEPARATED = BeforeValidator(_split)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="NEXTBEST_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    models: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=256)
    cache_dir: Path = Field(default_factory=_usual_cache)
    api_keys: Annotated[list[SecretStr], NoDecode, _COMMA_SEPARATED] = Field(default_factory=list)
    api_key_names: Annotated[list[str], NoDecode, _COMMA_SEPARATED] = Field(default_factory=list)
    public_url: _BaseUrl | None = None
    jwt_issuers: Annotated[dict[str, str], NoDecode, BeforeValidator(_pairs)] = Field(
        default_factory=dict
    )
    fhir_servers: Annotated[
        list[Annotated[_BaseUrl, AfterValidator(encrypted)]], NoDecode, _COMMA_SEPARATED
    ] = Field(default_factory=list)
    fhir_seconds: float = Field(5, gt=0, le=60)
    smart_client_id: str = "nextbest"
    audit_file: Path | None = None
    allow_anonymous: bool = False
    trust_code: bool = False
    cors_origins: Annotated[list[str], NoDecode, _COMMA_SEPARATED] = Field(default_factory=list)
    queue_size: int = Field(128, ge=0, le=100_000)
    longest_call_seconds: float = Field(640, gt=0, le=86_400)
    reload_seconds: float = Field(1, ge=0, le=86_400)

    @property
    def is_guarded(self) -> bool:
        return bool(self.api_keys or self.jwt_issuers)

    @property
    def named_keys(self) -> list[tuple[str, bytes]]:
        names = self.api_key_names or [f"key-{n + 1}" for n in range(len(self.api_keys))]
        return [
            (n, k.get_secret_value().encode()) for n, k in zip(names, self.api_keys, strict=True)
        ]

    @field_validator("api_keys")
    @classmethod
    def _fit_in_a_header(cls, keys: list[SecretStr]) -> list[SecretStr]:
        if not all(re.fullmatch(r"[!-~]+", key.get_secret_value()) for key in keys):
            raise ValueError("must be printable ASCII without spaces, with commas between the keys")
        return keys

    @field_validator("api_key_names")
    @classmethod
    def _name_every_key(cls, names: list[str], info: ValidationInfo) -> list[str]:
        if names and len(names) != len(info.data.get("api_keys", [])):
            raise ValueError("must have one name for each of NEXTBEST_API_KEYS, in the same order")
        return names

    @field_validator("jwt_issuers")
    @classmethod
    def _can_be_checked(cls, issuers: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        if issuers and not info.data.get("public_url"):
            raise ValueError("needs NEXTBEST_PUBLIC_URL, against which a token's aud is checked")
        for place in map(encrypted, issuers.values()):
            if not (place.startswith(("http://", "https://")) or Path(place).is_file()):
                raise ValueError(f"{place} is neither a URL nor a file")
        return issuers

    @field_validator("cors_origins")
    @classmethod
    def _are_origins(cls, origins: list[str]) -> list[str]:
        origins = [origin.lower().removesuffix("/") for origin in origins]
        if not all(re.fullmatch(r"\*|https?://[^/\s]+", origin) for origin in origins):
            raise ValueError("must be origins, such as https://ward.example.org, with no path")
        return origins
