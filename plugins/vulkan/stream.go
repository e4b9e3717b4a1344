package vulkan

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/vulkan/internal/vk"
)

// queue is one of the device's. Several streams may share it.
type queue struct {
	mu     sync.Mutex // Is held during a submission.
	handle vk.Handle
}

// stream runs batches in order. One thread uses it at a time, and a batch that is kept makes it allocate nothing.
type stream struct {
	device      *device
	queue       *queue
	lane        *hal.Lane
	window      int
	spin        time.Duration
	synchronous bool

	// flights are the batches that have been submitted and not waited for, oldest first.
	flights []flight
	// staging is what large transfers take turns to pass through. Each is made when it is first needed.
	staging [2]*buffer
	// stagedBytes is how much of each has been used since it was last cleared.
	stagedBytes [2]int64

	key  []uint64
	args [5]uintptr
}

type flight struct {
	batch *batch
	// kept is set if the batch belongs to a recording.
	kept bool
}

func newStream(d *device, slot int, q *queue) *stream {
	options := d.settings.Options
	s := &stream{
		device:      d,
		queue:       q,
		lane:        new(hal.Lane),
		window:      discreteWindow,
		spin:        options.Duration(spinOption),
		synchronous: options.Bool(synchronousOption),
	}
	if slot < len(d.settings.Lanes) {
		s.lane = &d.settings.Lanes[slot]
	}
	s.lane.Slot = uint32(slot)
	switch {
	case s.synchronous:
		s.window = 1
	case d.physical.isSoftware():
		s.window = softwareWindow
	case d.physical.sharesHostMemory():
		s.window = integratedWindow
	}
	return s
}

// call makes a call whose arguments point to nothing on a Go stack.
func (s *stream) call(f *vk.Function, args ...uintptr) vk.Result {
	return f.Quick(s.args[:copy(s.args[:], args)])
}

// submit leaves nothing of the batch under way if it fails.
func (s *stream) submit(f flight) error {
	d := s.device
	b := f.batch
	s.flights = append(s.flights, f)
	s.noteDispatch() // A software device may fault before the call has returned.
	submit := &d.vk.QueueSubmit
	s.queue.mu.Lock()
	result := s.call(submit, uintptr(s.queue.handle), 1, uintptr(unsafe.Pointer(&b.submit)), uintptr(b.fence))
	s.queue.mu.Unlock()
	if result == vk.Success {
		return nil
	}
	s.flights = s.flights[:len(s.flights)-1]
	s.noteDispatch()
	s.release(f)
	return d.withMemoryState(submit.Check(result))
}

// dispatchesInFlight returns how many there are.
func (s *stream) dispatchesInFlight() int {
	count := 0
	for _, f := range s.flights {
		count += f.batch.dispatches
	}
	return count
}

// noteDispatch leaves a breadcrumb, if a fault can only be one dispatch's. The index counts in the oldest submission.
func (s *stream) noteDispatch() {
	s.lane.Command = 0
	if len(s.flights) == 1 && s.flights[0].batch.dispatches == 1 {
		s.lane.Command = uint32(s.flights[0].batch.lastDispatch) + 1
	}
}

// awaitOldest returns when the oldest batch is complete. If it cannot be waited for, the device is lost.
func (s *stream) awaitOldest() error {
	oldest := s.flights[0]
	err := s.awaitFence(oldest.batch)
	if err != nil {
		err = s.blame(err)
	}
	s.flights = slices.Delete(s.flights, 0, 1)
	s.noteDispatch()
	if err == nil {
		s.release(oldest)
	}
	return err
}

// awaitFence polls for a short while, since waking from sleep takes longer than a small kernel, and then sleeps.
func (s *stream) awaitFence(b *batch) error {
	commands := s.device.vk
	device := uintptr(s.device.handle)
	fences := uintptr(unsafe.Pointer(&b.fence))
	asked := &commands.GetFenceStatus
	result := vk.NotReady
	for start := uptime(); result == vk.NotReady && uptime()-start < s.spin; {
		result = s.call(asked, device, uintptr(b.fence))
	}
	// With a positive result, a driver has cut the wait short.
	for result > vk.Success {
		const forAll, forever = 1, math.MaxUint64
		asked = &commands.WaitForFences
		result = s.call(asked, device, 1, fences, forAll, forever)
	}
	if err := asked.Check(result); err != nil {
		return err
	}
	return commands.ResetFences.Check(s.call(&commands.ResetFences, device, 1, fences))
}

// blame makes a lost device of a failed wait, and names the dispatch if only one can have caused it.
func (s *stream) blame(err error) error {
	if !errors.Is(err, hal.DeviceLost) {
		err = hal.Errorf(hal.DeviceLost, "%s", s.device.withMemoryState(err).Error())
	}
	if s.lane.Command != 0 {
		return &hal.CommandError{Command: int(s.lane.Command) - 1, Err: err}
	}
	if count := s.dispatchesInFlight(); count > 1 {
		return fmt.Errorf("%w; %d dispatches were in flight, which the device option %s = true tells apart", err, count, synchronousOption)
	}
	return err
}

func (s *stream) drain() error {
	for len(s.flights) > 0 {
		if err := s.awaitOldest(); err != nil {
			s.abandon()
			return err
		}
	}
	return nil
}

// abandon forgets the batches of a lost device, whose process is about to end.
func (s *stream) abandon() {
	s.flights = s.flights[:0]
	s.noteDispatch()
}

// release ends the use of a batch that is not in flight.
func (s *stream) release(f flight) {
	if s.device.settings.ZeroMemory {
		for _, u := range f.batch.uploads {
			clear(u.place.bytes())
		}
	}
	if !f.kept {
		s.device.batches.giveBack(f.batch)
	}
}

func (s *stream) destroy() {
	for _, b := range s.staging {
		if b != nil {
			b.destroy()
		}
	}
}
