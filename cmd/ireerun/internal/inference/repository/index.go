package repository

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/catalog"
)

// The states of a version, as Triton names them.
const (
	Ready       = "READY"
	Loading     = "LOADING"
	Unloading   = "UNLOADING"
	Unavailable = "UNAVAILABLE"
)

// Status is a line of the index. Version is 0 for a model whose versions cannot be told.
type Status struct {
	Name          string
	Version       int
	State, Reason string
}

// Index returns the versions that are loaded and those that are on disk now, by name and then by number.
func (r *Repository) Index() []Status {
	var all []Status
	for _, s := range r.Models() {
		all = append(all, s.Statuses()...)
	}
	entries, _ := r.options.Source.Scan() // What is loaded is worth telling even if the files cannot be read.
	for _, entry := range entries {
		all = append(all, onDisk(entry)...)
	}
	order := func(a, b Status) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version)) }
	slices.SortStableFunc(all, order)
	return slices.CompactFunc(all, func(a, b Status) bool { return order(a, b) == 0 })
}

// onDisk describes an entry's versions as if none were loaded.
func onDisk(entry catalog.Entry) (all []Status) {
	if entry.Missing {
		return nil
	}
	if entry.Err != nil {
		return []Status{{Name: entry.Name, State: Unavailable, Reason: entry.Err.Error()}}
	}
	for _, v := range entry.Versions {
		all = append(all, Status{Name: entry.Name, Version: v.Version, State: Unavailable, Reason: "unloaded"})
	}
	return all
}

// Statuses returns one for each version that is loaded, is loading or has failed to, by number.
func (s *Served) Statuses() []Status {
	s.mu.RLock()
	defer s.mu.RUnlock()
	byNumber := map[int]Status{}
	set := func(number int, state, reason string) { byNumber[number] = Status{s.Name, number, state, reason} }
	for _, v := range s.draining {
		set(v.number(), Unloading, "it finishes its requests and sequences")
	}
	for number, a := range s.attempts {
		if a.err == nil {
			set(number, Loading, "")
		} else {
			set(number, Unavailable, a.err.Error())
		}
	}
	for _, v := range s.active {
		reason := ""
		if failed := s.attempts[v.number()].err; failed != nil {
			reason = "it is served as it was before its files or settings changed: " + failed.Error()
		}
		set(v.number(), Ready, reason)
		if outage := v.Outage(); outage != nil {
			set(v.number(), Unavailable, outage.Error())
		}
	}
	return slices.SortedFunc(maps.Values(byNumber), func(a, b Status) int { return cmp.Compare(a.Version, b.Version) })
}
