"""The image, built and run with buildah, and its files under their checkers."""

import json
import os
import re
import shutil
import ssl
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.deploy.peers import ROOT
from tests.programs import program, skip_for_lack_of
from tests.service.running import free_port, started

pytestmark = pytest.mark.slow
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def composed(**variables):
    command = [program("docker-compose"), "--profile", "metrics", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "NEXTBEST_API_KEYS": "key", **variables}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))["services"]


def test_the_dockerfile_and_the_workflow_pass_their_linters():
    subprocess.run([program("hadolint"), "Dockerfile"], cwd=ROOT, check=True)
    subprocess.run([program("actionlint"), ".github/workflows/ci.yml"], cwd=ROOT, check=True)


def test_compose_publishes_on_loopback_and_mounts_models_read_only():
    services = composed()
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", [])} == {
        "127.0.0.1"
    }
    assert all(service["read_only"] for service in services.values())
    assert services["nextbest"]["environment"]["NEXTBEST_MODELS"] == ""

    own = composed(MODELS="trained", MODELS_OWNER="1000:1000", REPLICAS="3")["nextbest"]
    assert (services["nextbest"]["user"], own["user"]) == ("10001:10001", "1000:1000")
    mount, _ = own["volumes"]
    assert (mount["source"], mount["read_only"]) == (str(ROOT / "trained"), True)
    assert (own["environment"]["NEXTBEST_MODELS"], own["deploy"]["replicas"]) == (
        mount["target"],
        3,
    )


def test_compose_does_not_start_without_a_key():
    assert "NEXTBEST_ALLOW_ANONYMOUS" not in composed()["nextbest"]["environment"]
    with pytest.raises(subprocess.CalledProcessError):
        composed(NEXTBEST_API_KEYS="")


def test_every_replica_gets_a_writable_place_for_the_audit_trail():
    assert composed()["nextbest"]["environment"]["NEXTBEST_AUDIT_FILE"] == ""
    service = composed(AUDIT="./audit")["nextbest"]
    _, mount = service["volumes"]
    assert (mount["source"], mount.get("read_only")) == (str(ROOT / "audit"), None)
    assert service["environment"]["NEXTBEST_AUDIT_FILE"].startswith(f"{mount['target']}/")
    assert service["init"]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Its files and configuration. The base is Debian's own Python, so no registry is needed."""
    if os.geteuid():
        skip_for_lack_of("root, for debootstrap")
    home = tmp_path_factory.mktemp("image")
    storage = ["--storage-driver", "vfs", "--root", home / "root", "--runroot", home / "run"]

    def buildah(*arguments):
        command = [program("buildah"), *storage, *arguments]
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()

    empty = buildah("from", "scratch")
    base = Path(buildah("mount", empty))
    packages = "--include=python3-venv,python-is-python3,ca-certificates"
    subprocess.run(
        [program("debootstrap"), "--variant=minbase", packages, "bookworm", base], check=True
    )
    for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(base / unused)  # The real base lacks these too.
    # The build must trust whatever package index this machine does.
    shutil.copy(ssl.get_default_verify_paths().cafile, base / "etc/ssl/certs/ca-certificates.crt")
    (base / "etc/pip.conf").write_text("[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n")
    base_bytes = _size(base)
    buildah("commit", "--quiet", "--rm", empty, re.search(r"FROM (\S+)", DOCKERFILE)[1])
    buildah(
        "bud", "--isolation", "chroot", "--pull-never", "--format", "docker", "--tag", "nextbest"
    )
    root = Path(buildah("mount", buildah("from", "--pull-never", "nextbest")))
    config = json.loads(buildah("inspect", "--type", "image", "nextbest"))["Docker"]["config"]
    yield SimpleNamespace(root=root, config=config, added_bytes=_size(root) - base_bytes)
    shutil.rmtree(home)


def _size(folder):
    return int(subprocess.check_output(["du", "--summarize", "--bytes", folder]).split()[0])


def inside(image, *command, **variables):
    """The command as Docker would run it: as process 1 and the image's user, on its files."""
    settings = [*image.config["Env"], *(f"{name}={value}" for name, value in variables.items())]
    mounts = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$@"'
    user = f"--userspec={image.config['User']}"
    isolated = ["unshare", "--pid", "--mount", "--fork", "--kill-child", "sh", "-c", mounts]
    return [*isolated, image.root, user, image.root, "env", "-i", *settings, *command]


def stop(process):
    """Signal process 1, as `docker stop` does, and return its exit status."""
    (first,) = psutil.Process(process.pid).children()
    first.terminate()
    return process.wait(10)


def test_the_image_serves_as_its_own_user_and_compiles_nothing(image, tmp_path):
    assert image.added_bytes < 560e6
    port, serve = free_port(), [*image.config["Entrypoint"], *image.config["Cmd"]]
    settings = {"NEXTBEST_PORT": port, "NEXTBEST_HOST": "127.0.0.1", "NEXTBEST_API_KEYS": "key"}
    settings |= {"NEXTBEST_AUDIT_FILE": "/audit/audit.jsonl", "NUMBA_DEBUG_CACHE": 1}
    check = inside(image, *image.config["Healthcheck"]["Test"][1:], **settings)
    assert subprocess.run(check, capture_output=True).returncode == 1
    command = inside(image, *serve, PYTHONUNBUFFERED=1, **settings)
    with started(command, tmp_path / "log", f"http://127.0.0.1:{port}") as client:
        subprocess.run(check, check=True)
        client.headers["Authorization"] = "Bearer key"
        for path, item in client.get("/openapi.json").json()["paths"].items():
            body = item.get("post", {}).get("requestBody", {"content": {}})["content"]
            for example in body.get("application/json", {}).get("examples", {}).values():
                assert client.post(path.format(id="ascvd"), json=example["value"]).is_success
        assert "data loaded" in client.log()
        assert "data saved" not in client.log(), "a kernel was compiled at run time"
        assert stop(client.process) == 0
    assert (image.root / "audit/audit.jsonl").stat().st_uid == 10001

    # `docker exec` skips the entry point, and so has no folder for Numba's cache.
    monitor = ["monitor", "/audit", "--model", "/opt/nextbest/models/ascvd", "--out", "/tmp/r.html"]
    assert "Nothing needs action" in subprocess.check_output(
        inside(image, "nextbest", *monitor), text=True
    )


@pytest.mark.parametrize("seconds", [0.5, 1.5, 4])
def test_the_image_stops_while_it_is_starting(image, seconds):
    serve = [
        *image.config["Entrypoint"],
        *image.config["Cmd"],
        "--host",
        "127.0.0.1",
        "--port",
        "0",
    ]
    with subprocess.Popen(inside(image, *serve), stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(seconds)
            assert stop(process) in (0, 143)
        finally:
            process.kill()
