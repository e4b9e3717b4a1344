// Package inference answers the Open Inference Protocol over REST and gRPC. docs/serving.md describes it to its users.
package inference

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/budget"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/repository"
	"github.com/ireerun/ireerun/config"
	"github.com/ireerun/ireerun/internal/status"
)

// finalAnswerTime is how long a shutdown waits for the answers to the requests that it ended to be sent.
const finalAnswerTime = time.Second

// Options set up a [Server].
type Options struct {
	config.Serve
	Source repository.Source
	// Rescans has a signal for each time that the models are to be looked at again. It may be nil.
	Rescans <-chan os.Signal
	// Version is reported in the server's metadata.
	Version string
	Logger  hclog.Logger
}

// Server serves the models of a repository.
type Server struct {
	options Options
	token   *token
	budget  *budget.Budget
	models  *repository.Repository
	// unrouted counts the requests that name no model of this server, or are refused before they do.
	unrouted   outcome.Counters
	rest, grpc *endpoint

	// loading ends when the server is asked to stop, and with it any load that is under way.
	loading context.Context
	// abort ends every request.
	abort context.CancelCauseFunc

	// mu guards draining, and keeps inFlight from growing once that is set.
	mu       sync.Mutex
	draining bool
	inFlight sync.WaitGroup
}

// Listen checks the options and opens the ports. [Server.Run] must follow.
func Listen(options Options) (*Server, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	s := &Server{options: options, budget: budget.New(options.MaxRequestMemory)}
	var err error
	s.models, err = repository.New(repository.Options{
		Source: options.Source,
		Shared: model.Shared{
			QueueDepth: options.QueueDepth,
			Timeout:    options.RequestTimeout,
			Budget:     s.budget,
			Memory:     new(model.Memory),
		},
		Logger:       options.Logger,
		PollInterval: options.PollInterval,
		MayGrow:      options.ModelDir != "" && (options.ModelControl || options.PollInterval > 0),
	})
	if err != nil {
		return nil, err
	}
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
	s.grpc, err = s.listen("grpc", options.GRPC, security, s.grpcHandler())
	if err != nil {
		if s.rest != nil {
			s.rest.listener.Close()
		}
		return nil, err
	}
	return s, nil
}

func (o *Options) check() error {
	switch {
	case o.ModelControl && o.ModelDir == "":
		return invalidSetting("model_control loads and unloads the models of the model_dir, but there is none; give --model_dir=FOLDER")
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

// Run answers requests while it loads the models, and calls loaded when all are. When the context ends it drains, ends
// the models' processes and returns nil. It fails if a model of the start does not load.
func (s *Server) Run(ctx context.Context, loaded func()) error {
	requests, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	s.abort = abort
	loading, stopLoading := context.WithCancel(ctx)
	s.loading = loading
	endpoints := slices.DeleteFunc([]*endpoint{s.rest, s.grpc}, func(e *endpoint) bool { return e == nil })
	stopped := make(chan error, len(endpoints))
	for _, e := range endpoints {
		go func() { stopped <- e.serve(requests) }()
	}
	var watcher sync.WaitGroup
	err := s.models.Start(loading)
	if ctx.Err() != nil {
		err = nil
	} else if err == nil {
		loaded()
		watcher.Go(func() { s.models.Watch(loading, s.options.Rescans) })
		select {
		case <-ctx.Done():
		case err = <-stopped:
		}
	}
	stopLoading()
	s.shutDown(endpoints)
	watcher.Wait()
	s.models.Close()
	return err
}

// Names returns those of the models that are served.
func (s *Server) Names() []string { return s.models.Names() }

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
}

// admit counts an inference as under way, until s.inFlight.Done.
func (s *Server) admit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return errShuttingDown()
	}
	s.inFlight.Add(1)
	return nil
}

func errShuttingDown() error { return outcome.Unavailable.Errorf("the server is shutting down") }

func (s *Server) isDraining() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draining
}
