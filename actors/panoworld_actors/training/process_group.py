"""The workers' process group. Ray's own rendezvous listens on every interface; ours only on the node's address."""

import datetime
import ipaddress
import os
import socket
import uuid

import ray.train
import torch
from ray.train.collective import broadcast_from_rank_zero
from torch import distributed
from torch._C._distributed_c10d import FileStore, Store, TCPStore

_TIMEOUT = datetime.timedelta(minutes=30)


def join_process_group(device: torch.device) -> None:
    context = ray.train.get_context()
    rank, workers = context.get_world_rank(), context.get_world_size()
    # DeepSpeed reads these, and takes LOCAL_RANK for the number of its GPU.
    local_rank = context.get_local_rank() if device.index is None else device.index
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(workers), LOCAL_RANK=str(local_rank))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(
        backend, store=_store(rank, workers), rank=rank, world_size=workers, timeout=_TIMEOUT
    )


def _store(rank: int, workers: int) -> Store:
    address = ray.util.get_node_ip_address()
    if ipaddress.ip_address(address).is_loopback and len(ray.nodes()) == 1:
        # All on one machine. A TCP store would ask a DNS server for the name of the loopback address.
        session = ray._private.worker.global_worker.node.get_session_dir_path()
        return FileStore(broadcast_from_rank_zero(f"{session}/{uuid.uuid4().hex}.store"), workers)
    listener = socket.create_server((address, 0)) if rank == 0 else None
    host, port = broadcast_from_rank_zero(listener and listener.getsockname())
    descriptor = listener.detach() if listener else None
    return TCPStore(host, port, workers, rank == 0, _TIMEOUT, master_listen_fd=descriptor)
