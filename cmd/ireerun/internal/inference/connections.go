package inference

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"
)

// graceTime is how long a connection must have been idle before it is closed for another. A new one needs that for its request.
const graceTime = 250 * time.Millisecond

// limitedListener bounds a port's connections. When all are taken, a new one displaces that which has been idle longest.
type limitedListener struct {
	net.Listener
	limit int

	// mu guards the fields below, and those of the connections.
	mu     sync.Mutex
	open   int
	closed bool
	// idle has the connections without work, in the order in which they became so.
	idle list.List
}

type connection struct {
	net.Conn
	listener *limitedListener

	// work counts the requests that are being served. A stream that waits for its next message is none.
	work      int
	idleSince time.Time
	// place is the connection's element of the idle list, or nil.
	place  *list.Element
	closed bool
}

func (l *limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, listener: l}
	for {
		admitted, displaced, err := l.admit(c)
		switch {
		case err != nil:
			conn.Close()
			return nil, err
		case admitted:
			return c, nil
		case displaced != nil:
			displaced.Close()
		default:
			time.Sleep(graceTime / 10)
		}
	}
}

// admit counts a new connection if there is room. Otherwise it returns one that may be closed to make room, if any may.
func (l *limitedListener) admit(c *connection) (admitted bool, displaced *connection, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false, nil, net.ErrClosed
	}
	if l.open < l.limit {
		l.open++
		c.fileLocked()
		return true, nil, nil
	}
	if oldest := l.idle.Front(); oldest != nil && time.Since(oldest.Value.(*connection).idleSince) >= graceTime {
		return false, oldest.Value.(*connection), nil
	}
	return false, nil, nil
}

func (l *limitedListener) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.Listener.Close()
}

// fileLocked puts a connection at the end of the idle list, or takes it off.
func (c *connection) fileLocked() {
	if c.place != nil {
		c.listener.idle.Remove(c.place)
		c.place = nil
	}
	if c.work == 0 && !c.closed {
		c.idleSince = time.Now()
		c.place = c.listener.idle.PushBack(c)
	}
}

// addWork takes 1 when some work begins, and -1 when it ends.
func (c *connection) addWork(change int) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.work += change
	c.fileLocked()
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	if !c.closed {
		c.closed = true
		c.listener.open--
		c.fileLocked()
	}
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

type connectionKey struct{}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connectionKey{}, conn)
}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}

// countingWork keeps a connection from being displaced while a handler serves it.
func countingWork(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := connectionOf(r)
		c.addWork(1)
		defer c.addWork(-1)
		handler.ServeHTTP(w, r)
	})
}
