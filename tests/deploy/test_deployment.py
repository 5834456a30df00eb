import pytest

from converter.convert import convert_to_ft
from copilot_proxy.access.keys import add_key
from copilot_proxy.config.sources import CHECKOUT
from copilot_proxy.deploy.compose.access import is_open_to_all
from copilot_proxy.deploy.compose.deployment import plan_deployment
from copilot_proxy.deploy.compose.images import build_targets
from copilot_proxy.deploy.config import Config
from copilot_proxy.errors import SetupError
from copilot_proxy.settings import Settings
from tests.deploy import tools
from tests.deploy.directories import fauxpilot_directory, fauxpilot_settings
from tests.deploy.programs import RTX_3090


@pytest.fixture
def plan(tmp_path, programs):
    programs.gpus(*[RTX_3090] * 4)

    def plan(text, *flags, name=".env"):
        (tmp_path / name).write_text(text)
        config = Config.load(tmp_path, flags)
        return plan_deployment(config, config.profile)

    return plan


@pytest.fixture
def converted(checkpoint, tmp_path):
    return convert_to_ft(str(checkpoint), tmp_path / "my models/m", gpus=2, pipeline_stages=2)


def test_a_relative_directory_gets_one_gpu_for_each_rank(plan, converted):
    variables = plan("MODEL_DIR=my models/m").variables
    assert (variables["MODEL_DIR"], variables["GPUS"]) == (str(converted), "0,1,2,3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("GPUS=0,1", r"4 GPUs \(2 tensor x 2 pipeline\), but GPUS gives 2"),
        ("NUM_GPUS=8", "NUM_GPUS gives 8"),
        ("GPUS=0,1,2,2", "twice"),
        ("GPUS=0,1,2,4", "GPU 4, but this machine has 4"),
        ("GPUS=0-3", "must list"),
        ("MODEL_DIR=my models", "holds 0"),
        ("MODEL_DIR=nowhere", "no model directory"),
        (r"MODEL_DIR=C:\models", "/mnt/c"),
        ("COPILOT_PROXY_TOKENIZER=.", "cannot see"),
    ],
)
def test_settings_that_cannot_work_are_refused(plan, converted, text, message):
    with pytest.raises(SetupError, match=message):
        plan(f"MODEL_DIR={converted}\n{text}")


def test_server_settings_are_checked_and_reach_the_container(plan, converted):
    text = f"MODEL_DIR={converted}\nCOPILOT_PROXY_CONTEXT=256"
    variables = plan(text, "--family", "starcoder2").variables
    proxy = tools.resolved_services(CHECKOUT, variables, "--env-file", "docker/empty.env")
    environment = proxy["copilot_proxy"]["environment"]
    assert environment["COPILOT_PROXY_FAMILY"] == "starcoder2"
    assert environment["COPILOT_PROXY_CONTEXT"] == "256"
    with pytest.raises(SetupError, match="family"):
        plan(text, "--family", "none such")


def test_a_flag_that_the_stack_would_ignore_is_refused(plan, converted):
    with pytest.raises(SetupError, match=r"does not take --model.*--engine embedded"):
        plan(f"MODEL_DIR={converted}", "--model", "smollm2-135m")


def test_files_that_the_proxys_user_cannot_read_are_named(plan, converted):
    (converted / "fastertransformer").chmod(0o700)
    with pytest.raises(SetupError, match="chmod"):
        plan(f"MODEL_DIR={converted}")


@pytest.mark.parametrize("text", ["MODEL=nothing", "MODEL=a/b.gguf", "THREADS=0", "DEVICE=gpu"])
def test_the_cpu_stack_refuses_what_its_container_would(plan, text):
    with pytest.raises(SetupError):
        plan(f"COMPOSE_PROFILES=cpu\nCOPILOT_PROXY_{text}")


def test_fauxpilots_config_env_names_the_folder_above_the_model(plan, checkpoint, tmp_path):
    directory = fauxpilot_directory(checkpoint, tmp_path / "models")
    text = f"MODEL=codegen-350M-multi\nNUM_GPUS=2\nMODEL_DIR={directory.parent}\n"
    variables = plan(text, name="config.env").variables
    assert (variables["MODEL_DIR"], variables["GPUS"]) == (str(directory), "0,1")
    assert variables["TRITON_IMAGE"] == "fauxpilot"


def test_fauxpilots_gpu_0_is_still_the_fastest_card(plan, programs, checkpoint, tmp_path):
    programs.gpus("Quadro P400, 550.54.14, 2048, 2000, 6.1", RTX_3090)
    deployment = plan(fauxpilot_settings(fauxpilot_directory(checkpoint, tmp_path, 1), 5000, 1))
    assert deployment.variables["CUDA_DEVICE_ORDER"] == "FASTEST_FIRST"
    assert [gpu.index for gpu in deployment.gpus] == ["1"]


def test_fauxpilots_python_directory_gets_its_own_image(plan, tmp_path):
    model = tmp_path / "py-Salesforce-codegen-2B-multi" / "py-model"
    model.mkdir(parents=True)
    (model / "config.pbtxt").write_text(
        'parameters { key: "model_name" value: { string_value: "codegen-2B-multi" # a note\n} }\n'
        'parameters { key: "use_int8", value: { string_value: "1" } }'
    )
    repository = plan(fauxpilot_settings(model.parent, 5000)).repository
    assert repository.image.name == "fauxpilot-python"
    assert repository.gpu_bytes == pytest.approx(2_779_356_160, rel=0.03)


@pytest.mark.parametrize(
    ("host", "upstream"),
    [
        *((host, "triton:8001") for host in ("127.0.0.1", "Triton", "HOST.docker.internal")),
        ("192.0.2.7", "192.0.2.7:8111"),
    ],
)
def test_fauxpilots_triton_host(plan, checkpoint, tmp_path, host, upstream):
    text = fauxpilot_settings(fauxpilot_directory(checkpoint, tmp_path), 5000)
    deployment = plan(f"{text}TRITON_HOST={host}")
    assert deployment.variables["TRITON_UPSTREAM"] == upstream
    assert (deployment.repository is None) == (host == "192.0.2.7")


def test_only_the_gpus_present_are_compiled_for():
    assert build_targets([(8, 9), (7, 5), (8, 6)]) == "75,86"
    assert build_targets([]) == build_targets([(8, 6), None]) == "60,61,70,75,80,86,90"


VLLM = "COMPOSE_PROFILES=vllm\nVLLM_MODEL=bigcode/starcoder2-3b\n"


def resolved(deployment):
    return tools.resolved_services(CHECKOUT, deployment.variables, "--env-file", "docker/empty.env")


@pytest.mark.parametrize("stack", [VLLM, "COMPOSE_PROFILES=cpu", "MODEL_DIR=my models/m"])
def test_every_setting_of_the_server_reaches_every_stack(plan, converted, stack):
    values = {"context": "512", "family": "qwen", "without": "parking", "allow_anonymous": "true"}
    values |= {"min_confidence": "0.7", "commit_messages": "true"}
    for_one_engine = {"model", "threads", "slots", "device", "engine", "tokenizer", "max_jobs"}
    of_this_machine = {"host", "port", "published_on", "cache_dir", "keys_file", "allow_origin"}
    of_this_machine |= {"workspace", "unload_after", "no_keys"}
    for name in Settings.model_fields.keys() - for_one_engine - of_this_machine:
        if not name.startswith("upstream"):
            values.setdefault(name, "7")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]
    origins = ["--allow-origin", "https://a.test", "--allow-origin", "https://b.test"]
    deployment = plan(stack, *flags, *origins)
    environment = resolved(deployment)[deployment.service]["environment"]
    assert {name: environment[f"COPILOT_PROXY_{name.upper()}"] for name in values} == values
    assert environment["COPILOT_PROXY_ALLOW_ORIGIN"] == "https://a.test,https://b.test"


def test_vllm_gets_a_folder_its_flags_and_the_proxys_key(plan, tmp_path):
    checkpoint = tmp_path / "starcoder"
    checkpoint.mkdir(0o755)
    (checkpoint / "tokenizer.json").touch(0o644)
    text = VLLM + "COPILOT_PROXY_UPSTREAM_KEY=k\nVLLM_FLAGS=\"--hf-overrides '{ }'\""
    vllm, proxy = resolved(plan(text, "--model", str(checkpoint), "--context", "512")).values()
    assert (vllm["command"][0], vllm["volumes"][0]["source"]) == ("/model", str(checkpoint))
    assert vllm["command"][-6:] == [
        *("--served-model-name", checkpoint.name, "--max-model-len", "512", "--hf-overrides", "{ }")
    ]
    assert proxy["volumes"][0] == vllm["volumes"][0]
    assert vllm["environment"]["VLLM_API_KEY"] == "k"
    assert proxy["environment"]["COPILOT_PROXY_UPSTREAM_KEY"] == "k"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("VLLM_MODEL=", "needs --model"),
        ("VLLM_MODEL=.", "tokenizer.json"),
        ("VLLM_MODEL=no such", "not a folder"),
        ("VLLM_MODEL=qwen2.5-coder-0.5b", "GGUF"),
        ("GPUS=4", "this machine has 4"),
        ('VLLM_FLAGS="\'"', "VLLM_FLAGS"),
        ("COPILOT_PROXY_KEYS_FILE=none.json", "no keys file"),
    ],
)
def test_the_vllm_stack_refuses_what_its_containers_would(plan, text, message):
    with pytest.raises(SetupError, match=message):
        plan(VLLM + text)


def test_the_network_needs_keys_or_a_flag_and_the_keys_folder_is_mounted(plan, tmp_path):
    assert not is_open_to_all("127.0.0.1", plan(VLLM).variables)
    assert is_open_to_all("0.0.0.0", plan(VLLM, "--allow-anonymous").variables)
    with pytest.raises(SetupError, match="keys add"):
        is_open_to_all("0.0.0.0", plan(VLLM + "COPILOT_PROXY_ALLOW_ANONYMOUS=no").variables)

    for file, flags in (".keys/keys.json", []), ("team/k.json", ["--keys-file", "team/k.json"]):
        add_key(tmp_path / file, "ann")
        deployment = plan(VLLM, *flags)
        assert not is_open_to_all("0.0.0.0", deployment.variables)
        proxy, (folder, name) = resolved(deployment)["vllm_proxy"], file.split("/")
        assert proxy["volumes"][1]["source"] == str(tmp_path / folder)
        assert proxy["environment"]["COPILOT_PROXY_KEYS_FILE"] == f"/keys/{name}"
