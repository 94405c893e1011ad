"""A small FHIR server on loopback. It pages, launches SMART apps, and can misbehave."""

import base64
import hashlib
import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

from cryptography.hazmat.primitives.asymmetric import ec

from tests.fhir.records import bundle, hook_call

TOKEN, CODE, PAGE = "token-4711", "code-0815", 2
HOOK, ISSUER, PUBLIC = "/cds-services/ascvd", "https://ehr.example", "https://cds.example"
SIGNER = ec.generate_private_key(ec.SECP384R1())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        sent = self.headers.get("Authorization", "").removeprefix("Bearer ")
        # A request that an earlier call gave up on may still arrive, and is not this call's.
        if sent.startswith(TOKEN) and sent != server.token:
            return self._send(401, {"resourceType": "OperationOutcome"})
        server.seen.append(self.path)
        if url.path == "/keys":
            return self._send(200, server.keys)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        if url.path == "/fhir/.well-known/smart-configuration":
            paths = {"authorization_endpoint": "authorize", "token_endpoint": "token"}
            return self._send(200, {key: f"{server.origin}/{to}" for key, to in paths.items()})
        if url.path == "/authorize":
            server.asked = query
            back = urlencode({"code": CODE, "state": query["state"]})
            return self._send(302, {}, Location=f"{query['redirect_uri']}?{back}")
        if callable(server.fault) and (refusal := server.fault(self.path)):
            return self._send(refusal[0], {"resourceType": "OperationOutcome"}, **refusal[1])
        if server.fault == "hangs":
            return server.done.wait()
        if server.fault == "redirects":
            return self._send(302, {}, Location=f"{server.origin}/elsewhere")
        if server.fault == "floods":
            return self._send(200, bundle([], id="x" * 9 * 2**20))
        if sent != server.token:
            return self._send(401, {"resourceType": "OperationOutcome"})
        kind, _, name = url.path.removeprefix("/fhir/").partition("/")
        found = [r for r in server.resources if r["resourceType"] == kind and name in ("", r["id"])]
        if name:
            return self._send(200, found[0]) if found else self._send(404, {})
        if "code" in query:
            found = [r for r in found if r["code"]["coding"][0]["code"] in query["code"].split(",")]
        start = int(query.get("offset", 0))
        more = f"{server.origin}{url.path}?{urlencode(query | {'offset': start + PAGE})}"
        links = [{"relation": "next", "url": more}] * (start + PAGE < len(found))
        total = len(found) + (server.fault == "withholds")
        return self._send(200, bundle(found[start : start + PAGE], link=links, total=total))

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        digest = hashlib.sha256(form["code_verifier"][0].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if (form["code"], challenge) != ([CODE], self.server.asked.pop("code_challenge", None)):
            return self._send(400, {"error": "invalid_grant"})
        return self._send(200, {"access_token": self.server.token, "patient": "p1"})

    def _send(self, status, body, **headers):
        with suppress(OSError):
            self.send_response(status)
            for name, value in ({"Content-Type": "application/fhir+json"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the usual 5, connections wait for seconds on a busy machine.
    token = None


@contextmanager
def fhir_server():
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.origin, server.done = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.base, server.seen, server.fault = f"{server.origin}/fhir", [], None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


def fetching(ehr, found, fault=None, **prefetch):
    ehr.resources, ehr.fault, ehr.seen = found, fault, []
    ehr.token = f"{TOKEN}-{uuid.uuid4()}"
    grant = {"access_token": ehr.token, "token_type": "Bearer"}
    return hook_call(found) | {
        "prefetch": prefetch,
        "fhirServer": ehr.base,
        "fhirAuthorization": grant,
    }
