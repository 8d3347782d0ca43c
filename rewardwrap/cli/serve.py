"""`rewardwrap serve`: one encoder for many trainers."""

import tyro

from rewardwrap.checks import check_fraction, check_int, check_positive
from rewardwrap.cli.arguments import parse_spec


def serve(
    encoder: tyro.conf.Positional[str],
    replicas: int = 1,
    gpus: float | None = None,
    precision: str = "auto",
    batch_size: int = 64,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_request_mb: float = 64,
    cluster: str | None = None,
) -> None:
    """Runs an encoder on Ray Serve. Give the printed address to a reward as its encoder.

    Args:
        encoder: A short name, a hub id or a folder. To give it options, use JSON or a file.
        replicas: The number of copies of the model. A replica that dies is replaced.
        gpus: The fraction of a GPU for each replica, from 0 to 1. By default 1, or an equal share
            if there are fewer GPUs than replicas.
        precision: "fp32", "bf16" or "fp16". "auto" is bf16 where the hardware has it.
        batch_size: The most clips in one forward pass, from all clients together.
        host: The address to listen on. Anyone who can reach it can use the encoder.
        port: The port to listen on. 0 picks a free one.
        max_request_mb: The largest request that is accepted. Clients split their batches to fit.
        cluster: The address of a Ray cluster to run the replicas on. By default, a local Ray is
            started that only this machine can reach.
    """
    from rewardwrap.integrations.serve.served import Served  # These modules import torch.
    from rewardwrap.integrations.serve.server import run_server

    if not 0 <= port < 2**16:
        raise ValueError(f"port must be from 0 to 65535, got {port}.")
    max_bytes = int(check_positive("max_request_mb", max_request_mb) * 1e6)
    served = Served(parse_spec(encoder), precision, batch_size, max_bytes)
    gpus = None if gpus is None else check_fraction("gpus", gpus)
    run_server(served, host, port, check_int("replicas", replicas), gpus, cluster)
