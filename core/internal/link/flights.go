package link

import (
	"slices"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// flight is a submission that the plugin holds.
type flight struct {
	id   uint64
	call *sched.Call
	work Work
	// sentBy is how many bytes have entered the ring once all of its record has.
	sentBy uint64
}

// flights is the submissions that a plugin holds.
type flights struct {
	window [wire.Window]flight // By id modulo the length.
	count  int
	lastID uint64
	// acknowledged is an id up to which every submission has completed. It is kept only while they do so in order.
	acknowledged uint64
	// From chainStart on, each submission waits for the one before. unchained counts those in flight before it.
	chainStart uint64
	unchained  int
}

func (f *flights) find(id uint64) *flight {
	if entry := &f.window[id%wire.Window]; id != 0 && entry.id == id {
		return entry
	}
	return nil
}

// add reports whether the submission might run beside another in flight.
func (f *flights) add(s *wire.Submit, call *sched.Call, work Work) (overlaps bool) {
	if !slices.Contains(s.Behind, f.lastID) && !slices.Contains(s.After, f.lastID) {
		f.chainStart = s.ID
		f.unchained = f.count
	}
	f.window[s.ID%wire.Window] = flight{id: s.ID, call: call, work: work}
	f.count++
	f.lastID = s.ID
	return f.unchained > 0
}

func (f *flights) remove(entry *flight) {
	if entry.id < f.chainStart {
		f.unchained--
	}
	if entry.id == f.acknowledged+1 {
		f.acknowledged++
	}
	f.count--
	*entry = flight{}
}
