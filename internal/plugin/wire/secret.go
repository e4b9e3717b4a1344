package wire

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"runtime"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// OverTCP is whether go-plugin listens on a loopback port, which any local process can reach, and not in a private
	// folder. Each connection must then begin with a [Secret].
	OverTCP = runtime.GOOS == "windows"
	// SecretVariable gives a plugin its secret.
	SecretVariable = "_IREERUN_SECRET"
)

var errStranger = errors.New("the other side does not know the secret of this connection")

// Secret is what a host makes for one plugin process. The host opens a connection with the first half, and the plugin
// answers with the second. Nothing else is read or sent before that.
type Secret string

// NewSecret returns one whose halves have 128 random bits each.
func NewSecret() Secret { return Secret(rand.Text() + rand.Text()) }

// Credentials returns gRPC's for either side.
func (s Secret) Credentials() credentials.TransportCredentials {
	half := len(s) / 2
	return passwords{TransportCredentials: insecure.NewCredentials(), host: []byte(s[:half]), plugin: []byte(s[half:])}
}

type passwords struct {
	credentials.TransportCredentials
	host, plugin []byte
}

func (p passwords) Clone() credentials.TransportCredentials { return p }

func (p passwords) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := conn.Write(p.host); err != nil {
		return nil, nil, err
	}
	if err := expect(conn, p.plugin); err != nil {
		return nil, nil, err
	}
	return p.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

// ServerHandshake runs under gRPC's deadline for a new connection.
func (p passwords) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := expect(conn, p.host); err != nil {
		return nil, nil, err
	}
	if _, err := conn.Write(p.plugin); err != nil {
		return nil, nil, err
	}
	return p.TransportCredentials.ServerHandshake(conn)
}

// expect refuses everyone if there is no password.
func expect(conn net.Conn, password []byte) error {
	given := make([]byte, len(password))
	if _, err := io.ReadFull(conn, given); err != nil {
		return err
	}
	if len(password) == 0 || subtle.ConstantTimeCompare(given, password) != 1 {
		return errStranger
	}
	return nil
}
