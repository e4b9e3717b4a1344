// Package inference answers the Open Inference Protocol over REST and gRPC. docs/serving.md describes it to its users.
package inference

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/net/netutil"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/status"
)

// Limits on what connections hold before any of it is charged to a request.
const (
	maxConnections = 4096
	maxStreams     = 128
	maxHeaderBytes = 16 << 10
	idleTimeout    = 2 * time.Minute
	// finalAnswerTime is how long a shutdown waits for the answers to the requests that it ended to be sent.
	finalAnswerTime = time.Second
)

// Options set up a [Server].
type Options struct {
	config.Serve
	Models []model.Config
	// Version is reported in the server's metadata.
	Version string
	Logger  hclog.Logger
}

// Server serves a fixed set of models.
type Server struct {
	options Options
	token   *token
	budget  *budget.Budget
	models  []*served
	// unrouted counts the requests that name no model of this server, or are refused before they do.
	unrouted   counters
	rest, grpc *endpoint

	// abort ends every request.
	abort context.CancelCauseFunc

	// mu guards draining, and keeps inFlight from growing once that is set.
	mu       sync.Mutex
	draining bool
	inFlight sync.WaitGroup
}

// served is a model with its metrics.
type served struct {
	*model.Model
	counters
	latency histogram
	// optional is as in [model.Config]. Such a model is hidden until it has loaded.
	optional bool
}

// endpoint is a protocol's port. It is nil if the protocol is off.
type endpoint struct {
	listener net.Listener
	server   *http.Server
}

// Listen checks the options and opens the ports. [Server.Run] must follow.
func Listen(options Options) (*Server, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	s := &Server{options: options, budget: budget.New(options.MaxRequestMemory)}
	security, err := loadTLS(options.TLSCert, options.TLSKey)
	if err != nil {
		return nil, err
	}
	s.token, err = loadToken(options.TokenFile)
	if err != nil {
		return nil, err
	}
	s.rest, err = s.listen("http", options.HTTP, security, s.restHandler())
	if err != nil {
		return nil, err
	}
	s.grpc, err = s.listen("grpc", options.GRPC, security, http.HandlerFunc(s.serveGRPC))
	if err != nil {
		if s.rest != nil {
			s.rest.listener.Close()
		}
		return nil, err
	}
	limits := model.Limits{QueueDepth: options.QueueDepth, Timeout: options.RequestTimeout}
	for _, c := range options.Models {
		s.models = append(s.models, &served{Model: model.New(c, limits, options.Logger), optional: c.Optional})
	}
	return s, nil
}

func (o *Options) check() error {
	switch {
	case len(o.Models) == 0:
		return invalidSetting("there is no model to serve; give --model=NAME=FILE, --model_dir=FOLDER, or a [models.NAME] table")
	case o.HTTP == "" && o.GRPC == "":
		return invalidSetting("both http and grpc are off; give an address for one")
	case o.QueueDepth <= 0 || o.MaxRequestSize <= 0 || o.RequestTimeout <= 0 || o.ClientTimeout <= 0:
		return invalidSetting("queue_depth, max_request_size, request_timeout and client_timeout must be above zero")
	case o.MaxRequestMemory/3 < o.MaxRequestSize:
		return invalidSetting("max_request_memory (%s) must be at least three times max_request_size (%s), "+
			"since a request is held both as sent and as decoded",
			budget.Size(o.MaxRequestMemory), budget.Size(o.MaxRequestSize))
	}
	return nil
}

func invalidSetting(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, format, args...)
}

func (s *Server) listen(setting, address string, security *tls.Config, handler http.Handler) (*endpoint, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, status.Errorf(status.Unavailable, "%w; choose another address with --%s", err, setting)
	}
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() && s.token == nil {
		s.options.Logger.Warn("anyone who can reach this address can run the models; see --token_file", setting, bound.String())
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler:   handler,
		Protocols: &protocols,
		TLSConfig: security.Clone(),
		HTTP2:     &http.HTTP2Config{MaxConcurrentStreams: maxStreams, WriteByteTimeout: s.options.ClientTimeout},
		// An inference extends these two for as long as its bytes keep moving.
		ReadTimeout:    s.options.ClientTimeout,
		WriteTimeout:   s.options.RequestTimeout + s.options.ClientTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       s.options.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Info}),
	}
	return &endpoint{listener: netutil.LimitListener(listener, maxConnections), server: server}, nil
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

// Run answers requests while it loads the models, and calls loaded when all are. When the context ends it drains, ends
// the models' processes and returns nil. It fails if a model does not load.
func (s *Server) Run(ctx context.Context, loaded func()) error {
	requests, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	s.abort = abort
	endpoints := slices.DeleteFunc([]*endpoint{s.rest, s.grpc}, func(e *endpoint) bool { return e == nil })
	stopped := make(chan error, len(endpoints))
	for _, e := range endpoints {
		go func() { stopped <- e.serve(requests) }()
	}
	err := s.load(ctx)
	if ctx.Err() != nil {
		err = nil
	} else if err == nil {
		loaded()
		select {
		case <-ctx.Done():
		case err = <-stopped:
		}
	}
	s.shutDown(endpoints)
	return err
}

// load takes the models in turn, so that the peak of memory and the first error do not depend on timing.
// Optional ones come last, so the server is ready without them.
func (s *Server) load(ctx context.Context) error {
	for _, m := range s.models {
		if m.optional {
			continue
		}
		if err := m.Load(ctx); err != nil {
			return err
		}
	}
	for _, m := range s.models {
		if !m.optional {
			continue
		}
		if err := m.Load(ctx); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("a model file in the model_dir is not served", "model", m.Name(), "error", err)
			m.Close()
		}
	}
	return nil
}

// visible returns the models, apart from optional ones that have not loaded.
func (s *Server) visible() []*served {
	isHidden := func(m *served) bool { return m.optional && !m.Loaded() }
	if !slices.ContainsFunc(s.models, isHidden) {
		return s.models
	}
	return slices.DeleteFunc(slices.Clone(s.models), isHidden)
}

// Names returns those of the models that are served.
func (s *Server) Names() []string {
	var names []string
	for _, m := range s.visible() {
		names = append(names, m.Name())
	}
	return names
}

// shutDown keeps the ports open until the requests under way have ended, so that probes and latecomers get an answer.
func (s *Server) shutDown(endpoints []*endpoint) {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	closePorts := sync.OnceFunc(func() {
		s.abort(outcome.Unavailable.Errorf("the server is shutting down, and its drain_timeout of %v has passed",
			s.options.DrainTimeout))
		ctx, cancel := context.WithTimeout(context.Background(), finalAnswerTime)
		defer cancel()
		var closing sync.WaitGroup
		for _, e := range endpoints {
			closing.Go(func() {
				if errors.Is(e.server.Shutdown(ctx), context.DeadlineExceeded) {
					e.server.Close()
				}
			})
		}
		closing.Wait()
	})
	defer time.AfterFunc(s.options.DrainTimeout, closePorts).Stop()
	s.inFlight.Wait()
	closePorts()
	for _, m := range s.models {
		m.Close()
	}
}

// admit counts an inference as under way, until s.inFlight.Done.
func (s *Server) admit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return outcome.Unavailable.Errorf("the server is shutting down")
	}
	s.inFlight.Add(1)
	return nil
}

func (s *Server) isDraining() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draining
}
