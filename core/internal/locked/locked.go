// Package locked lets goroutines share a writer of the application's.
package locked

import (
	"io"
	"sync"
)

type writer struct {
	mu *sync.Mutex
	w  io.Writer
}

// Writer returns a writer that holds mu while it writes to w. It is nil if w is.
func Writer(mu *sync.Mutex, w io.Writer) io.Writer {
	if w == nil {
		return nil
	}
	return writer{mu, w}
}

func (l writer) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(data)
}
