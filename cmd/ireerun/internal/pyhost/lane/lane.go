package lane

import (
	"context"
	"io"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

// Lane is the host's end of a lane. Its user calls Receive, then perhaps Values or LentValues, then Reply or Fail, over and over.
type Lane struct {
	bell   io.ReadWriteCloser
	window []byte
	rung   [1]byte
	in     decoder
}

// mostCopied bounds what a request's arrays take of Go's heap, since the host dies if that cannot grow.
const mostCopied = 64 << 20

var errDropped = status.Errorf(status.Cancelled, "Python has given up the request")

// Close hangs up. No array of LentValues may be in use.
func (l *Lane) Close() {
	l.bell.Close()
	platform.Unmap(l.window)
}

// Receive waits for a request.
func (l *Lane) Receive() (Head, error) {
	if err := l.listen(); err != nil {
		return Head{}, err
	}
	l.in = decoder{words: l.window[requestStart:replyStart], data: l.window[dataStart:pieceStart]}
	head := l.in.head()
	return head, l.in.err
}

// Values returns the request's values, in the forms that a function takes, or as an [ID]. Arrays beyond the first mostCopied
// bytes become tensors on device, where they count against its limit. The caller closes those.
func (l *Lane) Values(ctx context.Context, device *core.Device) ([]any, error) {
	l.in.copies = true
	room := mostCopied
	return l.values(func(large largeValue) error {
		if large.size > room {
			return large.upload(ctx, device, l.pull)
		}
		room -= large.size
		return large.copyIn(l.pull)
	})
}

// LentValues is Values with one copy less. Small arrays lie in the window, and last until the reply. All others become tensors.
func (l *Lane) LentValues(ctx context.Context, device *core.Device) ([]any, error) {
	return l.values(func(large largeValue) error { return large.upload(ctx, device, l.pull) })
}

func (l *Lane) values(fetch func(largeValue) error) ([]any, error) {
	values := l.in.list(l.in.word(), 0)
	if l.in.err != nil {
		return nil, l.in.err
	}
	pending := l.in.large
	l.in.large = nil // An idle lane must not keep them alive.
	for _, large := range pending {
		if err := fetch(large); err != nil {
			core.Results(values).Close()
			return nil, err
		}
	}
	return values, nil
}

// Reply sends values in the forms that a function returns. If it fails, call Fail.
func (l *Lane) Reply(ctx context.Context, values []any) error {
	out := l.newEncoder()
	if err := out.message(ctx, values); err != nil {
		return err
	}
	if len(out.large) > 0 {
		if err := l.ask(bellLongMessage); err != nil {
			return err
		}
	}
	for _, lend := range out.large {
		var pushErr error
		if err := lend(func(data []byte) { pushErr = l.push(data) }); err != nil {
			return err
		}
		if pushErr != nil {
			return pushErr
		}
	}
	return l.ring(bellMessage)
}

// Fail ends the request with an error.
func (l *Lane) Fail(ctx context.Context, cause error) error {
	out := l.newEncoder()
	if err := out.message(ctx, []any{core.Bytes(describeError(cause))}); err != nil {
		return err
	}
	return l.ring(bellError)
}

func (l *Lane) newEncoder() encoder {
	return encoder{words: l.window[replyStart:replyStart:dataStart], data: l.window[dataStart:pieceStart]}
}

// pull fills data with the next pieces of the request.
func (l *Lane) pull(data []byte) error {
	for len(data) > 0 {
		if err := l.ask(bellPiece); err != nil {
			return err
		}
		data = data[copy(data, l.window[pieceStart:]):]
	}
	return nil
}

// push sends data as the next pieces of the reply.
func (l *Lane) push(data []byte) error {
	for len(data) > 0 {
		data = data[copy(l.window[pieceStart:], data):]
		if err := l.ask(bellPiece); err != nil {
			return err
		}
	}
	return nil
}

// ask gives Python its turn, and waits for the end of that.
func (l *Lane) ask(bell byte) error {
	if err := l.ring(bell); err != nil {
		return err
	}
	return l.listen()
}

func (l *Lane) ring(bell byte) error {
	l.rung[0] = bell
	if _, err := l.bell.Write(l.rung[:]); err != nil {
		return errDropped
	}
	return nil
}

func (l *Lane) listen() error {
	if _, err := io.ReadFull(l.bell, l.rung[:]); err != nil {
		return errDropped
	}
	return nil
}
