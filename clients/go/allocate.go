package usher

import (
	"context"
	"crypto/rand"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
)

const (
	allocateMethod = "/allocation.AllocationService/Allocate"
	// How many of its lost attempts a later one names.
	mostReplaced = 3
	// With ReplyWhenConfirmed, Usher tries this many servers, and each may lapse this late.
	serversAwaited = 3
	latestLapse    = 10 * time.Second
)

// Match is one grant: the server as the call left it, and what names the grant afterwards.
type Match struct {
	*AllocationResponse
	Namespace, Key string
	// Cluster is the one that the server is in.
	Cluster string
	// IsRepeat says that an earlier call with the same key made the grant.
	IsRepeat bool
	// IsUnrecorded says that something in the cluster removed Usher's record of the grant, so its key does not hold.
	IsUnrecorded bool

	client *Client
	route  *MultiClusterSetting
}

// HostPort is the server's address with its first port, or without a port if it has none.
func (m *Match) HostPort() string {
	if len(m.Ports) == 0 {
		return m.Address
	}
	return net.JoinHostPort(m.Address, strconv.Itoa(int(m.Ports[0].Port)))
}

// Confirm keeps the grant from lapsing. Call it before any player gets the address.
func (m *Match) Confirm(ctx context.Context) error {
	_, err := m.client.Confirm(ctx, &GrantRequest{Namespace: m.Namespace, IdempotencyKey: m.Key, GameServerName: m.GameServerName, MultiClusterSetting: m.route})
	return err
}

// Release undoes the grant. The server ends if that leaves it empty.
func (m *Match) Release(ctx context.Context) (*ReleaseResponse, error) {
	return m.client.Release(ctx, &ReleaseRequest{Namespace: m.Namespace, IdempotencyKey: m.Key, GameServerName: m.GameServerName, MultiClusterSetting: m.route})
}

// Allocate takes one server, or a seat on one, however many attempts that needs. Unless ctx has a deadline, it has 30 s
// on top of any wait.
func (c *Client) Allocate(ctx context.Context, request Request, options ...Option) (*Match, error) {
	own, headers, err := readCall(request, options)
	if err != nil {
		return nil, err
	}
	if !c.begin() {
		return nil, closed()
	}
	defer c.underWay.Done()
	if headers[keyHeader] == "" {
		headers[keyHeader], headers[firstHeader], headers["usher-near"] = rand.Text(), "true", "true"
	}
	match := &Match{AllocationResponse: &AllocationResponse{}, Namespace: own.Namespace, Key: headers[keyHeader], client: c}
	idHeader := "usher-call-id"
	if own.GetMultiClusterSetting().GetEnabled() {
		idHeader, match.route = "usher-origin-id", own.MultiClusterSetting
	}

	// An absent option gives 0.
	wait, _ := time.ParseDuration(headers[waitHeader])
	waitsUntil, extra := time.Now().Add(wait), wait
	if within, _ := time.ParseDuration(headers[confirmHeader]); headers[replyHeader] != "" {
		extra += serversAwaited * (within + latestLapse)
	}
	ctx, cancel := c.bounded(ctx, extra)
	defer cancel()

	// In a cluster set, each attempt may end in another cluster. So each has an id of its own to be withdrawn by.
	var lost []string
	answer := c.repeat(ctx, func() result {
		headers[idHeader] = rand.Text()
		if wait > 0 {
			headers[waitHeader] = duration(max(0, time.Until(waitsUntil)))
		}
		latest := c.send(withHeaders(ctx, headers), allocateMethod, own, match.AllocationResponse)
		if latest.wasSent {
			delete(headers, firstHeader)
		}
		if latest.err != nil && latest.err.OutcomeUnknown {
			lost = append(lost, headers[idHeader])
			headers[retryHeader], headers["x-usher-replaces"] = "true", strings.Join(lost[max(0, len(lost)-mostReplaced):], ",")
		}
		return latest
	})
	for _, id := range lost {
		c.withdraw(&GiveBackRequest{Namespace: own.Namespace, IdempotencyKey: match.Key, CallId: id, MultiClusterSetting: match.route})
	}

	if answer.err == nil && match.GameServerName == "" {
		// What a server sends when its status code for "no capacity" is set to 200.
		answer.err = &Error{Code: codes.ResourceExhausted, Message: ErrNoCapacity.Error(), OutcomeUnknown: len(lost) > 0}
	}
	if answer.err != nil {
		answer.err.Key = match.Key
		return nil, answer.err
	}
	if match.Cluster = first(answer.headers, "usher-source-cluster"); match.Cluster == "" {
		match.Cluster = first(answer.headers, "usher-cluster")
	}
	match.IsRepeat = first(answer.headers, "usher-repeat") == "true"
	match.IsUnrecorded = first(answer.headers, "usher-unrecorded") == "true"
	return match, nil
}
