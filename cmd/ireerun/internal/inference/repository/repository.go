// Package repository keeps the versions that are served in step with those on disk.
//
// A version takes requests only once it has loaded, and the one that it replaces is closed only once it has none.
// Nothing that fails to load makes a version that serves stop.
package repository

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Source says which models there are. It is safe for many goroutines.
type Source interface {
	// Scan looks at the files.
	Scan() ([]catalog.Entry, error)
	// Reread takes up changed settings for later scans. If it fails, the old ones stay.
	Reread() error
}

// Options set up a [Repository].
type Options struct {
	Source Source
	Shared model.Shared
	Logger hclog.Logger
	// PollInterval is the time between scans that nobody has asked for, or zero.
	PollInterval time.Duration
	// MayGrow lets the repository start without a model that has a table but no file yet, or with none at all.
	MayGrow bool
}

// Repository is safe for many goroutines.
type Repository struct {
	options Options
	// first is the scan that Start loads.
	first []catalog.Entry
	// turn is taken for a whole change, so that one version loads at a time. It guards scanError and rested.
	turn chan struct{}
	// scanError is why the last scan failed, so that polling does not repeat it in the log.
	scanError string
	// rested has the files of each version, by its path, from before the latest rest.
	rested map[string]model.Files
	// drains are the versions that are on their way out.
	drains sync.WaitGroup

	// mu guards models.
	mu     sync.RWMutex
	models map[string]*Served
}

// New checks the first scan. Start must follow, and Close in the end.
func New(options Options) (*Repository, error) {
	entries, err := options.Source.Scan()
	if err != nil {
		return nil, err
	}
	r := &Repository{options: options, turn: make(chan struct{}, 1), models: map[string]*Served{}}
	r.turn <- struct{}{} // Start gives it back.
	for _, entry := range entries {
		if entry.Missing && (options.MayGrow || entry.Optional) {
			r.reportMissing(entry)
			continue
		}
		if entry.Err != nil {
			return nil, entry.Err
		}
		r.first = append(r.first, entry)
		r.served(entry).awaited = !entry.Optional
	}
	if len(r.first) == 0 && !options.MayGrow {
		return nil, status.Errorf(status.InvalidArgument,
			"there is no model to serve; give --model=NAME=FILE, --model_dir=FOLDER, or a [models.NAME] table")
	}
	return r, nil
}

func (r *Repository) reportMissing(entry catalog.Entry) {
	r.options.Logger.Warn("nothing is there to serve", "error", entry.Err)
}

// served returns the record of an entry's model, which it makes if there is none.
func (r *Repository) served(entry catalog.Entry) *Served {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.models[entry.Name]
	if s == nil {
		s = newServed(entry.Name, r.options.Logger)
		r.models[entry.Name] = s
	}
	return s
}

// Models returns all that the repository knows, whether or not they are loaded, sorted by name.
func (r *Repository) Models() []*Served {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.models), func(a, b *Served) int { return strings.Compare(a.Name, b.Name) })
}

// Names returns those of the models that have a version loaded.
func (r *Repository) Names() []string {
	var names []string
	for _, s := range r.Models() {
		if len(s.Versions()) > 0 {
			names = append(names, s.Name)
		}
	}
	return names
}

// Find returns the model of that name.
func (r *Repository) Find(name string) (*Served, error) {
	r.mu.RLock()
	s := r.models[name]
	r.mu.RUnlock()
	if s == nil {
		name = fmt.Sprintf("%.128s", name)
		return nil, outcome.NotFound.Errorf("there is no model %q; %s", name, spell.Hint(name, r.Names()))
	}
	return s, nil
}

// Ready reports whether the models of the start have loaded, and every version that serves is ready.
// One that loads later does not count until it serves.
func (r *Repository) Ready() bool {
	return !slices.ContainsFunc(r.Models(), func(s *Served) bool { return !s.healthy() })
}

// Start loads the first scan's models in turn, so that the peak of memory and the first error do not depend on timing.
// Optional ones come last, so the server is ready without them. It fails if any other has no version that loads.
func (r *Repository) Start(ctx context.Context) error {
	defer r.endTurn()
	for _, optional := range []bool{false, true} {
		for _, entry := range r.first {
			if entry.Optional != optional {
				continue
			}
			s := r.served(entry)
			err := r.update(ctx, s, entry, atStart)
			if len(s.Versions()) == 0 && !optional {
				return err
			}
			if err != nil && ctx.Err() == nil {
				s.logger.Warn("a version is not served", "error", err)
			}
		}
	}
	return nil
}

func (r *Repository) takeTurn(ctx context.Context) error {
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w while another model was loading", status.FromContext(ctx))
	}
}

func (r *Repository) endTurn() { <-r.turn }

// Close ends every version's processes. No change may be under way, and no request unanswered.
func (r *Repository) Close() {
	for _, s := range r.Models() {
		r.withdraw(s, "the server is shutting down")
	}
	r.drains.Wait()
}
