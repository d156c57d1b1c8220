// One match with stock grpc-go: allocate, confirm, release. README.md says how to build it.
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"flag"
	"fmt"
	"time"

	allocation "agones.dev/agones/pkg/allocation/go" // without Agones: "matchmaker/gen/usher/v1"
	"google.golang.org/grpc/metadata"

	usherv1 "matchmaker/gen/usher/v1"
)

// This config retries Allocate, which is safe only because every call has a key.
//
//go:embed keyed-service-config.json
var serviceConfig string

func main() {
	target := flag.String("target", "dns:///usher-allocator.usher.svc.cluster.local:8443", "the name of every Pod")
	tlsDir := flag.String("tls-dir", "client", "holds ca.crt, tls.crt and tls.key")
	namespace := flag.String("namespace", "default", "of the fleet")
	fleet := flag.String("fleet", "arena", "to take a server from")
	length := flag.Duration("length", 0, "of the match")
	flag.Parse()

	conn := must(connect(*target, *tlsDir, serviceConfig))
	defer conn.Close()
	allocator, usher := allocation.NewAllocationServiceClient(conn), usherv1.NewUsherClient(conn)
	ctx, key := context.Background(), rand.Text()

	// Leave usher-first out if the key may have been sent before, or if a proxy on the way repeats calls.
	keyed := metadata.AppendToOutgoingContext(ctx, "idempotency-key", key, "usher-first", "true", "usher-confirm-within", "60s")
	server := must(allocator.Allocate(keyed, &allocation.AllocationRequest{
		Namespace:           *namespace,
		GameServerSelectors: []*allocation.GameServerSelector{{MatchLabels: map[string]string{"agones.dev/fleet": *fleet}}},
	}))

	// Confirm before any player gets the address. If this program dies first, the grant lapses, and the server ends.
	// The server's name keeps the call from meaning another, if the key got two while a cluster was out of reach.
	grant := must(usher.Confirm(ctx, &usherv1.GrantRequest{Namespace: *namespace, IdempotencyKey: key, GameServerName: server.GameServerName}))

	// Now send the players.
	fmt.Println(server.GameServerName, server.Address, server.Ports)
	fmt.Println(grant.State)
	time.Sleep(*length)
	fmt.Println(must(usher.Release(ctx, &usherv1.ReleaseRequest{Namespace: *namespace, IdempotencyKey: key, GameServerName: server.GameServerName})).Outcome)
}
