//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package conformance

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core/hal"
)

// The first is no flaw.
var streamFlaws = []string{"has streams", "lets work overtake", "has one queue for its streams", "hangs behind cancelled work"}

// wrongStreams runs what was started only when it is asked to finish.
type wrongStreams struct {
	hal.Device
	flaw    string
	started [4][]*hal.Submission

	queue     sync.Mutex
	finishing atomic.Int32
	overtaken atomic.Bool
}

func (d *wrongStreams) MaxSubmissions() int { return len(d.started) }

func (d *wrongStreams) Start(work *hal.Submission) (bool, error) {
	d.started[work.Slot] = append(d.started[work.Slot], work)
	return true, nil
}

func (d *wrongStreams) Finish(work *hal.Submission) error {
	started := d.started[work.Slot]
	d.started[work.Slot] = slices.Clone(started[1:])
	switch d.flaw {
	case "lets work overtake":
		if len(started) > 1 { // The next one's first command overtakes this one's last, and is not run again.
			next := started[1]
			defer func() { next.Commands = next.Commands[1:] }()
			overtaking := *next
			overtaking.Commands = next.Commands[:1]
			_ = d.Execute(&overtaking)
		}
	case "has one queue for its streams":
		defer d.finishing.Add(-1)
		// One copy goes ahead of the kernels, as it can when the plugin offers both at once.
		isCopy := len(work.Commands) == 1
		if d.finishing.Add(1) > 1 && isCopy && !d.overtaken.Swap(true) {
			break
		}
		d.queue.Lock()
		defer d.queue.Unlock()
	case "hangs behind cancelled work":
		if work.Cancel.Load() != 0 {
			time.Sleep(time.Hour)
		}
	}
	return d.Execute(work)
}
