package inference

import (
	"context"
	"slices"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/repository"
)

// This file has what REST and gRPC both ask of the models.

// What the metadata says of the server and of every model.
const (
	serverName = "ireerun"
	platform   = "iree_vmfb"
	backend    = "iree"
)

// extensions are those of Triton's that the server has.
var extensions = []string{"binary_tensor_data", "model_configuration", "model_repository", "sequence", "sequence(string_id)", "statistics"}

func (s *Server) ready() bool { return !s.isDraining() && s.models.Ready() }

// find returns a version of a model, or its highest if version is empty.
func (s *Server) find(name, version string) (*repository.Served, *model.Model, error) {
	served, err := s.models.Find(name)
	if err != nil {
		return nil, nil, err
	}
	m, err := served.Version(version)
	return served, m, err
}

// modelReady takes nil for a version that is not loaded.
func (s *Server) modelReady(m *model.Model) bool { return m != nil && !s.isDraining() && m.Ready() }

// versionsOf returns the numbers of the versions that take requests, the lowest first.
func versionsOf(served *repository.Served) []string {
	var numbers []string
	for _, m := range slices.Backward(served.Versions()) {
		numbers = append(numbers, m.Version())
	}
	return numbers
}

// control loads or unloads a model, for a client that has passed the token's check.
func (s *Server) control(ctx context.Context, load bool, request *pb.ControlRequest) error {
	if !s.options.ModelControl {
		return outcome.Unsupported.Errorf("loading and unloading models is off; start the server with --model_control")
	}
	if err := checkRepository(request.RepositoryName); err != nil {
		return err
	}
	for name := range request.Parameters {
		if name != "unload_dependents" { // No model depends on another.
			return outcome.Unsupported.Errorf("the parameter %.80q is not supported; "+
				"a model comes from the model_dir, and its settings from the server's configuration", name)
		}
	}
	if err := s.admit(); err != nil {
		return err
	}
	defer s.inFlight.Done()
	if load {
		return s.models.Load(ctx, s.loading, request.ModelName)
	}
	return s.models.Unload(ctx, request.ModelName)
}

func checkRepository(name string) error {
	if name != "" {
		return outcome.NotFound.Errorf("there is no repository %.80q; the server has only one, which needs no name", name)
	}
	return nil
}
