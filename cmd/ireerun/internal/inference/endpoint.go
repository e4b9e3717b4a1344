package inference

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/internal/status"
)

// Limits on what connections hold before any of it is charged to a request.
const (
	maxConnections = 4096
	maxStreams     = 128
	maxHeaderBytes = 16 << 10
	idleTimeout    = 2 * time.Minute
	// streamWindow is what a client may send on an HTTP/2 stream before that is read.
	streamWindow = 1 << 20
	// connectionWindow leaves room for other streams beside all that may wait for memory, unread.
	// The documentation of net/http allows less, but its code takes any size that HTTP/2 does.
	connectionWindow = (budget.MaxWaiters + 4) * streamWindow
)

// endpoint is a protocol's port. It is nil if the protocol is off.
type endpoint struct {
	listener net.Listener
	server   *http.Server
}

func (s *Server) listen(setting, address string, security *tls.Config, handler http.Handler) (*endpoint, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, status.Errorf(status.Unavailable, "%w; choose another address with --%s", explainListening(err), setting)
	}
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && s.token == nil {
		s.options.Logger.Warn("anyone who can reach this address can run the models; see --token_file", setting, bound.String())
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler:     countingWork(handler),
		ConnContext: withConnection,
		Protocols:   &protocols,
		TLSConfig:   security.Clone(),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: connectionWindow,
			WriteByteTimeout:              s.options.ClientTimeout,
		},
		// An inference extends these two for as long as its bytes keep moving.
		ReadTimeout:    s.options.ClientTimeout,
		WriteTimeout:   s.options.RequestTimeout + s.options.ClientTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       s.options.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Info}),
	}
	return &endpoint{listener: &limitedListener{Listener: listener, limit: maxConnections}, server: server}, nil
}

// HTTPAddress returns the address of the REST port, or "" if it is off.
func (s *Server) HTTPAddress() string { return s.rest.address() }

// GRPCAddress returns the address of the gRPC port, or "" if it is off.
func (s *Server) GRPCAddress() string { return s.grpc.address() }

func (e *endpoint) address() string {
	if e == nil {
		return ""
	}
	return e.listener.Addr().String()
}

func (e *endpoint) serve(requests context.Context) error {
	e.server.BaseContext = func(net.Listener) context.Context { return requests }
	if e.server.TLSConfig != nil {
		return e.server.ServeTLS(e.listener, "", "")
	}
	return e.server.Serve(e.listener)
}
