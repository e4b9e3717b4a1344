package wire

import "github.com/ireerun/ireerun/internal/status"

// Kind tells records apart.
type Kind uint16

// The kinds of record. All but the last go from the host to the plugin. A record may grow fields at its end.
const (
	KindMap Kind = 1 + iota
	KindSeal
	KindRelease
	KindDefine
	KindSubmit
	KindCompletion
)

// Map makes the descriptor tagged Segment a segment of host memory. If that fails, so does the work that uses it.
type Map struct {
	Segment  uint64
	Size     int64
	Writable bool
	// Address is where the segment must be mapped, or 0. It is part of [FeatureGuards].
	Address uint64
}

// Seal makes a segment read-only.
type Seal struct {
	Segment uint64
	// File tags a descriptor of the same memory that gives no right to write, or is 0. The plugin maps it in the old
	// one's place. It is part of [FeatureSandbox].
	File uint64
}

// Release ends a segment, an executable or a recording, which all have ids from one series. Unknown ids are ignored.
type Release struct{ ID uint64 }

// Op is what a command does.
type Op uint32

// The operations, with the ranges that each has.
const (
	OpBarrier          Op = iota
	OpFill                // target; Words holds the pattern and its size
	OpUpdate              // target; Data is the source
	OpCopy                // source, target
	OpDispatch            // bindings; Words holds the constants
	OpDispatchIndirect    // as OpDispatch, and last the 12 bytes of the grid
)

// ToEnd is the length of a range that takes the rest of what its slot is given.
const ToEnd = -1

// Range is bytes of a segment. In a recording Segment may be 0: Offset then counts from what a submission puts in Slot.
type Range struct {
	Segment        uint64
	Slot           uint32
	Offset, Length int64
}

// Command is one step of a recording.
type Command struct {
	Op         Op
	Executable uint64
	Export     uint32
	Grid       [3]uint32
	Words      []uint32
	Ranges     []Range
	Data       []byte
}

// Define stores a recording for any number of submissions.
type Define struct {
	ID       uint64
	Commands []Command
}

// Submit runs a recording. Ids start at 1 and rise, and no two in flight are equal modulo [Window].
// Without [FeatureConcurrent] they rise by 1.
type Submit struct {
	ID, Recording uint64
	// Acknowledged is an id up to which the host has seen every completion. No later submission is After one of those.
	Acknowledged uint64
	// Timed asks for the Timings of the commands.
	Timed bool
	// After lists earlier submissions. If any failed, was cancelled or was skipped, this one is skipped.
	After []uint64
	Table []Range

	// Behind lists earlier submissions that must end first, however they end.
	// It matters only with [FeatureConcurrent], and a host without that may leave it out.
	Behind []uint64
}

// Completion answers each Submit: in order, unless the device has several slots.
type Completion struct {
	ID   uint64
	Code status.Code
	// Command is 1 plus the index of the command that failed, or 0.
	Command      uint32
	HasWorkgroup bool
	Workgroup    [3]uint32
	// Requested is the size of a mapping that failed.
	Requested int64
	Message   string
	Timings   []Timing
	// Address is that of the bad access that lost the device, or 0. It is part of [FeatureGuards].
	Address uint64
}

// Timing is when a command began, in nanoseconds since 1970, and how many it took.
type Timing struct {
	Command         uint32
	Start, Duration int64
}

func (*Map) kind() Kind        { return KindMap }
func (*Seal) kind() Kind       { return KindSeal }
func (*Release) kind() Kind    { return KindRelease }
func (*Define) kind() Kind     { return KindDefine }
func (*Submit) kind() Kind     { return KindSubmit }
func (*Completion) kind() Kind { return KindCompletion }

func (m *Map) appendTo(b []byte) []byte {
	return encoder(b).u64(m.Segment).i64(m.Size).flag(m.Writable).optional(m.Address)
}

// Decode reads a payload.
func (m *Map) Decode(payload []byte) error {
	d := decoder{rest: payload}
	*m = Map{Segment: d.u64(), Size: d.i64(), Writable: d.flag(), Address: d.optional()}
	return d.err()
}

func (s *Seal) appendTo(b []byte) []byte { return encoder(b).u64(s.Segment).optional(s.File) }

// Decode reads a payload.
func (s *Seal) Decode(payload []byte) error {
	d := decoder{rest: payload}
	*s = Seal{Segment: d.u64(), File: d.optional()}
	return d.err()
}

func (r *Release) appendTo(b []byte) []byte { return encoder(b).u64(r.ID) }

// DecodeID reads the payload of a Release.
func DecodeID(payload []byte) (uint64, error) {
	d := decoder{rest: payload}
	id := d.u64()
	return id, d.err()
}

func (def *Define) appendTo(b []byte) []byte {
	e := encoder(b).u64(def.ID).count(len(def.Commands))
	for i := range def.Commands {
		c := &def.Commands[i]
		e = e.u32(uint32(c.Op)).u64(c.Executable).u32(c.Export).triple(c.Grid).count(len(c.Words))
		for _, word := range c.Words {
			e = e.u32(word)
		}
		e = append(e.ranges(c.Ranges).count(len(c.Data)), c.Data...)
	}
	return e
}

// Decode reads a payload, and keeps no reference to it.
func (def *Define) Decode(payload []byte) error {
	const smallestCommand = 40
	d := decoder{rest: payload}
	def.ID = d.u64()
	def.Commands = make([]Command, d.count(smallestCommand))
	for i := range def.Commands {
		c := Command{Op: Op(d.u32()), Executable: d.u64(), Export: d.u32(), Grid: d.triple(), Words: make([]uint32, d.count(4))}
		for j := range c.Words {
			c.Words[j] = d.u32()
		}
		c.Ranges = d.ranges(nil)
		c.Data = append(c.Data, d.take(d.count(1))...)
		def.Commands[i] = c
	}
	return d.err()
}

func (s *Submit) appendTo(b []byte) []byte {
	return encoder(b).u64(s.ID).u64(s.Recording).u64(s.Acknowledged).flag(s.Timed).ids(s.After).ranges(s.Table).ids(s.Behind)
}

// Decode reads a payload, reusing s's slices.
func (s *Submit) Decode(payload []byte) error {
	d := decoder{rest: payload}
	*s = Submit{
		ID:           d.u64(),
		Recording:    d.u64(),
		Acknowledged: d.u64(),
		Timed:        d.flag(),
		After:        d.ids(s.After[:0]),
		Table:        d.ranges(s.Table[:0]),
		Behind:       s.Behind[:0],
	}
	if len(d.rest) > 0 {
		s.Behind = d.ids(s.Behind)
	}
	return d.err()
}

func (c *Completion) appendTo(b []byte) []byte {
	e := encoder(b).u64(c.ID).u32(uint32(c.Code)).u32(c.Command).flag(c.HasWorkgroup).triple(c.Workgroup).i64(c.Requested)
	e = append(e.count(len(c.Message)), c.Message...).count(len(c.Timings))
	for _, t := range c.Timings {
		e = e.u32(t.Command).i64(t.Start).i64(t.Duration)
	}
	return e.optional(c.Address)
}

// Decode reads a payload.
func (c *Completion) Decode(payload []byte) error {
	const timingSize = 20
	d := decoder{rest: payload}
	*c = Completion{
		ID: d.u64(), Code: status.Code(d.u32()), Command: d.u32(), HasWorkgroup: d.flag(), Workgroup: d.triple(),
		Requested: d.i64(), Message: Clip(string(d.take(d.count(1)))),
	}
	for range d.count(timingSize) {
		c.Timings = append(c.Timings, Timing{Command: d.u32(), Start: d.i64(), Duration: d.i64()})
	}
	c.Address = d.optional()
	return d.err()
}
