package inference

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

const (
	// stride is how many bytes a client must move within each client_timeout.
	stride = 256 << 10
	// firstBuffer is the most that is allocated for a request before any of its bytes have arrived.
	firstBuffer = 16 << 10
	// inflaterSize is an upper bound on a decompressor's own memory.
	inflaterSize = 64 << 10
	// reserveTime is how long a client may take over a stride and still keep memory reserved for the rest of its request.
	reserveTime = 500 * time.Millisecond
	// discardTime is how long the rest of a refused request is read.
	discardTime = 2 * time.Second
)

// pacedBody is a request's body, whose deadline moves on with every stride.
type pacedBody struct {
	*exchange
	moved int
	// err keeps a deadline from being set after the end, when its passing would be taken for the client's leaving.
	err error
	// lapse gives back the reserved memory. It is nil if there is none.
	lapse *time.Timer
}

func (b *pacedBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	if b.moved >= stride {
		if b.ctx.Err() != nil {
			return 0, context.Cause(b.ctx)
		}
		b.moved = 0
		b.renewReadDeadline()
		if b.lapse != nil {
			b.lapse.Reset(reserveTime)
		}
	}
	n, b.err = b.r.Body.Read(p)
	b.moved += n
	return n, b.err
}

func (x *exchange) renewReadDeadline() {
	_ = x.control.SetReadDeadline(time.Now().Add(x.server.options.ClientTimeout)) // The read reports a closed connection.
}

func (x *exchange) liftReadDeadline() {
	_ = x.control.SetReadDeadline(time.Time{}) // The next read reports a closed connection.
}

// liftDeadlines is for a call that may rightly last long. Later reads and writes report a closed connection.
func liftDeadlines(control *http.ResponseController) {
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Time{})
}

// pacedResponse is the same for a response.
type pacedResponse struct {
	*exchange
	left int
}

func (r *pacedResponse) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if r.left == 0 {
			r.left = stride
			_ = r.control.SetWriteDeadline(time.Now().Add(r.server.options.ClientTimeout)) // The write reports a closed connection.
		}
		var n int
		n, err = r.w.Write(p[written:min(len(p), written+r.left)])
		written += n
		r.left -= n
	}
	return written, err
}

// incoming describes a message that is to be read.
type incoming struct {
	// length is negative if it is not declared. limit bounds it, both as sent and once decompressed.
	length, limit int64
	encoding      string
	// needs is the memory that the message is expected to take, as sent and as decoded.
	needs int64
}

// receive reads a message from a part of the body, and decompresses it.
func (b *pacedBody) receive(part io.Reader, in incoming) ([]byte, error) {
	if in.length > in.limit {
		return nil, b.tooLarge("")
	}
	wire := &io.LimitedReader{R: part, N: in.limit + 1}
	source, err := b.decompress(wire, in.encoding)
	when := ""
	if source != io.Reader(wire) {
		in.length = -1
		when = " once decompressed"
	}
	if in.length < 0 {
		in.length = in.limit
	}
	var data []byte
	if err == nil {
		data, err = b.readUpTo(source, in.length+1, in.needs)
	}
	switch {
	case wire.N == 0:
		return nil, b.tooLarge("")
	case int64(len(data)) > in.limit:
		return nil, b.tooLarge(when)
	case err != nil:
		return nil, b.explainRead(err)
	}
	return data, nil
}

func (x *exchange) tooLarge(when string) error {
	return outcome.TooLarge.Errorf("the request is larger than the server's max_request_size of %s%s",
		budget.Size(x.server.options.MaxRequestSize), when)
}

func (x *exchange) decompress(source io.Reader, encoding string) (io.Reader, error) {
	encoding = strings.ToLower(encoding)
	if encoding == "" || encoding == "identity" {
		return source, nil
	}
	if err := x.lease.Grow(inflaterSize); err != nil {
		return nil, err
	}
	switch encoding {
	case "gzip":
		return gzip.NewReader(source)
	case "deflate":
		return zlib.NewReader(source)
	}
	return nil, outcome.Unsupported.Errorf("the encoding %.40q is not gzip or deflate", encoding)
}

// reserve sets aside the memory for a whole message, so that it is refused now or not at all.
// A client that falls behind loses that, and then holds only what readUpTo has taken.
func (b *pacedBody) reserve(size int64) error {
	if b.err != nil {
		return nil // All has arrived.
	}
	b.liftReadDeadline() // The wait is not the client's doing.
	err := b.lease.Reserve(b.ctx, size)
	b.renewReadDeadline()
	b.lapse = time.AfterFunc(reserveTime, b.lease.Unreserve)
	return err
}

// readUpTo allocates as the bytes arrive, so that a slow client cannot hold more than a few times what it has sent.
// It reserves what the message needs once the first buffer is full.
func (b *pacedBody) readUpTo(source io.Reader, most, needs int64) ([]byte, error) {
	defer func() {
		if b.lapse != nil {
			b.lapse.Stop()
		}
	}()
	var data []byte
	for int64(len(data)) < most {
		if len(data) == cap(data) {
			if len(data) > 0 && b.lapse == nil && needs > stride {
				if err := b.reserve(needs + 1 - int64(len(data))); err != nil {
					return nil, err
				}
			}
			var err error
			data, err = b.enlarge(data, most)
			if err != nil {
				return nil, err
			}
		}
		n, err := source.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// enlarge returns a full buffer's bytes in one that is about four times as large, and at most most.
func (x *exchange) enlarge(data []byte, most int64) ([]byte, error) {
	held := int64(len(data))
	size := most
	for size > max(4*held, firstBuffer) {
		size = (size + 3) / 4 // Counting down makes the last step a whole one, which keeps the peak low.
	}
	if err := x.lease.Grow(size - held); err != nil {
		return nil, err
	}
	defer x.lease.Discard(held)
	return append(make([]byte, 0, size), data...), nil
}

func (x *exchange) explainRead(err error) error {
	_, timedOut := errors.AsType[timeoutError](err)
	switch {
	case timedOut:
		return outcome.TooSlow.Errorf("%w while the request was still arriving", err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return outcome.TooSlow.Errorf("the request is arriving too slowly: "+
			"each %s of it must come within the server's client_timeout of %v",
			budget.Size(stride), x.server.options.ClientTimeout)
	case outcome.Of(err) != outcome.Failed:
		return err
	}
	return outcome.Invalid.Errorf("the request's body is cut short or damaged: %w", err)
}

// discard reads on after a refusal has been sent. Many clients look for an answer only once they have sent everything,
// and would otherwise see nothing but a broken connection.
func (x *exchange) discard() {
	x.lease.Close()
	if x.control.Flush() == nil && x.control.SetReadDeadline(time.Now().Add(discardTime)) == nil {
		_, _ = io.Copy(io.Discard, x.r.Body) // However that ends, the client has its answer.
	}
}
