package gpu

import (
	"errors"
	"time"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/clock"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// window is how many operations are queued between two events. At most two windows are in flight. That is enough to
// keep the GPU busy, bounds what runs on after a cancellation, and keeps the library's own queue from filling, at which
// point it would spin.
const window = 128

// progress is what a submission has queued since it was last seen to have nothing under way.
type progress struct {
	// queued counts the operations. If marked is set, it leaves out those before the stream's events[0].
	queued int
	marked bool
	// command and lastDispatch are indexes of the latest command, and of the latest of the dispatches.
	command, lastDispatch int
	dispatches            int
}

// stream is one queue of a device. One thread at a time uses it, and nothing in it allocates.
//
// It is non-blocking, and every operation names it. So nothing runs on the library's default stream, and streams are
// ordered only by core, which starts work on one once it has finished what that needs on any other.
type stream struct {
	device  *device
	library *Library
	symbols *Symbols
	handle  uintptr
	lane    *hal.Lane

	spin        time.Duration
	synchronous bool

	// progress is that of the submission which the current call is about.
	progress
	// events[0] marks the end of the previous window. The other is free.
	events  [2]uintptr
	flights flights

	args [11]uintptr
	// A launch takes a pointer to each of its kernel's parameters. A 32-bit one is the low half of its value.
	values     [maxBindings + maxConstants]uintptr
	parameters [maxBindings + maxConstants]*uintptr
}

func (s *stream) open(d *device, slot int, settings hal.Settings) error {
	s.device = d
	s.library = d.library
	s.symbols = d.symbols
	s.spin = settings.Options.Duration(spinOption)
	s.synchronous = settings.Options.Bool(synchronousOption)
	s.lane = new(hal.Lane)
	if slot < len(settings.Lanes) {
		s.lane = &settings.Lanes[slot]
	}
	s.lane.Slot = uint32(slot)
	for i := range s.parameters {
		s.parameters[i] = &s.values[i]
	}
	var handle uintptr
	if err := s.library.Call(s.symbols.StreamCreate, uintptr(unsafe.Pointer(&handle)), abi.StreamNonBlocking); err != nil {
		return err
	}
	s.handle = handle
	const flags = abi.EventBlockingSync | abi.EventDisableTiming
	for _, event := range s.allEvents() {
		if err := s.library.Call(s.symbols.EventCreate, uintptr(unsafe.Pointer(&handle)), flags); err != nil {
			return err
		}
		*event = handle
	}
	return nil
}

func (s *stream) allEvents() []*uintptr {
	events := []*uintptr{&s.events[0], &s.events[1]}
	for i := range s.flights.ring {
		events = append(events, &s.flights.ring[i].event)
	}
	return events
}

// close destroys whatever open made.
func (s *stream) close() error {
	var err error
	for _, event := range s.allEvents() {
		if *event != 0 {
			err = errors.Join(err, s.do(s.symbols.EventDestroy, *event))
		}
	}
	if s.handle != 0 {
		err = errors.Join(err, s.do(s.symbols.StreamDestroy, s.handle))
	}
	return err
}

// invoke makes a call whose arguments point to nothing on a Go stack.
func (s *stream) invoke(symbol string, args ...uintptr) Result {
	return Result(s.library.functions[symbol].CallWith(s.args[:copy(s.args[:], args)]))
}

func (s *stream) do(symbol string, args ...uintptr) error {
	return s.library.check(symbol, s.invoke(symbol, args...))
}

// makeCurrent begins each call from core, since any thread may make it. The thread must be locked.
func (s *stream) makeCurrent() error { return s.do(s.symbols.ContextSetCurrent, s.device.context) }

// enqueue makes a call that adds an operation to the stream.
func (s *stream) enqueue(symbol string, args ...uintptr) error {
	s.queued++ // Even a call that fails may have queued a part of its work.
	return s.do(symbol, args...)
}

// pace follows each command. It waits if the host is too far ahead of the GPU.
func (s *stream) pace() error {
	if s.synchronous {
		return s.wait()
	}
	if s.queued < window {
		return nil
	}
	if err := s.do(s.symbols.EventRecord, s.events[1], s.handle); err != nil {
		return err
	}
	if s.marked {
		if err := s.await(s.events[0]); err != nil {
			return err
		}
	}
	s.events[0], s.events[1] = s.events[1], s.events[0]
	s.marked = true
	s.queued = 0
	return nil
}

func (s *stream) idle() bool { return s.queued == 0 && !s.marked }

func (s *stream) becomeIdle() {
	s.device.dispatches.Add(int64(-s.dispatches))
	s.queued = 0
	s.marked = false
	s.dispatches = 0
}

// wait returns when everything queued is complete.
func (s *stream) wait() error {
	if s.idle() {
		return nil
	}
	if err := s.do(s.symbols.EventRecord, s.events[1], s.handle); err != nil {
		return err
	}
	if err := s.await(s.events[1]); err != nil {
		return err
	}
	s.becomeIdle()
	return nil
}

// await polls an event for a short while, since waking from sleep takes longer than a small kernel, and then sleeps.
func (s *stream) await(event uintptr) error {
	for start := clock.Now(); clock.Since(start) < s.spin; {
		if result := s.invoke(s.symbols.EventQuery, event); result != abi.NotReady {
			return s.library.check(s.symbols.EventQuery, result)
		}
	}
	return s.do(s.symbols.EventSynchronize, event)
}

// drain follows a failure, and makes sure that nothing is still running. If that cannot be done, the device is lost,
// whatever the failure's code.
func (s *stream) drain(cause error) error {
	defer s.becomeIdle()
	if errors.Is(cause, hal.DeviceLost) || s.wait() == nil {
		return cause
	}
	err := s.do(s.symbols.StreamSynchronize, s.handle) // The last resort, since it spins.
	switch {
	case err == nil:
		return cause
	case resultOf(err) == resultOf(cause):
		return hal.Errorf(hal.DeviceLost, "%w", cause)
	}
	return hal.Errorf(hal.DeviceLost, "%w; after that, %s", cause, err.Error())
}
