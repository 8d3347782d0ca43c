"""Puts the front before the replicas, and runs until it is interrupted."""

import contextlib
import logging
import socket
from collections.abc import Iterator
from typing import Any

from rewardwrap.extras import require
from rewardwrap.integrations.serve.cluster import connected, share
from rewardwrap.integrations.serve.jobs import Job, Outcome
from rewardwrap.integrations.serve.served import Served


def run_server(
    served: Served, host: str, port: int, replicas: int, gpus: float | None, cluster: str | None
) -> None:
    """Prints the address once every replica has its model. Ctrl-C or SIGTERM stops it all."""
    uvicorn, encoder = require("uvicorn", "serve"), served.load()
    is_ipv6 = ":" in host
    with (
        contextlib.suppress(KeyboardInterrupt),
        socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        ) as listener,
        connected(cluster) as ray,
    ):
        from rewardwrap.integrations.serve.front import Front

        own = cluster is None
        resources = _resources(ray.cluster_resources(), replicas, gpus, own)
        each = "{num_cpus:g} CPU, {num_gpus:g} GPU".format(**resources)
        print(f"Waiting for replicas: {replicas} x ({each}). Ctrl-C stops the server.", flush=True)
        with _deployed(served, replicas, resources, own) as handle:

            async def submit(job: Job) -> Outcome:
                try:
                    return await handle.answer.remote(job)
                except ray.exceptions.RayActorError as error:
                    raise ConnectionError("The replica that had this request is gone.") from error

            description = handle.describe.remote().result()
            front = Front(encoder, description, submit)
            address = f"{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
            print(f"Serving at http://{address} in {description.precision}.", flush=True)
            config = uvicorn.Config(front, log_level="warning", timeout_graceful_shutdown=5)
            uvicorn.Server(config).run([listener])


def _resources(
    totals: dict[str, float], replicas: int, gpus: float | None, own: bool
) -> dict[str, float]:
    """For each replica. A cluster may grow, and has other users. A Ray of our own does neither."""
    most = share(totals.get("GPU", 0), replicas)
    if own and gpus is not None and gpus > most:
        raise ValueError(
            f"Ray sees {totals.get('GPU', 0):g} GPUs, so with --replicas {replicas}, --gpus can "
            f"be at most {most:g}, got {gpus:g}."
        )
    cpus = share(totals["CPU"], replicas) if own else 1
    return {"num_cpus": cpus, "num_gpus": min(most, 1) if gpus is None else gpus}


@contextlib.contextmanager
def _deployed(
    served: Served, replicas: int, resources: dict[str, float], own: bool
) -> Iterator[Any]:
    """A handle to the replicas, under a name of their own, so that other applications stay."""
    import ray
    from ray import serve

    from rewardwrap.integrations.serve.replica import Replica

    name = f"rewardwrap-{ray.get_runtime_context().get_job_id()}"
    quiet = {"log_level": "WARNING", "enable_access_log": False}
    deployment: Any = serve.deployment(
        num_replicas=replicas,
        ray_actor_options=resources,
        max_ongoing_requests=2 * served.batch_size,  # One batch runs while the next gathers.
        graceful_shutdown_wait_loop_s=0.1,  # The front has stopped by then.
        graceful_shutdown_timeout_s=2,
        max_constructor_retry_count=1,
        logging_config=quiet,
    )(Replica)
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    serve.start(proxy_location="Disabled", logging_config=quiet)
    with contextlib.ExitStack() as stack:
        if not own:
            stack.callback(_withdraw, serve, name)
        try:
            handle = serve.run(deployment.bind(served), name=name, route_prefix=None)
        except RuntimeError as error:
            status = serve.status().applications[name]
            report = status.deployments.get(Replica.__name__, status).message
            cause = report.strip().rpartition("\n")[2]
            raise ValueError(f"The replicas did not start. {cause}") from error
        yield handle


def _withdraw(serve: Any, name: str) -> None:
    """Leaves a cluster as it was found. Serve itself stays if anything else is using it."""
    serve.delete(name)
    if not (status := serve.status()).applications and not status.proxies:
        serve.shutdown()
