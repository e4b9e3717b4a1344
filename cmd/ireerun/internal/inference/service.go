package inference

import (
	"fmt"
	"slices"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
	"github.com/ireerun/ireerun/internal/spell"
)

// What the metadata says of the server and of every model.
const (
	serverName = "ireerun"
	extension  = "binary_tensor_data"
	platform   = "iree_vmfb"
)

func (s *Server) ready() bool {
	return !s.isDraining() && !slices.ContainsFunc(s.visible(), func(m *served) bool { return !m.Ready() })
}

func (s *Server) modelReady(m *served) bool { return !s.isDraining() && m.Ready() }

func (s *Server) find(name, version string) (*served, error) {
	models := s.visible()
	if i := slices.IndexFunc(models, func(m *served) bool { return m.Name() == name }); i >= 0 {
		if version != "" && version != protocol.Version {
			return nil, outcome.NotFound.Errorf("the model %s has no version %.40q; its only version is %s",
				name, version, protocol.Version)
		}
		return models[i], nil
	}
	name = fmt.Sprintf("%.128s", name)
	return nil, outcome.NotFound.Errorf("there is no model %q; %s", name, spell.Hint(name, s.Names()))
}
