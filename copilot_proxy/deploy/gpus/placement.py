"""Puts a model's shards on GPUs and nodes, and refuses a count that does not match them."""

import re
import shlex
from collections.abc import Sequence

from copilot_proxy.deploy.compose.repository import Repository
from copilot_proxy.deploy.config import Config
from copilot_proxy.deploy.gpus.inventory import Gpu
from copilot_proxy.errors import SetupError

# The converter and FauxPilot both write this path into config.pbtxt.
MOUNT_POINT = "/model"
_TRITON = ("/opt/tritonserver/bin/tritonserver", f"--model-repository={MOUNT_POINT}")


def named_gpus(config: Config) -> list[str]:
    """The GPUs that the settings name, as CUDA_VISIBLE_DEVICES takes them."""
    ids = re.findall(r"[^,\s]+", config.get("GPUS") or "")
    if not all(re.fullmatch(r"[0-9]+|(GPU|MIG)-[\w-]+", id_) for id_ in ids):
        raise SetupError("GPUS must list GPU numbers or UUIDs, such as 0,1.")
    if len(set(ids)) < len(ids):
        raise SetupError("GPUS names a GPU twice.")
    return ids


def device_ids(config: Config, repository: Repository) -> list[str]:
    count = config.number("NUM_GPUS", high=1024)
    ids = named_gpus(config) or [str(index) for index in range(count or repository.num_ranks)]
    if repository.image.is_sharded and len(ids) != repository.num_ranks:
        key = "GPUS" if config.get("GPUS") else "NUM_GPUS"
        raise SetupError(
            f"{repository.path.name} is split for {repository.split}, but {key} gives {len(ids)}. "
            f"Change {key}, or convert again: ./setup.sh --gpus {len(ids)}"
        )
    return ids


def select_gpus(ids: Sequence[str], present: Sequence[Gpu], *, by_bus: bool) -> list[Gpu]:
    """Find the cards behind the ids. Unless told to count by bus, CUDA puts the fastest first."""
    if not by_bus:
        present = sorted(
            present, key=lambda gpu: (gpu.capability or (), gpu.total_bytes or 0), reverse=True
        )
    chosen = []
    for id_ in ids:
        if id_.startswith("MIG-"):
            continue  # nvidia-smi's table lists only whole cards
        if id_.isdigit():
            matches = present[int(id_) : int(id_) + 1]
        else:
            matches = [gpu for gpu in present if gpu.uuid.startswith(id_)]
        if not matches:
            raise SetupError(
                f"The model is to run on GPU {id_}, but this machine has {len(present)}, counted "
                f"from 0. Change GPUS, or convert again: ./setup.sh --gpus {len(present)}"
            )
        chosen.append(matches[0])
    return chosen


def mpirun_command(repository: Repository, hosts: Sequence[str], gpus_per_node: int | None) -> str:
    """Build the command that starts one rank on each host, with a thread for each of its GPUs."""
    if len(set(hosts)) < len(hosts) or not all(re.fullmatch(r"\w[\w.-]*", host) for host in hosts):
        raise SetupError("--hosts must list different host names, such as node1,node2.")
    num_nodes = len(hosts) or 1
    devices = ",".join(map(str, range(_gpus_per_node(repository, num_nodes, gpus_per_node))))
    # Left to itself, mpirun pins a rank, and so all of its threads, to one core.
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", str(num_nodes)]
    where = ["--host", ",".join(f"{host}:1" for host in hosts)] if hosts else []
    environment = ["-x", f"CUDA_VISIBLE_DEVICES={devices}", "-x", "NCCL_LAUNCH_MODE=GROUP"]
    return shlex.join([*mpirun, *where, *environment, *_TRITON])


def srun_command(
    repository: Repository, num_nodes: int, gpus_per_node: int | None, image: str
) -> str:
    """Build the command for Slurm, whose pyxis plug-in runs the image and mounts the directory."""
    if re.search("[,:]", str(repository.path)):
        raise SetupError(f"srun cannot mount a path with a comma or a colon: {repository.path}")
    return shlex.join(
        [
            *("srun", f"--nodes={num_nodes}", "--ntasks-per-node=1", "--mpi=pmix"),
            f"--gpus-per-node={_gpus_per_node(repository, num_nodes, gpus_per_node)}",
            f"--container-image={image}",
            f"--container-mounts={repository.path}:{MOUNT_POINT}:ro",
            *_TRITON,
        ]
    )


def _gpus_per_node(repository: Repository, num_nodes: int, given: int | None) -> int:
    if not repository.image.is_sharded:
        raise SetupError(f"{repository.path} is not a FasterTransformer model, so it has no ranks.")
    share, left_over = divmod(repository.num_ranks, num_nodes)
    if left_over or given not in (None, share):
        asked = f"{num_nodes} x {given} GPUs" if given else f"{num_nodes} equal nodes"
        raise SetupError(
            f"{repository.path.name} is split for {repository.split}, which does not match "
            f"{asked}. Convert it with --gpus GPUS_PER_NODE --pipeline-stages NODES."
        )
    return share
