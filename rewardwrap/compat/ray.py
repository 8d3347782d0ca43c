"""Ray's private names, which keep a server on its own address."""

from typing import Any
from unittest import mock


def start_on_loopback(ray: Any) -> None:
    # Even with no dashboard and no usage statistics, Ray's API server asks the clouds' metadata
    # addresses where it is. No option turns that off, and Serve does without the server.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(
            "local",
            _node_ip_address="127.0.0.1",
            include_dashboard=False,
            resources={"TPU": 0},  # Ray would look a TPU up at such an address too.
            _system_config={"worker_niceness": 0},  # At Ray's 15, trainers starve the replicas.
            logging_level="warning",
        )


def keep_to_the_node_address() -> None:
    """Serve opens a gRPC port in each replica on every interface, and has no option for it."""
    import ray
    from ray._common.network_utils import build_address
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server
    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, address)
