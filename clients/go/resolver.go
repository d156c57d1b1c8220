package usher

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc/resolver"
)

const (
	resolveEvery   = 3 * time.Second
	resolveAtMost  = 500 * time.Millisecond
	resolveTimeout = 5 * time.Second
)

// pollingDNS stands in for gRPC's resolver. That one asks only when a connection ends, and at most every 30 s, so it
// misses added Pods, and can be left with none after a rollout.
type pollingDNS struct{}

func (pollingDNS) Scheme() string { return "dns" }

func (pollingDNS) Build(target resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	dns := net.DefaultResolver
	if server := target.URL.Host; server != "" {
		dns = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(hostAndPort(server, "53")))
		}}
	}
	host, port := hostAndPort(target.Endpoint(), "443")
	ctx, stop := context.WithCancel(context.Background())
	p := &poller{stop: stop, asked: make(chan struct{}, 1)}
	go func() {
		for {
			// gRPC keeps the last addresses after an error.
			if addresses, err := lookUp(ctx, dns, host, port); err != nil {
				conn.ReportError(err)
			} else {
				_ = conn.UpdateState(resolver.State{Addresses: addresses})
			}
			if !p.awaitTurn(ctx) {
				return
			}
		}
	}()
	return p, nil
}

func hostAndPort(address, defaultPort string) (host, port string) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, port
	}
	return address, defaultPort
}

func lookUp(ctx context.Context, dns *net.Resolver, host, port string) ([]resolver.Address, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	ips, err := dns.LookupHost(ctx, host)
	addresses := make([]resolver.Address, len(ips))
	for index, ip := range ips {
		addresses[index].Addr = net.JoinHostPort(ip, port)
	}
	return addresses, err
}

type poller struct {
	stop  context.CancelFunc
	asked chan struct{}
}

func (p *poller) awaitTurn(ctx context.Context) bool {
	if pause(ctx, resolveAtMost) {
		select {
		case <-p.asked:
		case <-time.After(resolveEvery - resolveAtMost):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (p *poller) ResolveNow(resolver.ResolveNowOptions) {
	select {
	case p.asked <- struct{}{}:
	default:
	}
}

func (p *poller) Close() { p.stop() }
