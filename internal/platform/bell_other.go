//go:build !linux || ireerun_portable

package platform

import (
	"sync"
	"sync/atomic"
	"time"
)

// detachedNap is how long [Sleep] lasts on a word that has no bell, and so cannot be woken.
const detachedNap = time.Millisecond

// bell stands in for a futex. Its gong keeps one stroke until one thread takes it, so a word's sleepers must all be in
// one process. The first of them listens to the gong, and the rest wait for that one.
type bell struct {
	// mu guards the fields below.
	mu        sync.Mutex
	gong      gong
	listening bool
	// heard is closed when the listener wakes. The first to follow makes it, so a lone sleeper allocates nothing.
	heard    chan struct{}
	detached bool
}

// bells has the *bell of each *atomic.Uint32 that is attached.
var bells sync.Map

// AttachBell makes [Sleep] and [Wake] work on word, in this process. It takes over the files of [NewBell].
func AttachBell(word *atomic.Uint32, files []File) { bells.Store(word, &bell{gong: gongOf(files)}) }

// DetachBell undoes [AttachBell], if that has not been done. Call it before the word is unmapped.
func DetachBell(word *atomic.Uint32) {
	found, ok := bells.LoadAndDelete(word)
	if !ok {
		return
	}
	b := found.(*bell)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.detached = true
	if b.listening {
		b.gong.strike() // The listener closes it.
	} else {
		b.gong.close()
	}
}

// Sleep blocks while word is value, until a Wake or for at most timeout if that is not zero. It may return early.
func Sleep(word *atomic.Uint32, value uint32, timeout time.Duration) {
	found, ok := bells.Load(word)
	if !ok {
		Nap(detachedNap)
		return
	}
	b := found.(*bell)
	b.mu.Lock()
	switch {
	case b.detached || word.Load() != value:
		b.mu.Unlock()
	case b.listening:
		if b.heard == nil {
			b.heard = make(chan struct{})
		}
		heard := b.heard
		b.mu.Unlock()
		follow(heard, timeout)
	default:
		b.listening = true
		b.mu.Unlock()
		b.listen(timeout)
	}
}

func (b *bell) listen(timeout time.Duration) {
	b.gong.listen(timeout)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listening = false
	if b.heard != nil {
		close(b.heard)
		b.heard = nil
	}
	if b.detached {
		b.gong.close()
	}
}

func follow(heard <-chan struct{}, timeout time.Duration) {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case <-heard:
	case <-expired:
	}
}

// Wake ends every Sleep on word, in any process.
func Wake(word *atomic.Uint32) {
	found, ok := bells.Load(word)
	if !ok {
		return
	}
	b := found.(*bell)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.detached {
		b.gong.strike()
	}
}

// Nap sleeps for a short time.
func Nap(duration time.Duration) { time.Sleep(duration) }
