package repository

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Watch rescans for each signal, and at each poll, until the context ends.
func (r *Repository) Watch(ctx context.Context, signals <-chan os.Signal) {
	polls := time.Tick(r.options.PollInterval) // It is nil for zero.
	for {
		select {
		case <-signals:
			r.rescan(ctx, asked)
		case <-polls:
			r.rescan(ctx, polled)
		case <-ctx.Done():
			return
		}
	}
}

func (r *Repository) scan(why trigger) ([]catalog.Entry, error) {
	if why == asked {
		if err := r.options.Source.Reread(); err != nil {
			return nil, err
		}
	}
	entries, err := r.options.Source.Scan()
	for _, entry := range entries {
		if entry.Missing && why == asked {
			r.reportMissing(entry)
		}
	}
	return slices.DeleteFunc(entries, func(entry catalog.Entry) bool { return entry.Missing }), err
}

func (r *Repository) rescan(ctx context.Context, why trigger) {
	if r.takeTurn(ctx) != nil {
		return
	}
	defer r.endTurn()
	entries, err := r.scan(why)
	if err != nil {
		if why == asked || err.Error() != r.scanError {
			r.options.Logger.Error("cannot scan for models, so they stay as they are", "error", err)
		}
		r.scanError = err.Error()
		return
	}
	r.scanError = ""
	r.removeAllBut(entries)
	for _, entry := range entries {
		s := r.served(entry)
		if !entry.InFolder {
			s.setUnloaded(false) // No client could load it again.
		}
		if !s.isUnloaded() && ctx.Err() == nil {
			_ = r.update(ctx, s, entry, why) // It logs its errors.
		}
	}
}

// removeAllBut unloads and forgets the models that are gone. One whose folder is still there may be in the middle of a copy.
func (r *Repository) removeAllBut(entries []catalog.Entry) {
	for _, s := range r.Models() {
		if s.isUnloaded() {
			continue // It must stay so if its files come back.
		}
		_, err := os.Stat(s.folderPath)
		if !os.IsNotExist(err) || slices.ContainsFunc(entries, func(entry catalog.Entry) bool { return entry.Name == s.Name }) {
			continue
		}
		if len(s.Versions()) > 0 {
			s.logger.Warn("the model is gone from the files and the settings, so it is unloaded")
		}
		r.withdraw(s, "the model was removed")
		r.mu.Lock()
		delete(r.models, s.Name)
		r.mu.Unlock()
	}
}

func (s *Served) isUnloaded() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.unloaded
}

func (s *Served) setUnloaded(unloaded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unloaded = unloaded
}

// Load rescans one model of the model folder. It fails if a version that should serve does not load.
// The client's context governs the wait for other loads, and the server's the load itself.
func (r *Repository) Load(client, server context.Context, name string) error {
	if err := r.takeTurn(client); err != nil {
		return err
	}
	defer r.endTurn()
	entry, err := r.findInFolder(name, asked)
	if err != nil {
		return err
	}
	s := r.served(entry)
	s.setUnloaded(false)
	err = r.update(server, s, entry, asked)
	switch {
	case err == nil:
		return nil
	case server.Err() != nil:
		return outcome.Unavailable.Errorf("the server is shutting down")
	}
	return outcome.Failed.Errorf("%w", err)
}

// findInFolder takes a name only by comparing it with what a scan has found, so it can lead to no other file.
func (r *Repository) findInFolder(name string, why trigger) (catalog.Entry, error) {
	entries, err := r.scan(why)
	if err != nil {
		return catalog.Entry{}, outcome.Failed.Errorf("%w", err)
	}
	var names []string
	for _, entry := range entries {
		if !entry.InFolder {
			continue
		}
		if entry.Name == name {
			return entry, nil
		}
		names = append(names, entry.Name)
	}
	name = fmt.Sprintf("%.128s", name)
	return catalog.Entry{}, outcome.NotFound.Errorf("the model_dir has no model %q; %s", name, spell.Hint(name, names))
}

// Unload takes a model of the model folder out of service until it is loaded by name, and waits for it to drain.
func (r *Repository) Unload(ctx context.Context, name string) error {
	versions, err := r.unload(ctx, name)
	for _, v := range versions {
		select {
		case <-v.closed:
		case <-ctx.Done():
			return fmt.Errorf("%w while the model %s drained, which goes on", status.FromContext(ctx), name)
		}
	}
	return err
}

func (r *Repository) unload(ctx context.Context, name string) ([]*version, error) {
	if err := r.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer r.endTurn()
	s, err := r.Find(name)
	if err != nil || s.folderPath == "" { // A model that came from the folder may be unloaded after its files are gone.
		entry, err := r.findInFolder(name, polled)
		if err != nil {
			return nil, err
		}
		s = r.served(entry)
	}
	s.setUnloaded(true)
	return r.withdraw(s, "the model was unloaded"), nil
}
