package repository

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/histogram"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// Served is a model's name, with the versions that it stands for now.
type Served struct {
	Name   string
	Family *model.Family
	// Outcomes and Latency are for the server to count its requests in.
	Outcomes outcome.Counters
	Latency  *histogram.Histogram
	// Loads and FailedLoads count attempts to load a version.
	Loads, FailedLoads atomic.Int64

	logger hclog.Logger

	// The repository's turn guards these.
	// folderPath is where the model was last found in the model folder, or empty.
	folderPath string
	// warnings are those that the log has had.
	warnings []string

	// mu guards the fields below. It is held for reading while a request is queued, so none reaches a version that drains.
	mu sync.RWMutex
	// active take requests, the highest first. Those that are draining take only the requests of their sequences.
	active, draining []*version
	// attempts are the loads that are under way or have failed, by version.
	attempts map[int]attempt
	// awaited is set until a model that the server needs for its start has loaded.
	awaited bool
	// unloaded is set from a client's unload call until its load call.
	unloaded bool
	policy   Policy
}

// Policy says which versions are served: the Keep highest that load, out of Only if that is not empty.
type Policy struct {
	Keep int
	Only []int
}

// origin is what a version is loaded from.
type origin struct {
	config model.Config
	files  model.Files
}

func (o origin) same(other origin) bool {
	return o.config.Same(other.config) && o.files.Same(other.files)
}

type version struct {
	*model.Model
	origin
	// closed is closed when its processes have ended.
	closed chan struct{}
}

func (v *version) number() int { return v.config.Version }

// attempt is a load, whose err is nil while it is under way.
type attempt struct {
	origin
	err error
}

func newServed(name string, logger hclog.Logger) *Served {
	return &Served{
		Name:     name,
		Family:   model.NewFamily(),
		Latency:  histogram.ForSeconds(),
		logger:   logger.With("model", name),
		attempts: map[int]attempt{},
	}
}

func modelsOf(versions []*version) []*model.Model {
	models := make([]*model.Model, len(versions))
	for i, v := range versions {
		models[i] = v.Model
	}
	return models
}

// Versions returns those that take requests, the highest first.
func (s *Served) Versions() []*model.Model {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return modelsOf(s.active)
}

// Loaded returns Versions, and then those that are draining.
func (s *Served) Loaded() []*model.Model {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return modelsOf(slices.Concat(s.active, s.draining))
}

// Policy returns the one in force.
func (s *Served) Policy() Policy {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.policy
}

func (s *Served) healthy() bool {
	s.mu.RLock()
	awaited := s.awaited
	s.mu.RUnlock()
	return !awaited && !slices.ContainsFunc(s.Versions(), func(m *model.Model) bool { return !m.Ready() })
}

// Version returns the one with that number, or the highest if number is empty.
func (s *Served) Version(number string) (*model.Model, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.versionLocked(number)
}

func (s *Served) versionLocked(number string) (*model.Model, error) {
	for _, v := range s.active {
		if number == "" || number == v.Version() {
			return v.Model, nil
		}
	}
	return nil, s.explainAbsenceLocked(number)
}

func (s *Served) explainAbsenceLocked(number string) error {
	a, attempted := s.attemptLocked(number)
	switch {
	case attempted && a.err == nil, s.awaited:
		return outcome.Unavailable.Errorf("the model %s is still loading", s.Name)
	case attempted:
		return outcome.NotFound.Errorf("version %d of the model %s is not served: %v", a.config.Version, s.Name, a.err)
	case len(s.active) == 0:
		return outcome.NotFound.Errorf("the model %s is not loaded", s.Name)
	case len(s.active) == 1:
		return outcome.NotFound.Errorf("the model %s has no version %.40q; its only version is %s", s.Name, number, s.active[0].Version())
	}
	var numbers []string
	for _, v := range s.active {
		numbers = append(numbers, v.Version())
	}
	return outcome.NotFound.Errorf("the model %s has no version %.40q; its versions are %s", s.Name, number, strings.Join(numbers, ", "))
}

// attemptLocked returns the attempt for that version, or that for the highest if number is empty.
func (s *Served) attemptLocked(number string) (best attempt, found bool) {
	for _, a := range s.attempts {
		if (number == "" || number == strconv.Itoa(a.config.Version)) && a.config.Version > best.config.Version {
			best = a
			found = true
		}
	}
	return best, found
}

// Submit queues a request for the version with that number, or for the highest if number is empty.
// A sequence stays with the version on which it began.
func (s *Served) Submit(ctx context.Context, number string, request model.Request) (*model.Pending, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	holders := s.holdersLocked(number, request.Sequence.ID)
	if len(holders) > 0 && !request.Sequence.Start {
		return holders[0].Submit(ctx, request)
	}
	m, err := s.versionLocked(number)
	if err != nil {
		return nil, err
	}
	pending, err := m.Submit(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, holder := range holders {
		if holder != m {
			holder.EndSequence(request.Sequence.ID)
		}
	}
	return pending, nil
}

// LoseSequence ends a sequence after one of its requests was refused while later ones may be on their way.
func (s *Served) LoseSequence(number string, place protocol.Sequence, refusal error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	holders := s.holdersLocked(number, place.ID)
	named, err := s.versionLocked(number)
	switch {
	case len(holders) > 0:
	case err != nil: // No such version is served, so the request may have been meant for any.
		holders = s.holdersLocked("", place.ID)
	default:
		holders = []*model.Model{named}
	}
	for _, holder := range holders {
		holder.LoseSequence(place, refusal)
	}
}

// Queued returns the length of the longest queue of any version.
func (s *Served) Queued() (most int) {
	for _, m := range s.Loaded() {
		most = max(most, m.Queued())
	}
	return most
}

// holdersLocked returns the versions on which a sequence is open, among those with that number if it is not empty.
func (s *Served) holdersLocked(number, sequence string) (holders []*model.Model) {
	if sequence == "" {
		return nil
	}
	for _, v := range slices.Concat(s.active, s.draining) {
		if (number == "" || number == v.Version()) && v.HasSequence(sequence) {
			holders = append(holders, v.Model)
		}
	}
	return holders
}
