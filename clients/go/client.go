// Package usher allocates game servers through Usher, safely: it makes keys, repeats lost calls, and withdraws those
// whose answer never came. It can be imported beside Agones' own packages, and takes their requests too.
package usher

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	_ "google.golang.org/grpc/health" // enables healthCheckConfig
	"google.golang.org/grpc/keepalive"
)

// Only Usher reports this service as healthy. So no call goes to an Agones allocator, which would ignore its key.
const serviceConfig = `{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": "usher.v1.Usher"}}`

const (
	closeWaitsForCalls = 3 * time.Second
	// Long enough for pings to drop a silent Pod, which would swallow withdrawals too.
	closeWaitsInAll = 20 * time.Second
)

// Config says how to be let in. Set exactly one of TLSDir, TLS and Plaintext.
type Config struct {
	// TLSDir holds ca.crt, and unless there is a Token, tls.crt and tls.key. The chart's client Secrets do.
	// It is read again for each new connection.
	TLSDir string
	// TLS is for certificates that are not in a folder.
	TLS *tls.Config
	// Plaintext is for a server whose TLS is off.
	Plaintext bool
	// ServerName is the name on the server's certificate, if that is not the one that is dialled.
	ServerName string
	// Token stands in for a client certificate.
	Token string
	// DialOptions are added to the package's own, for tracing or metrics.
	DialOptions []grpc.DialOption
}

// Client is safe for concurrent use. Keep one for the life of the process, and close it at the end.
type Client struct {
	conn       *grpc.ClientConn
	handshakes *handshakes
	retries    retryBudget
	// These two bound the withdrawals that are owed, and those being sent.
	owed, sending chan struct{}

	mu      sync.Mutex
	closing chan struct{}
	// Calls and withdrawals.
	underWay sync.WaitGroup
	// These end when Close stops waiting for calls, and for withdrawals.
	calls, life   context.Context
	endCalls, end context.CancelFunc
	// Withdrawals that Close gave up.
	abandoned atomic.Int64
}

// Dial connects to every Pod behind address, which is host:port, and gives them calls in turn. It does not wait for them.
func Dial(address string, config Config) (*Client, error) {
	handshakes, err := newHandshakes(config)
	if err != nil {
		return nil, fmt.Errorf("usher: %w", err)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(handshakes),
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDisableServiceConfig(),
		grpc.WithResolvers(pollingDNS{}),
		// A mesh or DNS must not add retries that are not marked as such.
		grpc.WithDisableRetry(),
		// Without pings, a frozen Pod keeps its turn. grpc-go allows none more often.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	}
	if config.Token != "" {
		token := strings.TrimSpace(config.Token)
		if token == "" || !isHeaderText(token) {
			return nil, errors.New("usher: Token must be printable ASCII")
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer{token, config.Plaintext}))
	}
	if !strings.Contains(address, "://") {
		address = "dns:///" + address
	}
	conn, err := grpc.NewClient(address, append(options, config.DialOptions...)...)
	if err != nil {
		return nil, fmt.Errorf("usher: %w", err)
	}
	conn.Connect()
	client := &Client{
		conn:       conn,
		handshakes: handshakes,
		retries:    retryBudget{left: retryReserve},
		owed:       make(chan struct{}, mostOwed),
		sending:    make(chan struct{}, mostSending),
		closing:    make(chan struct{}),
	}
	client.life, client.end = context.WithCancel(context.Background())
	client.calls, client.endCalls = context.WithCancel(client.life)
	return client, nil
}

// Close gives calls under way 3 s, and then withdraws the lost ones. It takes 20 s at most, and fails if a server may have
// been left Allocated. Call it before the process exits.
func (c *Client) Close() error {
	c.mu.Lock()
	wasClosing := c.isClosing()
	if !wasClosing {
		close(c.closing)
	}
	c.mu.Unlock()
	if wasClosing {
		<-c.life.Done()
		return nil
	}
	defer c.end()
	defer time.AfterFunc(closeWaitsForCalls, c.endCalls).Stop()
	defer time.AfterFunc(closeWaitsInAll, c.end).Stop()
	c.underWay.Wait()
	err := c.conn.Close()
	if count := c.abandoned.Load(); count > 0 {
		return fmt.Errorf("usher: %d lost calls could not be withdrawn, so their servers may stay Allocated", count)
	}
	return err
}

// begin counts a call as under way, unless the client is closed.
func (c *Client) begin() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosing() {
		return false
	}
	c.underWay.Add(1)
	return true
}

func (c *Client) isClosing() bool {
	select {
	case <-c.closing:
		return true
	default:
		return false
	}
}

// GetGrant tells what a key holds, or fails with codes.NotFound.
func (c *Client) GetGrant(ctx context.Context, request *GrantRequest) (*Grant, error) {
	return ask[Grant](ctx, c, "GetGrant", request)
}

// Confirm keeps a grant from lapsing. It fails with codes.NotFound if the grant has lapsed already.
func (c *Client) Confirm(ctx context.Context, request *GrantRequest) (*Grant, error) {
	return ask[Grant](ctx, c, "Confirm", request)
}

// Release undoes a grant, and frees its key. Repeating it changes nothing.
func (c *Client) Release(ctx context.Context, request *ReleaseRequest) (*ReleaseResponse, error) {
	return ask[ReleaseResponse](ctx, c, "Release", request)
}

// ListServers gives one page of a namespace's servers.
func (c *Client) ListServers(ctx context.Context, request *ListServersRequest) (*ListServersResponse, error) {
	return ask[ListServersResponse](ctx, c, "ListServers", request)
}

// GetCapacity counts servers by Fleet and state.
func (c *Client) GetCapacity(ctx context.Context, request *GetCapacityRequest) (*GetCapacityResponse, error) {
	return ask[GetCapacityResponse](ctx, c, "GetCapacity", request)
}

// CloseServers stops servers of one cluster from matching any selector. Their matches go on.
func (c *Client) CloseServers(ctx context.Context, request *CloseRequest) (*CloseResponse, error) {
	return ask[CloseResponse](ctx, c, "Close", request)
}

// DryRun tells what Allocate would do now, and changes nothing.
func (c *Client) DryRun(ctx context.Context, request Request, options ...Option) (*DryRunResponse, error) {
	own, headers, err := readCall(request, options)
	if err != nil {
		return nil, err
	}
	return ask[DryRunResponse](withHeaders(ctx, headers), c, "DryRun", own)
}
