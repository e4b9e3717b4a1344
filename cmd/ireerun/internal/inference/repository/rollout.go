package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/core"
)

// trigger is what has caused a scan.
type trigger int

const (
	// atStart loads without warming up, and leaves it to the caller to report errors.
	atStart trigger = iota
	// asked is a signal or a client's call.
	asked
	// polled waits for files to rest, and tries again only what has changed.
	polled
)

// longestRest is how long polling wants files to stay as they are before it loads them, unless it polls more often.
const longestRest = time.Second

var errBeingWritten = errors.New("its files are still being written")

// update serves the highest versions that the entry allows and that load. If none does, it leaves the model as it is.
// It returns the first error.
func (r *Repository) update(ctx context.Context, s *Served, entry catalog.Entry, why trigger) error {
	s.noteScan(entry)
	if entry.Err != nil {
		return entry.Err
	}
	var wanted []*version
	var firstErr error
	for _, candidate := range entry.Versions {
		if len(wanted) == entry.Keep {
			break
		}
		if !entry.Allows(candidate) {
			continue
		}
		firstErr = cmp.Or(firstErr, r.refresh(ctx, s, candidate, why))
		if ctx.Err() != nil {
			return cmp.Or(firstErr, ctx.Err())
		}
		v := s.find(candidate.Version)
		if v == nil {
			v = s.standIn(entry, candidate.Version, wanted)
		}
		if v != nil {
			wanted = append(wanted, v)
		}
	}
	if len(wanted) > 0 {
		s.mu.Lock()
		s.awaited = false
		s.policy = Policy{entry.Keep, entry.Only}
		r.retireLocked(s, func(v *version) bool { return !slices.Contains(wanted, v) })
		s.mu.Unlock()
	}
	return firstErr
}

// noteScan logs an entry's new warnings, and forgets the attempts at versions that are gone.
func (s *Served) noteScan(entry catalog.Entry) {
	s.folderPath = ""
	if entry.InFolder {
		s.folderPath = entry.Path
	}
	warnings := entry.Warnings
	if entry.Err != nil {
		warnings = append(slices.Clip(warnings), entry.Err.Error())
	}
	for _, warning := range warnings {
		if !slices.Contains(s.warnings, warning) {
			s.logger.Warn(warning)
		}
	}
	s.warnings = warnings
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.attempts, func(number int, _ attempt) bool { return !entry.Has(number) })
}

// find returns the active version with that number, or nil.
func (s *Served) find(number int) *version {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if i := slices.IndexFunc(s.active, func(v *version) bool { return v.number() == number }); i >= 0 {
		return s.active[i]
	}
	return nil
}

// standIn returns an active version whose folder is gone, to serve on for a higher one that has failed to load, or nil.
// Otherwise a copy that removes the old version before the new one is whole would roll the model back.
func (s *Served) standIn(entry catalog.Entry, failed int, taken []*version) *version {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, v := range s.active {
		allowed := entry.Allows(catalog.Version{Config: v.config})
		isNext := func(other catalog.Version) bool {
			return entry.Allows(other) && other.Version >= v.number() && other.Version < failed
		}
		if v.number() < failed && allowed && !slices.ContainsFunc(entry.Versions, isNext) && !slices.Contains(taken, v) {
			return v
		}
	}
	return nil
}

// refresh makes a version active as it is on disk now. If that fails, an earlier load of it stays.
func (r *Repository) refresh(ctx context.Context, s *Served, candidate catalog.Version, why trigger) error {
	number := candidate.Version
	from := origin{candidate.Config, candidate.Files()}
	if current := s.find(number); current != nil && current.same(from) && (why == polled || current.Outage() == nil) {
		s.setAttempt(number, nil)
		return nil
	}
	s.mu.RLock()
	last := s.attempts[number]
	s.mu.RUnlock()
	hasFailed := last.err != nil && !errors.Is(last.err, errBeingWritten)
	if why == polled && hasFailed && last.same(from) {
		return last.err
	}

	s.setAttempt(number, &attempt{origin: from})
	loaded, err := r.load(ctx, s, candidate, from.files, why)
	if err != nil {
		err = fmt.Errorf("%w\n  while loading the model %s, version %d", err, s.Name, number)
		if errors.Is(err, core.ErrOutOfMemory) && len(s.Loaded()) > 0 {
			err = fmt.Errorf("%w; the device must hold it beside the versions that are loaded, and beside its other models", err)
		}
		s.setAttempt(number, &attempt{from, err})
		s.reportFailure(ctx, err, why)
		return err
	}
	s.Loads.Add(1)
	r.activate(s, &version{Model: loaded, origin: from, closed: make(chan struct{})})
	return nil
}

// setAttempt forgets a version's attempt if a is nil.
func (s *Served) setAttempt(number int, a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a == nil {
		delete(s.attempts, number)
	} else {
		s.attempts[number] = *a
	}
}

func (s *Served) reportFailure(ctx context.Context, err error, why trigger) {
	if ctx.Err() != nil || why == polled && errors.Is(err, errBeingWritten) {
		return
	}
	s.FailedLoads.Add(1)
	if why != atStart {
		s.logger.Error("a version did not load, so it does not take over", "error", err)
	}
}

// load fails unless the version's files stay as they were until it is done.
func (r *Repository) load(ctx context.Context, s *Served, candidate catalog.Version, files model.Files, why trigger) (*model.Model, error) {
	if why == polled {
		r.rest(ctx, candidate.Path, files)
	}
	changed := func() bool { return why != atStart && !files.Same(candidate.Files()) }
	if changed() {
		return nil, outcome.Unavailable.Errorf("%w", errBeingWritten)
	}
	if candidate.Err != nil {
		return nil, candidate.Err
	}
	options := model.LoadOptions{Shared: r.options.Shared, Family: s.Family, Logger: r.options.Logger, WarmUp: why != atStart}
	loaded, err := model.Load(ctx, candidate.Config, options)
	if changed() {
		if err == nil {
			loaded.Close()
		}
		return nil, outcome.Unavailable.Errorf("%w", errBeingWritten)
	}
	return loaded, err
}

// rest waits, unless a version's files were the same before the last wait. So one wait does for all that a poll has found.
func (r *Repository) rest(ctx context.Context, path string, files model.Files) {
	if files.Same(r.rested[path]) {
		return
	}
	r.rested = map[string]model.Files{}
	entries, _ := r.options.Source.Scan() // If that fails, each version has a wait of its own.
	for _, entry := range entries {
		for _, version := range entry.Versions {
			r.rested[version.Path] = version.Files()
		}
	}
	select {
	case <-time.After(min(longestRest, r.options.PollInterval)):
	case <-ctx.Done():
	}
}

// activate lets a version take requests, in place of any with the same number.
func (r *Repository) activate(s *Served, fresh *version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.attempts, fresh.number())
	r.retireLocked(s, func(v *version) bool { return v.number() == fresh.number() })
	s.active = append(s.active, fresh)
	slices.SortFunc(s.active, func(a, b *version) int { return cmp.Compare(b.number(), a.number()) })
	s.logger.Info("a version is served", "version", fresh.number())
}

// retireLocked takes the active versions that pass a test out of service, and closes each once it has drained.
func (r *Repository) retireLocked(s *Served, test func(*version) bool) {
	for _, v := range s.active {
		if test(v) {
			s.draining = append(s.draining, v)
			r.drains.Go(func() { s.drain(v) })
		}
	}
	s.active = slices.DeleteFunc(s.active, test)
}

func (s *Served) drain(v *version) {
	v.Drain()
	v.Close()
	s.mu.Lock()
	s.draining = slices.DeleteFunc(s.draining, func(other *version) bool { return other == v })
	s.mu.Unlock()
	s.logger.Info("a version has drained", "version", v.number())
	close(v.closed)
}

// withdraw takes all of a model's versions out of service, ends their sequences, and returns them.
func (r *Repository) withdraw(s *Served, cause string) []*version {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.attempts)
	r.retireLocked(s, func(*version) bool { return true })
	for _, v := range s.draining {
		v.EndSequences(cause)
	}
	return slices.Clone(s.draining)
}
