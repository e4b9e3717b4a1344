package gpu

import "sync"

// Freeing memory or unloading code waits for every stream of the GPU, although core has seen the last use end. While
// other work is under way, a goroutine does that waiting, so that core's thread can go on to start and finish work.

// releases is the calls that the goroutine has still to make.
type releases struct {
	mu    sync.Mutex // Guards the fields below.
	queue []func() error
	// done is closed when the goroutine ends, and is nil while there is none.
	done chan struct{}
}

// release makes calls that free something, now or soon. Only in the first case is their error returned.
func (d *device) release(calls func() error) error {
	if d.submissions.Load() == 0 {
		return d.inContext(calls)
	}
	r := &d.releases
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = append(r.queue, calls)
	if r.done == nil {
		r.done = make(chan struct{})
		go d.releaseQueued()
	}
	return nil
}

func (d *device) releaseQueued() {
	for calls := d.releases.next(); calls != nil; calls = d.releases.next() {
		if err := d.inContext(calls); err != nil {
			d.logger.Warn("cannot free a resource", "error", err)
		}
	}
}

// next takes the oldest calls. If there are none, the goroutine must end.
func (r *releases) next() func() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		close(r.done)
		r.done = nil
		r.queue = nil
		return nil
	}
	calls := r.queue[0]
	r.queue = r.queue[1:]
	return calls
}

// pending returns a channel that is closed once all releases so far have been made, or nil if they have.
func (r *releases) pending() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done
}
