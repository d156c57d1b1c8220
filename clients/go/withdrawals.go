package usher

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
)

const (
	mostOwed    = 10_000
	mostSending = 16
	// Long enough for the caller's own retry to adopt the server, and for every replica to have seen the grant.
	retryGrace      = 2 * time.Second
	giveBackTimeout = 5 * time.Second
	abandonAfter    = 24 * time.Hour
	closingPause    = 250 * time.Millisecond
)

// The call itself may still be on its way, so an answer is not the end.
var repeatsAfter = []time.Duration{2 * time.Second, 30 * time.Second}

// withdraw has the server of a lost attempt given back. That changes nothing once another call was answered with it.
func (c *Client) withdraw(call *GiveBackRequest) {
	select {
	case c.owed <- struct{}{}:
	default:
		return
	}
	c.underWay.Add(1)
	go func() {
		defer c.underWay.Done()
		defer func() { <-c.owed }()
		ctx, cancel := context.WithTimeout(c.life, abandonAfter)
		defer cancel()
		since, delay, isHeard := time.Now(), retryGrace, false
		for answers, failures := 0, 0; c.awaitTurn(ctx, delay, isHeard); {
			wasLate := time.Since(since) >= retryGrace
			outcome, failure := c.giveBack(ctx, call)
			switch {
			case failure == nil && (outcome == GiveBackResponse_GIVEN_BACK || answers >= len(repeatsAfter) && wasLate):
				return
			case failure == nil:
				delay, isHeard = repeatsAfter[min(answers, len(repeatsAfter)-1)], isHeard || wasLate
				answers++
			case failure.Code == codes.InvalidArgument || failure.Code == codes.PermissionDenied:
				return
			default:
				delay = backoffAfter(failures, time.Second, 8*time.Second)
				failures++
			}
		}
		if !isHeard && c.isClosing() {
			c.abandoned.Add(1)
		}
	}()
}

// awaitTurn reports whether to send again. A client that is closing skips the delays, and the repeats that are only in case.
func (c *Client) awaitTurn(ctx context.Context, delay time.Duration, isHeard bool) bool {
	select {
	case <-time.After(delay):
		return true
	case <-c.closing:
		return !isHeard && pause(ctx, closingPause)
	case <-ctx.Done():
		return false
	}
}

func (c *Client) giveBack(ctx context.Context, call *GiveBackRequest) (GiveBackResponse_Outcome, *Error) {
	c.sending <- struct{}{}
	defer func() { <-c.sending }()
	ctx, cancel := context.WithTimeout(ctx, giveBackTimeout)
	defer cancel()
	reply := &GiveBackResponse{}
	failure := c.send(ctx, usherService+"GiveBack", call, reply).err
	return reply.Outcome, failure
}
