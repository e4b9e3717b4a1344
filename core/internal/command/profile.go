package command

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

const maxSpans = 1_000_000

// Span is what a core.Span is converted from.
type Span struct {
	Kind, Name, Device string
	Start              time.Time
	Duration           time.Duration
	Provider           string
}

// Profile collects spans between Start and Stop.
type Profile struct {
	on atomic.Bool
	// mu guards spans. It is taken last.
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
	device := work.recording.link.Device()
	p.Add(Span{Kind: "queue", Name: call, Device: device, Start: work.sent, Duration: clock.Since(work.sent)})
	for _, timing := range timings {
		command := work.recording.numbered(timing.Command + 1)
		place := command.place()
		p.Add(Span{
			Kind:     cmp.Or(place.Transfer, "dispatch"),
			Name:     cmp.Or(place.Dispatch, place.Transfer),
			Device:   device,
			Start:    time.Unix(0, timing.Start),
			Duration: time.Duration(timing.Duration),
			Provider: command.taker(),
		})
	}
}
