"""Starts the replicas and the HTTP front end, and runs until it is interrupted."""

import contextlib
import ipaddress
import logging
import socket
from collections.abc import Iterator
from typing import Any

from rewardwrap.extras import require
from rewardwrap.integrations.serve.cluster import connected, share
from rewardwrap.integrations.serve.jobs import Job, Outcome
from rewardwrap.integrations.serve.served import Served

_SERVE_PORT = 8000  # Where Ray Serve's own HTTP proxies listen by default, on loopback.


def run_server(
    served: Served, host: str, port: int, replicas: int, gpus: float | None, cluster: str | None
) -> None:
    """Prints the address once every replica has its model. Ctrl-C, SIGTERM or SIGHUP stops it."""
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

        is_local = cluster is None
        resources = _resources(ray.cluster_resources(), replicas, gpus, is_local)
        each = "{num_cpus:g} CPU, {num_gpus:g} GPU".format(**resources)
        print(f"Waiting for replicas: {replicas} x ({each}). Ctrl-C stops the server.", flush=True)
        with _deployed(served, replicas, resources, is_local, listener) as handle:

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
    totals: dict[str, float], replicas: int, gpus: float | None, is_local: bool
) -> dict[str, float]:
    """Returns each replica's resources. Only a local Ray has a fixed size and one user."""
    most = share(totals.get("GPU", 0), replicas)
    if is_local and gpus is not None and gpus > most:
        raise ValueError(
            f"Ray sees {totals.get('GPU', 0):g} GPUs, so with --replicas {replicas}, --gpus can "
            f"be at most {most:g}, got {gpus:g}."
        )
    cpus = share(totals["CPU"], replicas) if is_local else 1
    return {"num_cpus": cpus, "num_gpus": min(most, 1) if gpus is None else gpus}


@contextlib.contextmanager
def _deployed(
    served: Served,
    replicas: int,
    resources: dict[str, float],
    is_local: bool,
    listener: socket.socket,
) -> Iterator[Any]:
    """Yields a handle to the replicas. Their unique name leaves other applications running."""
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
    with contextlib.ExitStack() as stack:
        if is_local:
            serve.start(proxy_location="Disabled", logging_config=quiet)
        else:  # Serve's options apply to a whole cluster, so they are not changed on one.
            was_running = bool((status := serve.status()).applications or status.proxies)
            if not was_running:
                _leave_room_for_proxies(*listener.getsockname()[:2])
            stack.callback(_withdraw, serve, name, was_running)
        try:
            handle = serve.run(deployment.bind(served), name=name, route_prefix=None)
        except RuntimeError as error:
            application = serve.status().applications[name]
            report = application.deployments.get(Replica.__name__, application).message
            cause = report.strip().rpartition("\n")[2]
            raise ValueError(f"The replicas did not start. {cause}") from error
        yield handle


def _leave_room_for_proxies(host: str, port: int) -> None:
    address = ipaddress.ip_address(host)
    if port == _SERVE_PORT and (address.is_loopback or address.is_unspecified):
        raise ValueError(
            f"Ray Serve is about to start on this cluster, and needs port {port} for the cluster's "
            "other applications. Give another --port."
        )


def _withdraw(serve: Any, name: str, was_running: bool) -> None:
    """Removes the application, and stops Serve if it was started here and is now unused."""
    serve.delete(name)
    if not was_running and not serve.status().applications:
        serve.shutdown()
