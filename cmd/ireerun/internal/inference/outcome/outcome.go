// Package outcome names the ways in which a request can end, and gives each its HTTP status and gRPC code.
package outcome

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// Outcome is how a request ended.
type Outcome int

// The outcomes. docs/serving.md says what each means to a client.
const (
	OK Outcome = iota
	Invalid
	Unauthenticated
	NotFound
	Unsupported
	TooSlow
	StateLost
	TooLarge
	Failed
	Overloaded
	Cancelled
	Crashed
	DeviceLost
	Unavailable
	Deadline
	OutOfMemory
	// Count is the number of outcomes.
	Count
)

// Tally counts requests by how they ended.
type Tally [Count]atomic.Int64

// Counters has a tally for each protocol.
type Counters struct{ HTTP, GRPC Tally }

// statusClientLeft is what proxies log for a request whose client has gone.
const statusClientLeft = 499

var forms = [Count]struct {
	name string
	http int
	grpc codes.Code
	code status.Code
}{
	OK:              {"ok", http.StatusOK, codes.OK, status.OK},
	Invalid:         {"invalid", http.StatusBadRequest, codes.InvalidArgument, status.InvalidArgument},
	Unauthenticated: {"unauthenticated", http.StatusUnauthorized, codes.Unauthenticated, status.Unauthenticated},
	NotFound:        {"not_found", http.StatusNotFound, codes.NotFound, status.NotFound},
	Unsupported:     {"unsupported", http.StatusNotImplemented, codes.Unimplemented, status.Unimplemented},
	TooSlow:         {"too_slow", http.StatusRequestTimeout, codes.DeadlineExceeded, status.DeadlineExceeded},
	StateLost:       {"state_lost", http.StatusConflict, codes.FailedPrecondition, status.FailedPrecondition},
	TooLarge:        {"too_large", http.StatusRequestEntityTooLarge, codes.OutOfRange, status.OutOfRange},
	Failed:          {"failed", http.StatusUnprocessableEntity, codes.Unknown, status.Unknown},
	Overloaded:      {"overloaded", http.StatusTooManyRequests, codes.Unavailable, status.Unavailable},
	Cancelled:       {"cancelled", statusClientLeft, codes.Canceled, status.Cancelled},
	Crashed:         {"crashed", http.StatusInternalServerError, codes.Internal, status.DeviceLost},
	DeviceLost:      {"device_lost", http.StatusBadGateway, codes.Aborted, status.DeviceLost},
	Unavailable:     {"unavailable", http.StatusServiceUnavailable, codes.Unavailable, status.Unavailable},
	Deadline:        {"deadline", http.StatusGatewayTimeout, codes.DeadlineExceeded, status.DeadlineExceeded},
	OutOfMemory:     {"out_of_memory", http.StatusInsufficientStorage, codes.ResourceExhausted, status.ResourceExhausted},
}

// String returns the outcome's label in metrics.
func (o Outcome) String() string { return forms[o].name }

// HTTP returns the status of a REST response.
func (o Outcome) HTTP() int { return forms[o].http }

// GRPC returns the code of a gRPC response.
func (o Outcome) GRPC() codes.Code { return forms[o].grpc }

type failure struct {
	error
	outcome Outcome
}

func (f *failure) Unwrap() error { return f.error }

// Errorf formats an error that ends a request with o.
func (o Outcome) Errorf(format string, args ...any) error {
	return &failure{fmt.Errorf(format, args...), o}
}

// Of classifies an error of Errorf, of core or of a context.
func Of(err error) Outcome {
	if err == nil {
		return OK
	}
	if own, ok := errors.AsType[*failure](err); ok {
		return own.outcome
	}
	if crash, ok := errors.AsType[*core.CrashError](err); ok && crash.Culprit {
		return Crashed
	}
	code := status.Of(err)
	if public, ok := errors.AsType[*core.Error](err); ok {
		code = public.Code
	}
	if code == status.DataLoss {
		return Unavailable // The model's files have changed, which is no fault of the request.
	}
	for _, o := range [...]Outcome{Invalid, Cancelled, DeviceLost, Unavailable, Deadline, OutOfMemory} {
		if forms[o].code == code {
			return o
		}
	}
	return Failed
}

// Message returns what a client is told of err: the name of its code, and then its first cause.
func Message(err error) string {
	if public, ok := errors.AsType[*core.Error](err); ok && strings.HasPrefix(err.Error(), public.Code.Error()) {
		return err.Error()
	}
	return forms[Of(err)].code.Error() + ": " + err.Error()
}
