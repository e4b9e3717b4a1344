package inference

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"io"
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
	// discardTime is how long the rest of a refused request is read.
	discardTime = 2 * time.Second
)

// pacedBody is a request's body, whose deadline moves on with every stride.
type pacedBody struct {
	*exchange
	moved int
	// err keeps a deadline from being set after the end, when its passing would be taken for the client's leaving.
	err error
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
		_ = b.control.SetReadDeadline(time.Now().Add(b.server.options.ClientTimeout)) // The read reports a closed connection.
	}
	n, b.err = b.r.Body.Read(p)
	b.moved += n
	return n, b.err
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

// receive reads a message of the declared length, or of any if that is negative, and decompresses it.
func (x *exchange) receive(body io.Reader, length int64, encoding string) ([]byte, error) {
	limit := x.server.options.MaxRequestSize
	if length > limit {
		return nil, x.tooLarge("")
	}
	wire := &io.LimitedReader{R: body, N: limit + 1}
	source, err := x.decompress(wire, encoding)
	when := ""
	if source != io.Reader(wire) {
		length = -1
		when = " once decompressed"
	}
	var data []byte
	if length < 0 {
		length = limit
	}
	if err == nil {
		data, err = x.readUpTo(source, length+1)
	}
	switch {
	case wire.N == 0:
		return nil, x.tooLarge("")
	case int64(len(data)) > limit:
		return nil, x.tooLarge(when)
	case err != nil:
		return nil, x.explainRead(err)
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

// readUpTo charges memory as the bytes arrive, so that a client cannot hold more than a few times what it has sent.
func (x *exchange) readUpTo(source io.Reader, most int64) ([]byte, error) {
	var data []byte
	for int64(len(data)) < most {
		if len(data) == cap(data) {
			size := most
			for size > max(4*int64(len(data)), firstBuffer) {
				size = (size + 3) / 4 // Counting down makes the last step a whole one, which keeps the peak low.
			}
			if err := x.lease.Grow(size); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
			x.lease.Shrink(int64(len(data)))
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
