package inference

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestANewConnectionDisplacesOnlyTheOneThatIsIdleLongest(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	listener := &limitedListener{Listener: inner, limit: 3}
	defer listener.Close()
	var clients []net.Conn
	connect := func() *connection {
		client, err := net.Dial("tcp", inner.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
		_ = client.SetDeadline(time.Now().Add(20 * time.Second))
		clients = append(clients, client)
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn.(*connection)
	}
	busy, usedAgain, idle := connect(), connect(), connect()
	busy.addWork(1)
	usedAgain.addWork(1)
	usedAgain.addWork(-1)
	connect()
	if _, err := clients[2].Read(make([]byte, 1)); err != io.EOF || !idle.closed || busy.closed || usedAgain.closed { //nolint:errorlint // Read gives it bare.
		t.Error(err, idle.closed, busy.closed, usedAgain.closed)
	}
}
