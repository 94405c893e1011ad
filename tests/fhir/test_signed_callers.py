"""Which of a record system's signed tokens the service accepts."""

import asyncio
import json
import time
import uuid

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from nextbest.service import callers
from nextbest.service.settings import Settings
from tests.fhir.records import hook_call, resources
from tests.fhir.server import HOOK, ISSUER, PUBLIC, SIGNER
from tests.service.running import free_port, running

STRANGER = ec.generate_private_key(ec.SECP384R1())


def signed(key=SIGNER, algorithm="ES384", headers=None, **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": PUBLIC + HOOK, "iat": now, "exp": now + 300}
    claims = {k: v for k, v in (claims | {"jti": str(uuid.uuid4())} | changes).items() if v}
    token = jwt.encode(claims, key, algorithm, {"kid": "one"} | (headers or {}))
    return {"Authorization": f"Bearer {token}", "Connection": "close"}


def test_a_signed_token_is_good_once_and_only_for_its_call(client, trail):
    headers, call = signed(), hook_call(resources())
    assert [client.post(HOOK, json=call, headers=headers).status_code for _ in range(6)] == [
        200
    ] + [401] * 5
    assert json.loads(trail.read_text().splitlines()[-1])["caller"] == ISSUER
    assert client.get("/cds-services", headers=signed(aud=[f"{PUBLIC}/cds-services"])).is_success
    assert client.get("/models", headers=signed(aud=f"{PUBLIC}/models")).status_code == 401


@pytest.mark.parametrize(
    "fault",
    [
        {"key": STRANGER},
        {"key": None, "algorithm": "none"},
        {"key": "s" * 64, "algorithm": "HS384"},
        {"iss": "https://other.example"},
        {"aud": f"{PUBLIC}/cds-services/cvd"},
        {"exp": 1000},
        {"exp": None},
        {"jti": None},
        {"iat": 2**33},
        {"headers": {"kid": "two"}},
        {"headers": {"jku": "https://other.example/keys"}},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_a_bad_token_is_a_401(client, fault):
    assert (
        client.post(HOOK, json=hook_call(resources()), headers=signed(**fault)).status_code == 401
    )


def test_an_issuer_can_withdraw_all_its_keys(ehr, tmp_path, monkeypatch):
    (place := tmp_path / "keys.json").write_text(json.dumps(ehr.keys))
    settings = Settings(public_url=PUBLIC, jwt_issuers={ISSUER: str(place)})
    checker = callers.TokenChecker(settings, tmp_path)
    monkeypatch.setattr(callers, "_KEYS_LAST_SECONDS", -1)

    def check():
        return asyncio.run(checker.issuer_of(signed()["Authorization"][7:].encode(), HOOK))

    assert check() == ISSUER
    place.write_text('{"keys": []}')
    with pytest.raises(jwt.InvalidKeyError):
        check()


@pytest.mark.slow
def test_with_only_signed_callers_prometheus_gets_in_and_a_key_outage_is_a_503(ascvd, tmp_path):
    ascvd.save(tmp_path / "ascvd")
    issuers = f"{ISSUER}=http://127.0.0.1:{free_port()}/keys"
    settings = {"NEXTBEST_JWT_ISSUERS": issuers, "NEXTBEST_PUBLIC_URL": PUBLIC}
    with running(tmp_path, "--models", ".", **settings) as client:
        reply = client.post(HOOK, json=hook_call(resources()), headers=signed())
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "10")
        ways = [{}, {"X-Forwarded-For": "203.0.113.9"}, {"Host": "cds.example.org"}]
        assert [client.get("/metrics", headers=h).status_code for h in ways] == [200, 401, 401]
        assert client.get("/models").status_code == 401
