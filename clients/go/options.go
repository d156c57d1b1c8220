package usher

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

const (
	keyHeader     = "idempotency-key"
	waitHeader    = "usher-wait"
	firstHeader   = "usher-first"
	retryHeader   = "usher-retry"
	confirmHeader = "usher-confirm-within"
	replyHeader   = "usher-reply-when"
)

// Request is an *AllocationRequest of this package, or of Agones' own.
type Request interface {
	proto.Message
	GetNamespace() string
}

// FromFleet asks for any Ready server of one Fleet.
func FromFleet(namespace, fleet string) *AllocationRequest {
	selector := &GameServerSelector{MatchLabels: map[string]string{"agones.dev/fleet": fleet}}
	return &AllocationRequest{Namespace: namespace, GameServerSelectors: []*GameServerSelector{selector}}
}

// Option is one header of a call. docs/api.md has their rules.
type Option struct{ header, value string }

func duration(length time.Duration) string { return fmt.Sprintf("%dms", length.Milliseconds()) }

// Key names the grant, in place of a random key. Pass the match's id to make your own retries safe too.
func Key(key string) Option { return Option{keyHeader, key} }

// First says that nobody has sent this Key before. The reply comes sooner, but if it is untrue, the key may get a second server.
func First() Option { return Option{firstHeader, "true"} }

// Retry says that an earlier call with this Key may have been granted. Usher then looks harder for that grant.
func Retry() Option { return Option{retryHeader, "true"} }

// Wait is how long to wait for a matching server before ErrNoCapacity.
func Wait(length time.Duration) Option { return Option{waitHeader, duration(length)} }

// Strict skips servers on which an action would be clipped or skipped.
func Strict() Option { return Option{"usher-strict", "true"} }

// NodeSelector is a label selector on the server's Node.
func NodeSelector(selector string) Option { return Option{"usher-node-selector", selector} }

// PreferNewest first takes servers of the build that their Fleet is rolling to.
func PreferNewest() Option { return Option{"usher-prefer-newest", "true"} }

// ConfirmWithin has the grant released unless something confirms it in this time.
func ConfirmWithin(length time.Duration) Option { return Option{confirmHeader, duration(length)} }

// ConfirmLabels lets the game confirm, by making its labels match this selector.
func ConfirmLabels(selector string) Option { return Option{"usher-confirm-labels", selector} }

// ConfirmList lets the game confirm each player, by deleting their value from this list.
func ConfirmList(list string) Option { return Option{"usher-confirm-list", list} }

// ReplyWhenConfirmed delays the reply until the game has confirmed by labels, and else tries another server.
func ReplyWhenConfirmed() Option { return Option{replyHeader, "confirmed"} }

// Clusters tries only these clusters, in this order.
func Clusters(names ...string) Option { return Option{"usher-clusters", strings.Join(names, ",")} }

// Pings ranks clusters by each player's round trips, by region.
func Pings(players ...map[string]time.Duration) Option {
	groups := make([]string, len(players))
	for at, player := range players {
		var pings []string
		for region, ping := range player {
			if ping >= 0 && !strings.ContainsAny(region, ",;=") {
				pings = append(pings, fmt.Sprintf("%s=%d", region, ping.Milliseconds()))
			}
		}
		groups[at] = strings.Join(pings, ",")
	}
	return Option{"usher-pings", strings.Join(groups, ";")}
}

// MaxPing uses no region with a worse ping than this.
func MaxPing(ping time.Duration) Option {
	return Option{"usher-max-ping", fmt.Sprint(ping.Milliseconds())}
}

// HTTP/2 drops a header with a space at either end, and the call would then run without it.
func isHeaderText(text string) bool {
	return text != "" && text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(char rune) bool { return char < ' ' || char > '~' })
}

// readCall copies the request, so that its caller may change it afterwards.
func readCall(request Request, options []Option) (*AllocationRequest, map[string]string, error) {
	headers, own := map[string]string{}, &AllocationRequest{}
	if request == nil || request.ProtoReflect().Descriptor().Name() != "AllocationRequest" {
		return nil, nil, invalid("the request must be an AllocationRequest")
	}
	bytes, err := proto.Marshal(request)
	if err == nil {
		err = proto.Unmarshal(bytes, own)
	}
	if err != nil {
		return nil, nil, invalid(err.Error())
	}
	for _, option := range options {
		if !isHeaderText(option.value) {
			return nil, nil, invalid(option.header + ": must be printable ASCII, not empty, with no space at either end")
		}
		headers[option.header] = option.value
	}
	return own, headers, nil
}

// withHeaders keeps the caller's own metadata, such as a traceparent.
func withHeaders(ctx context.Context, headers map[string]string) context.Context {
	all, _ := metadata.FromOutgoingContext(ctx)
	all = all.Copy()
	for name, value := range headers {
		all.Set(name, value)
	}
	return metadata.NewOutgoingContext(ctx, all)
}
