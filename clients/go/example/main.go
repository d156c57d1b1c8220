// One match: allocate, confirm, release.
//
//	go run ./example usher-allocator.usher.svc.cluster.local:8443 TLS_DIR NAMESPACE FLEET
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	usher "example.com/usher/clients/go"
)

func playMatch(ctx context.Context, address, tlsDir, namespace, fleet string) error {
	client, err := usher.Dial(address, usher.Config{TLSDir: tlsDir})
	if err != nil {
		return err
	}
	defer client.Close()
	match, err := client.Allocate(ctx, usher.FromFleet(namespace, fleet), usher.ConfirmWithin(time.Minute))
	if err != nil {
		return err
	}
	if err := match.Confirm(ctx); err != nil {
		return err
	}
	fmt.Println("Send the players to", match.HostPort())
	_, err = match.Release(ctx)
	return err
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("Usage: ADDRESS TLS_DIR NAMESPACE FLEET")
	}
	if err := playMatch(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}
