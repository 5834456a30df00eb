import shlex

import pytest
from typer.testing import CliRunner

from converter.convert import convert_to_ft
from copilot_proxy.cli import app
from copilot_proxy.errors import SetupError


@pytest.fixture(scope="module")
def model(checkpoint, tmp_path_factory):
    out = tmp_path_factory.mktemp("placement") / "my model"
    return convert_to_ft(str(checkpoint), out, gpus=2, pipeline_stages=2)


def cluster(model, *flags):
    result = CliRunner().invoke(app, ["cluster", str(model), *flags], catch_exceptions=False)
    return shlex.split(result.stdout)


def test_mpirun_starts_one_rank_on_each_host(model):
    assert " ".join(cluster(model, "--hosts", "a,b", "--gpus-per-node", "2")) == (
        "mpirun --allow-run-as-root --bind-to none -n 2 --host a:1,b:1 "
        "-x CUDA_VISIBLE_DEVICES=0,1 -x NCCL_LAUNCH_MODE=GROUP "
        "/opt/tritonserver/bin/tritonserver --model-repository=/model"
    )
    assert "CUDA_VISIBLE_DEVICES=0,1,2,3" in cluster(model)


def test_srun_mounts_the_directory_where_its_config_expects_it(model):
    words = cluster(model, "--nodes", "4", "--image", "ft.sqsh")
    assert {"--nodes=4", "--gpus-per-node=1", f"--container-mounts={model}:/model:ro"} < set(words)
    assert '"/model/fastertransformer/' in (model / "fastertransformer/config.pbtxt").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hosts", "a,b,c"], "does not match 3 equal nodes"),
        (["--hosts", "a,b", "--gpus-per-node", "4"], "does not match 2 x 4 GPUs"),
        (["--nodes", "8", "--image", "i"], "does not match 8"),
        (["--hosts", "a,a"], "different host names"),
        (["--nodes", "2"], "--image"),
    ],
)
def test_a_count_that_does_not_match_the_shards_is_refused(model, flags, message):
    with pytest.raises(SetupError, match=message):
        cluster(model, *flags)
