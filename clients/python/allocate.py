"""Runs matches with stock grpcio, over every Pod behind a name: allocate, confirm, release.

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

# Compiles the .proto files on import.
sys.path.append(str(CLIENTS.parent / "proto"))
messages, services = grpc.protos_and_services("allocation/allocation.proto")
usher_messages, usher_services = grpc.protos_and_services("usher/v1/usher.proto")


def connect(target: str, tls_dir: Path) -> grpc.Channel:
    config = json.loads((CLIENTS / "service-config.json").read_text())
    allocate, others = config["methodConfig"]
    # Safe only because every Allocate below carries an idempotency key.
    allocate["retryPolicy"] = others["retryPolicy"]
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
        # Without pings, a frozen Pod keeps its turn.
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.keepalive_timeout_ms", 5000),
        ("grpc.http2.ping_timeout_ms", 5000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    return grpc.secure_channel(target, credentials, options)


def play(channel: grpc.Channel, namespace: str, fleet: str, seconds: float) -> None:
    allocator, usher = services.AllocationServiceStub(channel), usher_services.UsherStub(channel)
    key = str(uuid.uuid4())

    # Leave usher-first out if the key may have been sent before, or if a proxy on the way repeats calls.
    headers = [("idempotency-key", key), ("usher-first", "true"), ("usher-confirm-within", "60s")]
    selector = messages.GameServerSelector(matchLabels={"agones.dev/fleet": fleet})
    request = messages.AllocationRequest(namespace=namespace, gameServerSelectors=[selector])
    server = allocator.Allocate(request, metadata=headers)

    # Confirm before any player gets the address. If this program dies first, the grant lapses, and the server ends.
    # The server's name keeps the call from meaning another, if the key got two while a cluster was out of reach.
    named = {"namespace": namespace, "idempotencyKey": key, "gameServerName": server.gameServerName}
    grant = usher.Confirm(usher_messages.GrantRequest(**named))

    # Now send the players.
    print(server.gameServerName, server.address, *(port.port for port in server.ports), flush=True)
    print(grant.State.Name(grant.state), flush=True)
    time.sleep(seconds)
    release = usher.Release(usher_messages.ReleaseRequest(**named))
    print(release.Outcome.Name(release.outcome), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", help="such as dns:///NAME:PORT")
    parser.add_argument("--tls-dir", type=Path, required=True, help="holds ca.crt, tls.crt and tls.key")
    parser.add_argument("--namespace", default="default")
    parser.add_argument("--fleet", required=True)
    parser.add_argument("--count", type=int, default=1, help="how many matches, one after another")
    parser.add_argument("--length", type=float, default=0, help="of a match, in seconds")
    args = parser.parse_args()

    with connect(args.target, args.tls_dir) as channel:
        try:
            for _ in range(args.count):
                play(channel, args.namespace, args.fleet, args.length)
        except grpc.RpcError as error:
            print(f"{error.code().name}: {error.details()}", file=sys.stderr)
            return 2 if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
