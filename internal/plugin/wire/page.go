package wire

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	// Window is the most submissions that a plugin holds at once.
	Window = 1024
	// MaxSlots is the most submissions that a plugin executes at once.
	MaxSlots = 64
	// PageSize is the size of a [Page].
	PageSize = int64(unsafe.Sizeof(Page{}))
)

// Page is the memory that a host and one plugin share for control. Either side may find anything in it.
// Fields that different sides write are 128 bytes apart, which keeps them off one cache line.
type Page struct {
	HostBell, PluginBell     Bell
	Submissions, Completions Cursors
	// Running and Base are those of the first [Slot]. The other slots follow: see [Page.Slots].
	Running atomic.Uint64
	Base    atomic.Uint32
	_       [MaxSlots*unsafe.Sizeof(Slot{}) - 12]byte
	// StandbyBell is rung for a submission that need not wait for those in flight. It is part of [FeatureConcurrent].
	StandbyBell Bell
	// Requests is part of [FeatureRequestSlots].
	Requests [MaxSlots]RequestSlot
	// OnDevice has the submissions that an asynchronous device has been given and has not finished.
	// It stays as it is once the device is lost.
	OnDevice SubmissionSet
	_        [4096 - 8*128 - MaxSlots*(unsafe.Sizeof(Slot{})+unsafe.Sizeof(RequestSlot{}))]byte
	// Cancel has the cancel word of each submission, at its id modulo Window.
	Cancel [Window]atomic.Uint32
	Lanes  [hal.MaxLanes]hal.Lane

	CompletionData [64 << 10]byte
	SubmissionData [256 << 10]byte
}

// Slot is a submission that the plugin is executing. A plugin without [FeatureConcurrent] uses only the first.
type Slot struct {
	// Running is the submission's id, or 0.
	Running atomic.Uint64
	// Base is the index in its recording of the first command that the driver was given, from which lanes count.
	Base atomic.Uint32
	// Panicked is set if the driver panicked while it executed this submission.
	Panicked atomic.Uint32
}

// SubmissionSet has a bit for each submission, at its id modulo [Window].
type SubmissionSet [Window / 64]atomic.Uint64

// Set puts a submission in the set, or takes it out.
func (s *SubmissionSet) Set(id uint64, in bool) {
	word := &s[id%Window/64]
	if in {
		word.Or(1 << (id % 64))
	} else {
		word.And(^(1 << (id % 64)))
	}
}

// Has reports whether a submission is in the set.
func (s *SubmissionSet) Has(id uint64) bool { return s[id%Window/64].Load()>>(id%64)&1 != 0 }

// RequestSlot is a control request that the driver is serving.
type RequestSlot struct {
	// ID is the request's, or 0.
	ID atomic.Uint64
	// Panicked is set if the driver panicked in it.
	Panicked atomic.Uint32
}

// UpkeepID stands in a [RequestSlot] while the driver closes or pins something, which no request has asked for.
const UpkeepID = math.MaxUint64

// ClaimRequest marks a request as being served. It returns nil if no slot is free.
func (p *Page) ClaimRequest(id uint64) *RequestSlot {
	for i := range p.Requests {
		if slot := &p.Requests[i]; slot.ID.CompareAndSwap(0, id) {
			return slot
		}
	}
	return nil
}

// FindRequest returns the slot of a request, or nil.
func (p *Page) FindRequest(id uint64) *RequestSlot {
	for i := range p.Requests {
		if slot := &p.Requests[i]; slot.ID.Load() == id {
			return slot
		}
	}
	return nil
}

// Slots returns the page's slots.
func (p *Page) Slots() *[MaxSlots]Slot { return (*[MaxSlots]Slot)(unsafe.Pointer(&p.Running)) }

// PageAt returns the page that data maps.
func PageAt(data []byte) *Page { return (*Page)(unsafe.Pointer(&data[:PageSize][0])) }

// HostEnds returns the host's ends of the two rings.
func (p *Page) HostEnds(generation uint16) (*Writer, *Reader) {
	return newWriter(&p.Submissions, p.SubmissionData[:], &p.PluginBell, generation),
		newReader(&p.Completions, p.CompletionData[:], &p.PluginBell, generation, maxCompletion)
}

// PluginEnds returns the plugin's ends of the two rings.
func (p *Page) PluginEnds(generation uint16) (*Writer, *Reader) {
	return newWriter(&p.Completions, p.CompletionData[:], &p.HostBell, generation),
		newReader(&p.Submissions, p.SubmissionData[:], &p.HostBell, generation, maxSubmission)
}
