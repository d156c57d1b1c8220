package usher

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrNoCapacity is for errors.Is: no server matched. Its gRPC code is a setting of the server.
var ErrNoCapacity = errors.New("there is no available GameServer to allocate")

// Error is what every call fails with. status.Code reads its gRPC code.
type Error struct {
	Code    codes.Code
	Message string
	// Key is that of an Allocate call.
	Key string
	// OutcomeUnknown says that the call may have run. An Allocate call is then withdrawn, unless it is repeated with its key.
	OutcomeUnknown bool
	// RetryAfter is above 0 if the cluster is overloaded. A repeat before then only adds to that.
	RetryAfter time.Duration
	// With the server's details.
	status *status.Status
}

func (e *Error) Error() string { return "usher: " + e.Code.String() + ": " + e.Message }

// GRPCStatus has the server's details, such as why each selector had no match.
func (e *Error) GRPCStatus() *status.Status {
	if e.status != nil && e.status.Message() == e.Message {
		return e.status
	}
	return status.New(e.Code, e.Message)
}

// Is matches ErrNoCapacity, context.DeadlineExceeded and context.Canceled.
func (e *Error) Is(target error) bool {
	switch target {
	case ErrNoCapacity:
		return strings.HasPrefix(e.Message, ErrNoCapacity.Error())
	case context.DeadlineExceeded:
		return e.Code == codes.DeadlineExceeded
	case context.Canceled:
		return e.Code == codes.Canceled
	}
	return false
}

func invalid(message string) *Error { return &Error{Code: codes.InvalidArgument, Message: message} }

func closed() *Error { return &Error{Code: codes.Canceled, Message: "the client is closed"} }
