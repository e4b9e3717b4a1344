package cpu

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/sdk/cpu/internal/pool"
)

// workers is the threads of a device: one for each slot, and helpers that all slots share. Each is made when it is first
// needed. The first slot's thread has index 0, the helpers follow, and then the threads of the other slots.
type workers struct {
	settings hal.Settings
	// count is how many work on one job.
	count  int
	pool   *pool.Pool
	opened time.Time
	// schedulers is by slot. Each is used only by the call of Execute that has its slot.
	schedulers []*scheduler

	// mu is held to add to helpers, which is by worker. Those below helperCount may be read without it.
	mu          sync.Mutex
	helpers     []*Thread
	helperCount atomic.Int32
}

func newWorkers(settings hal.Settings, concurrent bool) (*workers, error) {
	count, err := workerCount(settings.Options)
	if err != nil {
		return nil, err
	}
	spin, err := spinTime(settings.Options)
	if err != nil {
		return nil, err
	}
	slots := 1
	if concurrent && !settings.ZeroMemory { // Helpers can be cleared only while all are idle.
		slots = min(pool.MaxCrews, hal.MaxLanes-count+1) // Each thread needs a lane.
	}
	w := &workers{
		settings:   settings,
		count:      count,
		pool:       pool.New(count, runtime.NumCPU(), spin),
		opened:     clock.Now(),
		schedulers: make([]*scheduler, slots),
		helpers:    make([]*Thread, count),
	}
	w.helperCount.Store(1) // Worker 0 is a slot's own thread.
	if _, err := w.scheduler(0); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *workers) scheduler(slot int) (*scheduler, error) {
	if s := w.schedulers[slot]; s != nil {
		return s, nil
	}
	place := threadPlace{concurrency: w.count}
	if slot > 0 {
		place.index = w.count + slot - 1
	}
	thread, err := newThread(w.settings, place)
	if err != nil {
		return nil, err
	}
	s := &scheduler{workers: w, thread: thread}
	s.crew = w.pool.NewCrew(slot, s.runPieces)
	w.schedulers[slot] = s
	return s, nil
}

// prepareHelpers makes the threads that a job with so many workers needs.
func (w *workers) prepareHelpers(count int) error {
	if int(w.helperCount.Load()) >= count {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for worker := int(w.helperCount.Load()); worker < count; worker++ {
		thread, err := newThread(w.settings, threadPlace{index: worker, worker: worker, concurrency: w.count})
		if err != nil {
			return err
		}
		w.helpers[worker] = thread
		w.helperCount.Add(1)
	}
	return nil
}

// threads must not be called while any submission is being executed.
func (w *workers) threads() []*Thread {
	threads := slices.Clone(w.helpers[1:w.helperCount.Load()])
	for _, s := range w.schedulers {
		if s != nil {
			threads = append(threads, s.thread)
		}
	}
	return threads
}

// clear zeroes every thread's stack and scratch memory.
func (w *workers) clear() error {
	for _, thread := range w.threads() {
		if err := thread.native.Clear(); err != nil {
			return hal.Errorf(hal.DeviceLost, "cannot clear the stack of a worker: %w", err)
		}
	}
	return nil
}

func (w *workers) close() error {
	w.pool.Close()
	var errs []error
	for _, thread := range w.threads() {
		errs = append(errs, thread.Close())
	}
	return errors.Join(errs...)
}
