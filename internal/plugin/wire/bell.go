package wire

import (
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/platform"
)

// Bell wakes a side that has gone to sleep. Ringing costs a system call only then.
type Bell struct {
	asleep atomic.Uint32
	_      [124]byte
}

// Sleep blocks until the bell rings or timeout passes, unless ready is true. It may return early.
// Only Ring clears the word, since another thread may be sleeping on it too.
func (b *Bell) Sleep(ready func() bool, timeout time.Duration) {
	b.asleep.Store(1)
	if !ready() {
		platform.Sleep(&b.asleep, 1, timeout)
	}
}

// Doze blocks until timeout passes, and leaves ringing as cheap as it was. The bell ends it only after Alert or Sleep.
func (b *Bell) Doze(timeout time.Duration) { platform.Sleep(&b.asleep, b.asleep.Load(), timeout) }

// Alert turns a Doze on another thread into a Sleep.
func (b *Bell) Alert(ready func() bool) {
	b.asleep.Store(1)
	if ready() {
		b.Ring()
	}
}

// Ring ends every Sleep. Make ready true first.
func (b *Bell) Ring() {
	if b.asleep.Load() != 0 {
		b.asleep.Store(0)
		platform.Wake(&b.asleep)
	}
}

// BellFiles is how many files a page's bells need on this system.
const BellFiles = bellCount * platform.BellFiles

const bellCount = 3

func (p *Page) bells() [bellCount]*Bell {
	return [...]*Bell{&p.HostBell, &p.PluginBell, &p.StandbyBell}
}

// NewBells returns the files of a page's bells, for both sides to attach.
func NewBells() ([]platform.File, error) {
	var files []platform.File
	for range bellCount {
		more, err := platform.NewBell()
		if err != nil {
			CloseAll(files)
			return nil, err
		}
		files = append(files, more...)
	}
	return files, nil
}

// CloseAll closes files that will not be attached after all.
func CloseAll(files []platform.File) {
	for _, file := range files {
		file.Close()
	}
}

// AttachBells takes over the files of [NewBells], and makes the bells work in this process.
func (p *Page) AttachBells(files []platform.File) {
	for i, bell := range p.bells() {
		platform.AttachBell(&bell.asleep, files[i*platform.BellFiles:][:platform.BellFiles])
	}
}

// DetachBells closes those files. It may be called again.
func (p *Page) DetachBells() {
	for _, bell := range p.bells() {
		platform.DetachBell(&bell.asleep)
	}
}

// UnmapPage lets go of a page's mapping, and of its bells.
func UnmapPage(mapping []byte) {
	PageAt(mapping).DetachBells()
	platform.Unmap(mapping)
}
