"""Real models have the digests of their local files on the Hub, behind nginx and in SeaweedFS's S3."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock
from urllib.parse import quote

from scripts.lib.models import GPT2, SMOLLM, download, real_gguf
from scripts.lib.tools import Arg, binary, expect, found_or_installed, llama, modelfs, mounted, run, scratch

LOOPBACK = "127.0.0.1"
KEY, SECRET = "check", "check-secret"
# A name that a signature must spell as the server does.
AWKWARD = "a b+c=d,é (1)"

# Without workers, nginx only looks the user up. conda-forge's default needs a group that Debian lacks.
NGINX = """
user root; daemon off; master_process off; pid {work}/nginx.pid; error_log {work}/nginx.log;
events {{}}
http {{
    access_log off; gzip on; gzip_types *;
    client_body_temp_path {work}/temp; proxy_temp_path {work}/temp; fastcgi_temp_path {work}/temp;
    uwsgi_temp_path {work}/temp; scgi_temp_path {work}/temp;
    server {{ listen 127.0.0.1:{port}; root {work}/files; location /whole/ {{ alias {work}/files/; max_ranges 0; }} }}
}}
"""


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


@contextlib.contextmanager
def server(port: int, *argv: Arg) -> Iterator[str]:
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 90
            while subprocess.run(["curl", "-s", f"http://{LOOPBACK}:{port}/"], capture_output=True).returncode:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{argv[0]} did not start")
                time.sleep(0.2)
            yield f"http://{LOOPBACK}:{port}"
        finally:
            process.kill()


def seaweed(work: Path) -> contextlib.AbstractContextManager[str]:
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (work / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (work / "weed").mkdir()
    names = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    flags = [f"{name}={port}" for name, port in zip(names, ports, strict=True)]
    flags += [f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    flags += [f"-dir={work}/weed", "-s3", f"-s3.config={work}/s3.json", "-master.volumeSizeLimitMB=1024"]
    flags += [f"-{part}.localSocket={work}/{part}.sock" for part in ("s3", "filer")]
    return server(ports[0], found_or_installed("seaweedfs", "weed"), "server", *flags)


def put(url: str, *args: Arg) -> None:
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{KEY}:{SECRET}"]
    signing += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    run("curl", "-fsS", "--retry", "10", "--retry-all-errors", *signing, *args, url)


def same_digests(url: str, local: Path) -> None:
    modelfs("cache", "--clear")
    expect(modelfs("hash", url) == modelfs("hash", local), f"{url} has the digests of the local files")


def complaint(*args: Arg) -> str:
    result = subprocess.run([binary(), *args], capture_output=True, text=True)
    return result.stderr if result.returncode == 2 else ""


def check_hub(snapshots: dict[str, Path], hub_cache: Path) -> None:
    for repository, snapshot in snapshots.items():
        same_digests(f"hf://{repository}", snapshot)
    page = f"https://huggingface.co/{SMOLLM}/blob/main/model.safetensors"
    with mounted(page) as far, mounted(snapshots[SMOLLM] / "model.safetensors") as near:
        for name in ("model.norm.weight.f32", "model.embed_tokens.weight.f16", "hf/tokenizer.json"):
            expect((far / name).read_bytes() == (near / name).read_bytes(), f"{name} through a mount of {page}")
    modelfs("cache", "--clear")
    with mock.patch.dict(os.environ, {"HF_HUB_CACHE": str(hub_cache)}):
        same_digests(f"hf://{SMOLLM}", snapshots[SMOLLM])
        expect(json.loads(modelfs("cache", "--json"))["bytes"] < 1 << 17, "the Hugging Face cache's files are used")
        with mock.patch.dict(os.environ, {"HF_HUB_OFFLINE": "1"}):
            same_digests(f"hf://{GPT2}", snapshots[GPT2])


def check_nginx(work: Path, models: list[str]) -> None:
    (port,) = free_ports(1)
    (work / "nginx.conf").write_text(NGINX.format(work=work, port=port))
    nginx = found_or_installed("nginx", "nginx")
    with server(port, nginx, "-e", work / "nginx.log", "-c", work / "nginx.conf") as site:
        for model in models:
            same_digests(f"{site}/{model}", work / "files" / model)
        expect("no ranges" in complaint("ls", f"{site}/whole/smol/model.safetensors"), "no ranges is explained")


def check_s3(work: Path, models: list[str]) -> None:
    with seaweed(work) as endpoint:
        put(f"{endpoint}/models", "-X", "PUT")
        for path in (work / "files").glob("*/*"):
            put(f"{endpoint}/models/{quote(str(path.relative_to(work / 'files')))}", "-T", path)
        settings = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        with mock.patch.dict(os.environ, settings):
            for model in [*models, AWKWARD]:
                same_digests(f"s3://models/{model}", work / "files" / model)
            expect(len(json.loads(modelfs("ls", "--json", "s3://models"))) == 2, "the bucket lists its two models")
            expect("no such file" in complaint("ls", "s3://models/absent.gguf"), "an absent key is explained")
            os.environ["AWS_SECRET_ACCESS_KEY"] = "wrong"
            expect("SignatureDoesNotMatch" in complaint("ls", "s3://models/smol"), "a wrong key is explained")


def main() -> None:
    snapshots = {repository: download(repository) for repository in (SMOLLM, GPT2)}
    gguf = real_gguf(SMOLLM, "Q8_0")
    binary()
    with scratch() as work:
        shutil.copytree(snapshots[SMOLLM], work / "files/smol", copy_function=os.symlink)
        (work / "files" / AWKWARD).mkdir()
        llama("llama-gguf-split", "--split-max-tensors", "100", gguf, work / "files" / AWKWARD / "m")
        models = ["smol/", "smol/model.safetensors", f"{AWKWARD}/m-00002-of-00003.gguf"]
        settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        settings |= {name: str(work / name) for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE")}
        settings |= {name: os.devnull for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE")}
        with mock.patch.dict(os.environ, settings | {"AWS_EC2_METADATA_DISABLED": "true"}, clear=True):
            check_nginx(work, models)
            check_s3(work, models)
            check_hub(snapshots, snapshots[SMOLLM].parents[2])


main()
