"""Ray's private names, which are needed to keep a server on the address that it was given."""

from typing import Any
from unittest import mock


def start_on_loopback(ray: Any) -> None:
    # Even with no dashboard and no usage statistics, Ray's API server contacts cloud metadata
    # addresses. No option turns that off, and Serve works without the API server.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(
            "local",
            _node_ip_address="127.0.0.1",
            include_dashboard=False,
            resources={"TPU": 0},  # Otherwise Ray asks a metadata address about TPUs.
            # At Ray's default niceness of 15, trainers starve the replicas of CPU time.
            _system_config={"worker_niceness": 0},
            logging_level="warning",
        )


def bind_to_node_address() -> None:
    """Binds a replica's gRPC port to the node's address. Serve would use every interface."""
    import ray
    from ray._common.network_utils import build_address
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server
    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port(server, address)
