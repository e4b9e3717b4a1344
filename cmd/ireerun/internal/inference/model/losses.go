package model

import "sync"

// mostLosses is how many lost sequences are sure to be remembered. Up to twice as many may be.
const mostLosses = 2048

// losses remembers why sequences ended early, so that their next requests can be told. The zero value is ready to use.
type losses struct {
	mu sync.Mutex
	// Both have causes by id. When recent is full it replaces older.
	recent, older map[string]string
}

func (l *losses) add(id, cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil || len(l.recent) >= mostLosses {
		l.older = l.recent
		l.recent = map[string]string{}
	}
	l.recent[id] = cause
}

func (l *losses) find(id string) (cause string, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	cause, found = l.recent[id]
	if !found {
		cause, found = l.older[id]
	}
	return cause, found
}

func (l *losses) forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.recent, id)
	delete(l.older, id)
}
