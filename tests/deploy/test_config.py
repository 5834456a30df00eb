import pytest

from copilot_proxy.deploy.config import Config, refuse_stray_arguments
from copilot_proxy.errors import SetupError
from copilot_proxy.settings import load_settings

FAUXPILOT = "MODEL=m\nNUM_GPUS=1\nMODEL_DIR=/m\nTRITON_HOST=triton\nAPI_EXTERNAL_PORT=5001\n"


def load(folder, text, *flags):
    (folder / ".env").write_text(text)
    return Config.load(folder, flags)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", [], (None, "embedded", "127.0.0.1")),
        ("COMPOSE_PROFILES=cpu\nMODEL_DIR=/m", [], ("cpu", "embedded", "127.0.0.1")),
        ("MODEL_DIR=/m", [], ("gpu", "triton", "127.0.0.1")),
        ("TRITON_HOST=gpu-node", [], (None, "triton", "127.0.0.1")),
        (FAUXPILOT, [], ("gpu", "triton", "127.0.0.1")),
        (FAUXPILOT, ["--allow-anonymous"], ("gpu", "triton", "0.0.0.0")),
        (FAUXPILOT, ["--keys-file=keys.json"], ("gpu", "triton", "0.0.0.0")),
        (FAUXPILOT + "COPILOT_PROXY_ALLOW_ANONYMOUS=no", [], ("gpu", "triton", "127.0.0.1")),
        (FAUXPILOT + "COPILOT_PROXY_HOST=127.0.0.1", [], ("gpu", "triton", "127.0.0.1")),
        (FAUXPILOT, ["--engine", "embedded"], (None, "embedded", "127.0.0.1")),
        (FAUXPILOT, ["--upstream=gpu-node:8001"], (None, "triton", "127.0.0.1")),
    ],
)
def test_which_stack_is_meant(tmp_path, text, flags, expected):
    config = load(tmp_path, text, *flags)
    assert (config.profile, config.engine, config.host) == expected


@pytest.mark.parametrize("flag", [None, "1"])
@pytest.mark.parametrize("variable", [None, "COPILOT_PROXY_PORT", "API_EXTERNAL_PORT"])
@pytest.mark.parametrize("text", ["", FAUXPILOT, FAUXPILOT + "COPILOT_PROXY_PORT=3"])
def test_the_scripts_and_the_server_agree_on_the_port(tmp_path, monkeypatch, text, variable, flag):
    if variable:
        monkeypatch.setenv(variable, "2")
    config = load(tmp_path, text, *(["--port", flag] if flag else []))
    assert config.port == load_settings({"port": flag}, tmp_path / ".env").port


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", ["--port", "-1"], "--port must be"),
        ("API_EXTERNAL_PORT=70000", [], "API_EXTERNAL_PORT in .* must be"),
        ("COMPOSE_PROFILES=gpu,cpu", [], "both"),
        ("COMPOSE_PROFILES=gpus", [], "must be gpu, cpu or vllm"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, flags, message):
    with pytest.raises(SetupError, match=message):
        _ = load(tmp_path, text + "\nMODEL=m\nNUM_GPUS=1\nMODEL_DIR=/m", *flags).url


def test_a_word_that_belongs_to_no_flag_is_refused():
    refuse_stray_arguments(["--port", "1", "--host=a"])
    with pytest.raises(SetupError, match="'codegen' is not a flag"):
        refuse_stray_arguments(["--host=a", "codegen"])
