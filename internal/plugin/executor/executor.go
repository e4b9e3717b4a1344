package executor

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// executor reads the submission ring and drives the device.
//
// Its threads are runners. The one that finds a submission executes it itself, so a warm call wakes no other thread.
// A device with one slot has one runner. With several slots, a runner with nothing to execute takes the first free role:
//
//   - the listener waits for the ring;
//   - the standby steps in when submissions are waiting and every other runner is executing (standby.go);
//   - the others are parked.
type executor struct {
	device hal.Device
	// asynchronous is the device again, or nil.
	asynchronous hal.Asynchronous
	info         hal.DeviceInfo
	logger       hclog.Logger
	objects      *objects
	mapping      []byte
	page         *wire.Page
	slots        []wire.Slot

	stopping atomic.Bool
	// These say whether a task is ready, and whether one may be held back, for those who wait without the lock.
	anyReady, anyHeld atomic.Bool
	runners           sync.WaitGroup // All but the first.
	stopped           chan struct{}
	// spinner and hasWork are the listener's.
	spinner wire.Spinner
	hasWork func() bool

	// mu guards the fields below. It is not held while the device executes. Of the two ring ends, only HasData and
	// CanResume may be used without it.
	mu  sync.Mutex
	in  *wire.Reader
	out *wire.Writer
	tasks
	busySlots             uint64 // A bit for each.
	completed             uint64
	lost                  bool
	listening, standingBy bool
	runnerCount, parked   int
	// recruiting is set while a runner that has been started or unparked has yet to take a role.
	recruiting bool
	unpark     sync.Cond
	handle     func(wire.Kind, []byte) error
	submit     wire.Submit
}

// startExecutor takes over the page's mapping, and the device.
func startExecutor(device hal.Device, slots int, files *inbox, mapping []byte, generation uint16, logger hclog.Logger) *executor {
	e := &executor{
		device:  device,
		info:    device.Info(),
		logger:  logger,
		objects: newObjects(device, wire.PageAt(mapping), files, logger),
		mapping: mapping,
		page:    wire.PageAt(mapping),
		stopped: make(chan struct{}),
	}
	e.asynchronous, _ = device.(hal.Asynchronous)
	e.slots = e.page.Slots()[:slots]
	e.out, e.in = e.page.PluginEnds(generation)
	e.kins = map[kind]*kin{}
	e.unpark.L = &e.mu
	e.handle = e.handleRecordLocked
	e.hasWork = func() bool { return e.in.HasData() || e.anyReady.Load() || e.stopping.Load() }
	e.runnerCount = 1
	go func() {
		defer close(e.stopped)
		e.run()
		e.runners.Wait()
		e.closeDevice() // On the thread that has executed, if there is only one.
	}()
	return e
}

func (e *executor) concurrent() bool { return len(e.slots) > 1 }

// sideBySide returns how many tasks can execute without slowing each other much.
func (e *executor) sideBySide() int {
	if e.asynchronous != nil {
		return len(e.slots)
	}
	return e.info.Concurrency
}

// run is the life of a runner.
func (e *executor) run() {
	runtime.LockOSThread()
	r := &runner{executor: e}
	e.mu.Lock()
	e.recruiting = false
	for {
		t := e.nextLocked()
		if t == nil {
			e.mu.Unlock()
			return
		}
		if e.asynchronous != nil && r.streamLocked(t) {
			continue
		}
		e.markOnDeviceLocked(t, t.err == nil)
		e.mu.Unlock()
		completion := r.execute(t)
		e.mu.Lock()
		e.busySlots &^= 1 << t.slot
		e.completeLocked(t, completion)
	}
}

// nextLocked waits for a task to execute, and gives it a slot. It returns nil when the executor stops.
func (e *executor) nextLocked() *task {
	for !e.stopping.Load() {
		e.receiveLocked()
		if e.canStartLocked() {
			return e.startLocked()
		}
		e.publishReadyLocked()
		// Only the standby looks after tasks that are held back, so its role then comes first.
		needsStandby := e.anyHeld.Load() && !e.standingBy
		switch {
		case !e.listening && e.firstReady == nil && !needsStandby:
			e.listenLocked()
		case !e.standingBy:
			e.standByLocked()
		default:
			e.parked++
			e.unpark.Wait()
			e.recruiting = false
		}
	}
	return nil
}

func (e *executor) listenLocked() {
	e.listening = true
	e.mu.Unlock()
	if !e.spinner.Spin(e.hasWork) {
		e.page.PluginBell.Sleep(e.hasWork, 0)
	}
	e.mu.Lock()
	e.listening = false
}

func (e *executor) receiveLocked() {
	if !e.in.HasData() {
		return
	}
	if err := e.in.Receive(e.handle); err != nil {
		// Only a wild write can cause this. The host reports the panic as the plugin's crash.
		panic(fmt.Errorf("the submission ring is damaged: %w", err))
	}
}

func (e *executor) handleRecordLocked(kind wire.Kind, payload []byte) error {
	if kind != wire.KindSubmit {
		return e.objects.handleRecord(kind, payload)
	}
	if err := e.submit.Decode(payload); err != nil {
		return err
	}
	e.admitLocked(&e.submit)
	return nil
}

// replyLocked sends a completion, and waits if the ring is full.
func (e *executor) replyLocked(completion *wire.Completion) {
	e.out.Add(completion)
	for {
		if err := e.out.Flush(); err != nil {
			panic(fmt.Errorf("the completion ring is damaged: %w", err))
		}
		if e.out.Backlog() == 0 || e.stopping.Load() {
			return
		}
		e.page.PluginBell.Sleep(func() bool { return e.out.CanResume() || e.stopping.Load() }, 0)
	}
}

// stop cancels all work, and returns once the device is closed.
func (e *executor) stop() {
	e.stopping.Store(true)
	for i := range e.page.Cancel {
		e.page.Cancel[i].Store(1)
	}
	e.page.PluginBell.Ring()
	e.page.StandbyBell.Ring()
	e.mu.Lock()
	e.unpark.Broadcast()
	e.mu.Unlock()
	<-e.stopped
	wire.UnmapPage(e.mapping)
}

func (e *executor) closeDevice() {
	e.objects.releaseAll()
	if err := e.device.Close(); err != nil {
		e.logger.Warn("cannot close the device", "error", err)
	}
}
