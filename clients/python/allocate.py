"""Allocates game servers with stock grpcio, in turn over every Pod behind a name.

    pip install -r requirements.txt
    python allocate.py dns:///usher-allocator.usher.svc.cluster.local:8443 --tls-dir client --fleet arena
"""

import argparse
import json
import sys
import time
import uuid
from pathlib import Path

import grpc

CLIENTS = Path(__file__).resolve().parent.parent

# Compiles the .proto file on import. Stubs generated for Agones work as well.
sys.path.append(str(CLIENTS.parent / "proto"))
messages, services = grpc.protos_and_services("allocation/allocation.proto")


def connect(target: str, tls_dir: Path) -> grpc.Channel:
    config = json.loads((CLIENTS / "service-config.json").read_text())
    # Safe only because every call below carries an idempotency key.
    config["methodConfig"][0]["retryPolicy"] = {
        "maxAttempts": 4,
        "initialBackoff": "0.05s",
        "maxBackoff": "1s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    credentials = grpc.ssl_channel_credentials(
        root_certificates=(tls_dir / "ca.crt").read_bytes(),
        private_key=(tls_dir / "tls.key").read_bytes(),
        certificate_chain=(tls_dir / "tls.crt").read_bytes(),
    )
    options = [
        ("grpc.service_config", json.dumps(config)),
        ("grpc.service_config_disable_resolution", 1),
        # The default of 30 s would keep a new Pod waiting.
        ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ]
    return grpc.secure_channel(target, credentials, options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", help="such as dns:///NAME:PORT")
    parser.add_argument("--tls-dir", type=Path, required=True, help="holds ca.crt, tls.crt and tls.key")
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--fleet", required=True)
    parser.add_argument("--count", type=int, default=1, help="how many servers")
    parser.add_argument("--pause", type=float, default=0, help="seconds between calls")
    args = parser.parse_args()

    request = messages.AllocationRequest(
        namespace=args.namespace,
        gameServerSelectors=[messages.GameServerSelector(matchLabels={"agones.dev/fleet": args.fleet})],
    )
    with connect(args.target, args.tls_dir) as channel:
        allocator = services.AllocationServiceStub(channel)
        for _ in range(args.count):
            # The key is new, so this is its first call, and the reply comes sooner. gRPC's own retries cancel the mark.
            # Leave the mark out if the key may have been sent before, or if a proxy on the way repeats calls.
            headers = [("idempotency-key", str(uuid.uuid4())), ("usher-first", "true")]
            try:
                server = allocator.Allocate(request, metadata=headers)
            except grpc.RpcError as error:
                print(f"{error.code().name}: {error.details()}", file=sys.stderr)
                return 2 if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED else 1
            print(server.gameServerName, server.address, *(port.port for port in server.ports), flush=True)
            time.sleep(args.pause)
    return 0


if __name__ == "__main__":
    sys.exit(main())
