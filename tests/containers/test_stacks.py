"""The stacks in real containers, from ./setup.sh to ./shutdown.sh."""

import re
import shutil
import sys

import openai
import pytest

from copilot_proxy.engines.embedded.kernels.library import supported_instruction_sets
from tests.containers.base_images import make_triton_image
from tests.containers.podman import run
from tests.containers.stack import URL, complete, workspaces
from tests.converter.checkpoints import build_checkpoint
from tests.engines.triton.process import IS_SUPPORTED
from tests.servers import eventually

PORT = URL.rpartition(":")[2]
COUNTING = "one, two, three, four,"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def shop(tmp_path):
    """A folder inside a repository, closed to other accounts. Only cart.py may be indexed."""
    run("git", "init", "--quiet", top := tmp_path / "my $repo é")
    names = "cart", "by_own_rule", "by_top_rule", "by_private_rule", "by_global_rule", "by_our_rule"
    write_files(top, {f"shop/{name}.py": f"def {name}():\n    return 1\n" for name in names})
    rules = {
        "shop/.gitignore": "by_own_rule.py",
        ".gitignore": "shop/by_top_rule.py",
        ".git/info/exclude": "by_private_rule.py",
        "global": "by_global_rule.py",
        ".copilot-proxy-ignore": "by_our_rule.py",
    }
    write_files(top, rules)
    run("git", "-C", top, "config", "core.excludesFile", top / "global")
    (top / "shop").chmod(0o750)
    return top / "shop"


def test_the_embedded_stack(stack, smollm2_gguf, shop, tmp_path):
    write_files(blog := tmp_path / "blog", {"post.py": "def post():\n    return 2\n"})
    model = shutil.copyfile(smollm2_gguf, stack.path / "models/smollm2.gguf")
    stack.run("./setup.sh", "--yes", "--stack=cpu", "--model", model, "--port", PORT)
    stack.build("embedded")
    launch = "./launch.sh", "-d", "--threads=1", "--context=512"

    with stack.engine():
        stack.run(*launch, "--workspace", shop)
        stack.wait_until_healthy()
        assert complete(COUNTING, 1) == " five"
        [container] = stack.containers()
        if supported_instruction_sets():
            assert re.search(r"our AVX[\w -]+ kernels", stack.podman("logs", container))
        assert re.search(r"ok +Docker: podman .*ok +Completion", stack.command("doctor"), re.S)

        [token] = set(re.findall(r"cpo_\w+", stack.command("connect", "openai")))
        assert (workspaces(token), workspaces("any")) == ({"shop": 1}, {})
        write_files(shop, {"till.py": "def till():\n    return 3\n"})
        eventually(lambda: workspaces(token) == {"shop": 2})
        assert not stack.podman.succeeds("exec", "--user=0", container, "touch", shop / "new.py")

        [key] = set(
            re.findall(r"cpk_\w+", stack.command("keys", "add", "ada", "--workspace", blog))
        )
        stack.run(*launch, "--workspace", shop)
        stack.wait_until_healthy()
        assert workspaces(key) == {"blog": 1}
        assert token not in stack.command("connect", "openai")
        with pytest.raises(openai.AuthenticationError):
            complete(COUNTING, 1)

        stack.run("docker-compose", "restart")
        stack.wait_until_healthy()
        assert complete(COUNTING, 1, key) == " five"
        stack.command("keys", "revoke", "ada")
        with pytest.raises(openai.AuthenticationError):
            complete(COUNTING, 1, key)

        stack.run("./shutdown.sh")
        assert stack.containers() == []


def test_the_converter_triton_and_the_proxy(stack, python_image):
    if not IS_SUPPORTED or sys.version_info[:2] != (3, 11):
        pytest.skip("Triton's stand-in image needs x86-64, and Python 3.11 on this machine")
    make_triton_image(stack.podman, python_image)
    checkpoint = build_checkpoint(stack.path / "models/checkpoint")
    prompt = "def area(width, height):"
    prompt_ids = checkpoint.tokenizer.encode(prompt).ids
    expected = checkpoint.tokenizer.decode(checkpoint.greedy(prompt_ids, 6))

    stack.build("converter")
    with stack.engine():
        convert = "convert", "/models/checkpoint", "--to=transformers", "--dtype=fp32"
        in_container = "docker-compose", "run", "--rm", "-T", "--user=0:0", "converter"
        stack.run(*in_container, *convert, "--out=/models/tiny")
    stack.run("./setup.sh", "--yes", "--stack=gpu", "--model=models/tiny", "--port", PORT)
    [key] = set(re.findall(r"cpk_\w+", stack.command("keys", "add", "ada")))
    stack.build("triton", "copilot_proxy")

    with stack.engine():
        stack.run("./launch.sh", "-d")
        stack.wait_until_healthy()
        assert complete(prompt, 6, key) == expected
        with pytest.raises(openai.AuthenticationError):
            complete(prompt, 6)

        stack.run("docker-compose", "restart", "triton")
        stack.wait_until_healthy()
        # podman gives Triton a new address, and gRPC first waits 20 s for the old one.
        assert complete(prompt, 6, key, retries=40) == expected

        stack.run("./shutdown.sh")
        assert stack.containers() == []
