"""By which names a service without keys may be called, and which addresses it may call."""

import asyncio

import httpx
import pytest
from pydantic import ValidationError
from starlette.responses import Response

from nextbest.service.callers import HostMiddleware
from nextbest.service.settings import Settings


def status(name, path="/models", **settings):
    async def call():
        transport = httpx.ASGITransport(HostMiddleware(Response(), Settings(**settings)))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await client.get(path, headers={"Host": name})

    return asyncio.run(call()).status_code


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1:8000", "[::1]:8000", "[::ffff:127.0.0.1]", "192.0.2.7", "LocalHost.:8000"),
        *("testserver", "nextbest:8000", "app.localhost", "nextbest.ward.svc.cluster.local"),
    ],
)
def test_addresses_and_private_names_are_served(host):
    assert status(host) == 200


@pytest.mark.parametrize(
    "host", ["other.example:8000", "other.example.", "localhost.example", "127.0.0.1.example"]
)
def test_another_sites_name_gets_only_the_health_checks(host):
    assert (status(host), status(host, "/health/ready")) == (400, 200)


def test_the_services_own_names_are_served():
    assert status("ward.example", public_url="https://Ward.example:8443/nextbest") == 200
    assert status("ward.example:8000", host="ward.example") == 200
    assert status("other.example", public_url="https://ward.example") == 400


@pytest.mark.slow
def test_a_real_server_without_keys_checks_the_name(client):
    response = client.get("/models", headers={"Host": "other.example"})
    assert (response.status_code, "NEXTBEST_PUBLIC_URL" in response.text) == (400, True)


@pytest.mark.parametrize(
    "setting", [lambda url: {"fhir_servers": url}, lambda url: {"jwt_issuers": f"ehr={url}"}]
)
def test_plain_http_is_only_for_loopback(setting):
    for url in ("https://ehr.example/r4", "http://localhost:8080/r4", "http://[::1]/r4"):
        assert url in repr(Settings(public_url="https://ward.example", **setting(url)))
    for url in ("http://ehr.example/r4", "http://ehr/r4", "http://127.0.0.1.example/r4"):
        with pytest.raises(ValidationError, match="must use https"):
            Settings(public_url="https://ward.example", **setting(url))
