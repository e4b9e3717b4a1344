package device

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/plugin/wire"
)

const maxSpans = 1_000_000

// Span is core.Span.
type Span struct {
	Kind     string
	Name     string
	Device   string
	Start    time.Time
	Duration time.Duration
}

// Profile collects spans between Start and Stop.
type Profile struct {
	on    atomic.Bool
	mu    sync.Mutex
	spans []Span
}

// On reports whether spans are wanted.
func (p *Profile) On() bool { return p.on.Load() }

// Start begins collecting.
func (p *Profile) Start() { p.on.Store(true) }

// Stop returns what has been collected.
func (p *Profile) Stop() []Span {
	p.mu.Lock()
	defer p.mu.Unlock()
	spans := p.spans
	p.spans = nil
	p.on.Store(false)
	return spans
}

// Add keeps a span.
func (p *Profile) Add(span Span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.On() && len(p.spans) < maxSpans {
		p.spans = append(p.spans, span)
	}
}

func (p *Profile) addSubmission(work *submission, call string, timings []wire.Timing) {
	device := work.recording.session.Device.Name
	p.Add(Span{"queue", call, device, work.sent, time.Since(work.sent)})
	for _, timing := range timings {
		place := work.recording.place(timing.Command + 1)
		p.Add(Span{cmp.Or(place.Transfer, "dispatch"), cmp.Or(place.Dispatch, place.Transfer), device, time.Unix(0, timing.Start), time.Duration(timing.Duration)})
	}
}
