package executor

import (
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// executor is the thread that reads the submission ring and drives the device.
type executor struct {
	device   hal.Device
	limits   hal.Limits
	files    *inbox
	logger   hclog.Logger
	mapping  []byte
	page     *wire.Page
	out      *wire.Writer
	in       *wire.Reader
	stopping atomic.Bool
	stopped  chan struct{}

	objects map[uint64]io.Closer
	failed  []uint64 // Submissions that did not succeed, until the host has acknowledged them.

	// These are reused, so that a warm submission allocates nothing.
	submit     wire.Submit
	table      []hal.Range
	work       hal.Submission
	completion wire.Completion

	mu      sync.Mutex
	adopted map[uint64]io.Closer
}

func startExecutor(device hal.Device, files *inbox, mapping []byte, generation uint16, logger hclog.Logger) *executor {
	e := &executor{
		device: device, limits: device.Info().Limits, files: files, logger: logger, mapping: mapping, page: wire.PageAt(mapping),
		stopped: make(chan struct{}), objects: map[uint64]io.Closer{}, adopted: map[uint64]io.Closer{},
	}
	e.out, e.in = e.page.PluginEnds(generation)
	go e.run()
	return e
}

func (e *executor) run() {
	runtime.LockOSThread()
	defer close(e.stopped)
	defer e.closeDevice()
	var spinner wire.Spinner
	handle := e.handle
	ready := func() bool { return e.in.HasData() || e.stopping.Load() }
	for !e.stopping.Load() {
		if !spinner.Spin(ready) {
			e.page.PluginBell.Sleep(ready, 0)
		}
		if err := e.in.Receive(handle); err != nil {
			// Only a wild write can cause this. The host reports the panic as the plugin's crash.
			panic(fmt.Errorf("the submission ring is damaged: %w", err))
		}
	}
}

func (e *executor) stop() {
	e.stopping.Store(true)
	for i := range e.page.Cancel {
		e.page.Cancel[i].Store(1)
	}
	e.page.PluginBell.Ring()
	<-e.stopped
	shm.Unmap(e.mapping)
}

func (e *executor) closeDevice() {
	e.collect()
	for id := range e.objects {
		e.release(id)
	}
	if err := e.device.Close(); err != nil {
		e.logger.Warn("cannot close the device", "error", err)
	}
}

func (e *executor) handle(kind wire.Kind, payload []byte) error {
	switch kind {
	case wire.KindSubmit:
		if err := e.submit.Decode(payload); err != nil {
			return err
		}
		return e.reply(e.execute())
	case wire.KindDefine:
		var record wire.Define
		if err := record.Decode(payload); err != nil {
			return err
		}
		e.objects[record.ID] = e.define(record.Commands)
		return nil
	case wire.KindMap:
		var record wire.Map
		if err := record.Decode(payload); err != nil {
			return err
		}
		e.objects[record.Segment] = e.mapSegment(record)
		return nil
	case wire.KindSeal:
		id, err := wire.DecodeID(payload)
		if s, ok := e.lookup(id).(*segment); ok && s.host != nil && s.err == nil {
			s.err = shm.MakeReadOnly(s.host)
		}
		return err
	case wire.KindRelease:
		id, err := wire.DecodeID(payload)
		e.release(id)
		return err
	}
	return fmt.Errorf("unknown record kind %d", kind)
}

func (e *executor) reply(completion *wire.Completion) error {
	e.out.Add(completion)
	for {
		if err := e.out.Flush(); err != nil || e.out.Backlog() == 0 || e.stopping.Load() {
			return err
		}
		e.page.PluginBell.Sleep(func() bool { return e.out.CanResume() || e.stopping.Load() }, 0)
	}
}
