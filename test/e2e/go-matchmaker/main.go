// Takes two seats a second with grpc-go, set up as docs/clients.md says, and tells over HTTP how that went.
// Without REQUEST, it makes only the calls that are posted to it.
package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/health" // enables healthCheckConfig
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

const mostCalls = 10000

type tally struct {
	lock      sync.Mutex
	OK        int            `json:"ok"`
	Errors    map[string]int `json:"errors"`
	SlowestMs int64          `json:"slowestMs"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func connect() *grpc.ClientConn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile("/tls/ca.crt")))
	pair := must(tls.LoadX509KeyPair("/tls/tls.crt", "/tls/tls.key"))
	tlsConfig := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
	return must(grpc.NewClient("dns:///"+os.Getenv("ADDRESS"),
		grpc.WithTransportCredentials(credentials.NewTLS(tlsConfig)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithDefaultServiceConfig(os.Getenv("SERVICE_CONFIG"))))
}

func (t *tally) call(conn *grpc.ClientConn, request proto.Message) {
	begun := time.Now()
	// The key is new. One that may have been sent before must not be marked as the first.
	ctx := metadata.AppendToOutgoingContext(context.Background(), "idempotency-key", rand.Text(), "usher-first", "true")
	err := conn.Invoke(ctx, "/allocation.AllocationService/Allocate", request, &emptypb.Empty{})

	t.lock.Lock()
	defer t.lock.Unlock()
	if err == nil {
		t.OK++
	} else {
		t.Errors[err.Error()]++
	}
	t.SlowestMs = max(t.SlowestMs, time.Since(begun).Milliseconds())
}

// relay makes the call that a POST's path names, with its body as the request, and its query as the headers.
func relay(conn *grpc.ClientConn, w http.ResponseWriter, r *http.Request) {
	request, reply := &emptypb.Empty{}, &emptypb.Empty{}
	err := proto.Unmarshal(must(io.ReadAll(r.Body)), request)
	if err == nil {
		err = conn.Invoke(metadata.NewOutgoingContext(r.Context(), metadata.MD(r.URL.Query())), r.URL.Path, request, reply)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	} else if _, err := w.Write(must(proto.Marshal(reply))); err != nil {
		log.Print(err)
	}
}

func main() {
	// An empty message keeps the fields that it does not know, so no stubs are needed.
	request := &emptypb.Empty{}
	if err := proto.Unmarshal(must(base64.StdEncoding.DecodeString(os.Getenv("REQUEST"))), request); err != nil {
		log.Fatal(err)
	}
	conn := connect()
	result := &tally{Errors: map[string]int{}}
	running, finish := context.WithCancel(context.Background())
	var calls sync.WaitGroup
	calls.Go(func() {
		for count := 0; count < mostCalls && os.Getenv("REQUEST") != "" && running.Err() == nil; count++ {
			calls.Go(func() { result.call(conn, request) })
			time.Sleep(500 * time.Millisecond)
		}
	})

	log.Fatal(http.ListenAndServe(":8000", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			relay(conn, w, r)
			return
		}
		if r.URL.Path == "/finish" {
			finish()
			calls.Wait()
		}
		result.lock.Lock()
		defer result.lock.Unlock()
		if err := json.NewEncoder(w).Encode(result); err != nil {
			log.Print(err)
		}
	})))
}
