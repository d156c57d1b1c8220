package usher

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

const (
	usherService   = "/usher.v1.Usher/"
	defaultTimeout = 30 * time.Second
	mostAttempts   = 5
	// Each call earns a part of a retry, so that an outage does not multiply the load.
	retryRatio   = 0.2
	retryReserve = 100
	mostRetries  = 2000
	connectPause = 50 * time.Millisecond
)

type retryBudget struct {
	mu   sync.Mutex
	left float64
}

func (b *retryBudget) change(by float64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.left+by < 0 {
		return false
	}
	b.left = min(b.left+by, mostRetries)
	return true
}

// An attempt's result. It failed if err is not nil.
type result struct {
	err     *Error
	wasSent bool
	headers metadata.MD
}

func first(headers metadata.MD, name string) string {
	if values := headers.Get(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c *Client) send(ctx context.Context, method string, request, reply any) result {
	var (
		headers, trailers metadata.MD
		pod               peer.Peer
	)
	err := c.conn.Invoke(ctx, method, request, reply, grpc.Header(&headers), grpc.Trailer(&trailers), grpc.Peer(&pod))
	if err == nil {
		return result{wasSent: true, headers: headers}
	}
	given, wasSent := status.Convert(err), pod.Addr != nil
	failure := &Error{Code: given.Code(), Message: given.Message(), status: given}
	switch failure.Code {
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.Internal, codes.Unknown:
		failure.OutcomeUnknown = wasSent && first(trailers, "usher-not-run") == "" && !failure.Is(ErrNoCapacity)
	}
	if ms, err := strconv.Atoi(first(trailers, "grpc-retry-pushback-ms")); err == nil {
		failure.RetryAfter = time.Duration(max(ms, 1)) * time.Millisecond
	}
	return result{err: failure, wasSent: wasSent}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, length time.Duration) bool {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

func backoffAfter(failures int, least, most time.Duration) time.Duration {
	longest := min(most, least<<min(failures, 16))
	return longest/2 + rand.N(longest/2)
}

// repeat makes attempts until one is answered, or another would not help. Waiting for a Pod costs no attempt.
func (c *Client) repeat(ctx context.Context, attempt func() result) result {
	c.retries.change(retryRatio)
	mayHaveRun := false
	for sent := 0; ; {
		latest := attempt()
		failure := latest.err
		if failure == nil {
			return latest
		}
		mayHaveRun = mayHaveRun || failure.OutcomeUnknown
		failure.OutcomeUnknown = mayHaveRun
		isTransient := failure.Code == codes.Unavailable || failure.Code == codes.Canceled
		mayGoOn := isTransient && failure.RetryAfter == 0 && !failure.Is(ErrNoCapacity) && !c.isClosing()
		if latest.wasSent {
			sent++
			mayGoOn = mayGoOn && sent < mostAttempts && c.retries.change(-1) && pause(ctx, backoffAfter(sent, connectPause, 2*time.Second))
		} else {
			mistake, isEverywhere := c.handshakes.mistake()
			if mistake != "" {
				failure.Message = mistake
			} else if strings.Contains(failure.Message, "SERVICE_UNKNOWN") {
				failure.Message = "the allocator there is not Usher: " + failure.Message
			}
			mayGoOn = mayGoOn && !isEverywhere && pause(ctx, connectPause)
		}
		if !mayGoOn {
			if ctx.Err() == context.Canceled {
				failure.Code, failure.status = codes.Canceled, nil
			}
			return latest
		}
	}
}

// bounded gives ctx a deadline if it has none, and lets Close end it. The call may ask to wait for as long as extra.
func (c *Client) bounded(ctx context.Context, extra time.Duration) (context.Context, context.CancelFunc) {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		deadline = time.Now().Add(defaultTimeout + extra)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	stop := context.AfterFunc(c.calls, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// ask makes one of the calls that can be repeated as they are.
func ask[Reply any](ctx context.Context, c *Client, name string, request any) (*Reply, error) {
	if !c.begin() {
		return nil, closed()
	}
	defer c.underWay.Done()
	ctx, cancel := c.bounded(ctx, 0)
	defer cancel()
	reply := new(Reply)
	if failure := c.repeat(ctx, func() result { return c.send(ctx, usherService+name, request, reply) }).err; failure != nil {
		return nil, failure
	}
	return reply, nil
}
