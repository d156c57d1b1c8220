// Does what test/clients/faults.test.js says with the Go client: one order for each line, and one answer.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"

	usher "example.com/usher/clients/go"
)

type order struct {
	ID                                           int
	Do, Address, Dir, Token, ServerName, Key, Of string
	DNS                                          string
	TimeoutMs, WaitMs, ConfirmWithinMs           time.Duration
}

var (
	client  *usher.Client
	matches sync.Map
)

func carryOut(o order) (answer map[string]any, err error) {
	ctx := context.Background()
	if o.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, o.TimeoutMs*time.Millisecond)
		defer cancel()
	}
	held, _ := matches.Load(o.Of)
	switch o.Do {
	case "dial":
		if o.DNS != "" {
			o.Address = "dns://" + o.DNS + "/" + o.Address
		}
		client, err = usher.Dial(o.Address, usher.Config{TLSDir: o.Dir, Plaintext: o.Dir == "", Token: o.Token, ServerName: o.ServerName})
	case "allocate":
		var options []usher.Option
		if o.Key != "" {
			options = append(options, usher.Key(o.Key))
		}
		if o.WaitMs > 0 {
			options = append(options, usher.Wait(o.WaitMs*time.Millisecond))
		}
		if o.ConfirmWithinMs > 0 {
			options = append(options, usher.ConfirmWithin(o.ConfirmWithinMs*time.Millisecond))
		}
		match, err := client.Allocate(ctx, usher.FromFleet("default", "demo"), options...)
		if err != nil {
			return nil, err
		}
		matches.Store(match.GameServerName, match)
		answer = map[string]any{"server": match.GameServerName, "isRepeat": match.IsRepeat}
	case "confirm":
		err = held.(*usher.Match).Confirm(ctx)
	case "release":
		var release *usher.ReleaseResponse
		release, err = held.(*usher.Match).Release(ctx)
		answer = map[string]any{"outcome": release.GetOutcome().String()}
	case "close":
		err = client.Close()
	}
	return answer, err
}

func main() {
	output := json.NewEncoder(os.Stdout)
	var writing sync.Mutex
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var o order
		if err := json.Unmarshal(lines.Bytes(), &o); err != nil {
			panic(err)
		}
		go func() {
			answer, err := carryOut(o)
			var failure *usher.Error
			if errors.As(err, &failure) {
				name := code.Code(failure.Code).String()
				if errors.Is(err, usher.ErrNoCapacity) {
					name = "NO_CAPACITY"
				}
				answer = map[string]any{"code": name, "message": failure.Message, "outcomeUnknown": failure.OutcomeUnknown, "retryAfterMs": failure.RetryAfter.Milliseconds()}
			} else if err != nil {
				answer = map[string]any{"message": err.Error()}
			}
			writing.Lock()
			defer writing.Unlock()
			if err := output.Encode([]any{o.ID, answer}); err != nil {
				panic(err)
			}
		}()
	}
}
