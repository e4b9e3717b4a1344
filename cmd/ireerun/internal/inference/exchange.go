package inference

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/repository"
	"github.com/ireerun/ireerun/internal/clock"
)

// exchange is one request and its response, in either protocol. A gRPC stream has one for each of its messages.
type exchange struct {
	server  *Server
	w       http.ResponseWriter
	r       *http.Request
	control *http.ResponseController
	// ctx ends with the request's deadline, when its client leaves, or at the end of a drain.
	ctx     context.Context
	cancel  context.CancelFunc
	started time.Time
	lease   *budget.Lease
	// pipelined is set on a stream, whose client may have sent more without waiting for the answer.
	pipelined bool
	// admitted and served are set as an inference gets that far.
	admitted bool
	served   *repository.Served
}

// begin must be followed by end.
func (s *Server) begin(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{server: s, w: w, r: r, control: http.NewResponseController(w), started: clock.Now(), lease: s.budget.Lease()}
	limit := s.options.RequestTimeout
	x.ctx, x.cancel = context.WithTimeoutCause(r.Context(), limit, timeoutError{"the server's request_timeout", limit})
	return x
}

func (x *exchange) end() {
	x.cancel()
	x.lease.Close()
	if x.admitted {
		x.server.inFlight.Done()
	}
}

type timeoutError struct {
	whose string
	limit time.Duration
}

func (e timeoutError) Error() string { return fmt.Sprintf("%s of %v has passed", e.whose, e.limit) }

// shorten applies a client's own timeout, which counts from the request's arrival.
func (x *exchange) shorten(limit time.Duration) {
	if limit < x.server.options.RequestTimeout {
		cancelOuter := x.cancel
		ctx, cancel := context.WithTimeoutCause(x.ctx, limit-clock.Since(x.started), timeoutError{"the request's timeout", limit})
		x.ctx = ctx
		x.cancel = func() {
			cancel()
			cancelOuter()
		}
	}
}

// admit lets an inference in, so that a drain waits for it.
func (x *exchange) admit() error {
	err := x.server.token.check(x.r)
	if err == nil {
		err = x.server.admit()
	}
	x.admitted = err == nil
	return err
}

// submit queues an inference for a version of x.served. Unless it fails, the result must be waited for.
func (x *exchange) submit(version string, request *protocol.Request) (*model.Pending, error) {
	x.lease.Unreserve()
	if request.Timeout > 0 {
		x.shorten(request.Timeout)
	}
	client, _, _ := net.SplitHostPort(x.r.RemoteAddr)
	return x.served.Submit(x.ctx, version, model.Request{Request: request, Client: client, Lease: x.lease, Pipelined: x.pipelined})
}

// transport picks a protocol's tally.
type transport func(*outcome.Counters) *outcome.Tally

func viaHTTP(c *outcome.Counters) *outcome.Tally { return &c.HTTP }
func viaGRPC(c *outcome.Counters) *outcome.Tally { return &c.GRPC }

// record counts an inference.
func (x *exchange) record(via transport, err error) {
	result := outcome.Of(err)
	if x.served == nil {
		via(&x.server.unrouted)[result].Add(1)
	} else {
		via(&x.served.Outcomes)[result].Add(1)
		if err == nil {
			x.served.Latency.Observe(clock.Since(x.started).Seconds())
		}
	}
	if logger := x.server.options.Logger; err != nil && logger.IsDebug() {
		logger.Debug("a request failed", "client", x.r.RemoteAddr, "outcome", result, "error", err)
	}
}
