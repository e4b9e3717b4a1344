package conformance

import (
	"errors"
	"fmt"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/rawdevice"
)

func failureChecks() []check {
	return []check{
		{"busy/other-methods", "LoadExecutable, Allocate and Close work during an Execute, and do not disturb it", checkWhileBusy},
		{"busy/independent", "submissions that wait for nothing each get their own results, in whatever order they run", checkOverlapping},
		{"busy/cancel", "once Submission.Cancel is set, Execute starts nothing new and returns", checkCancel},
		{
			"failure/out-of-memory",
			"an allocation that cannot fit fails with ResourceExhausted, and the device goes on working",
			checkOutOfMemory,
		},
		{"failure/kernel", "a kernel's failure is reported, against its own command, and later work runs", checkKernelFailure},
	}
}

func checkWhileBusy(s *session) {
	commands := s.slowCommands(50)
	source, _ := s.findKernels()
	busy := s.submit(s.ctx, s.record(commands...), nil)
	ended := make(chan error, 1)
	go func() { ended <- busy.Wait(s.ctx) }()
	// Loads go on to the end, since the first few may all come before the Execute.
	const allocations = 3
	for i := 0; i < allocations || len(ended) == 0; i++ {
		code, err := s.load(source)
		s.must("loading an executable during an Execute", err)
		code.close()
		if i < allocations {
			_, err = s.allocate(2 << 20 << i)
			s.must("allocating during an Execute", err)
		} else {
			time.Sleep(10 * time.Millisecond)
		}
	}
	s.must("running a long submission", <-ended)
	commands[0].apply(nil)
	s.compare("a long submission")
}

// checkOverlapping runs one recording many times over, with other buffers, while a long submission is under way.
func checkOverlapping(s *session) {
	const runs, count = 8, 1 << 14
	slow := s.slowCommands(50)
	slot := func(i int) span { return span{slot: i, length: 4 * count} }
	commands := []command{
		dispatch(scaleAdd, row(count), []uint32{5, 9}, slot(0), slot(0), slot(1)), barrier,
		copyTo(slot(0), slot(1)),
	}
	recording := s.record(commands...)
	tables := make([][]*buffer, runs)
	for i := range tables {
		tables[i] = []*buffer{s.buffer(fmt.Sprint("input ", i), 4*count), s.buffer(fmt.Sprint("output ", i), 4*count)}
	}
	all := []rawdevice.Work{s.submit(s.ctx, s.record(slow...), nil)}
	slow[0].apply(nil)
	for _, table := range tables {
		all = append(all, s.submit(s.ctx, recording, nil, table...))
	}
	for _, work := range all {
		s.must("running independent submissions", work.Wait(s.ctx))
	}
	for _, table := range tables {
		for _, c := range commands {
			c.apply(table)
		}
	}
	s.compare("independent submissions")
}

func checkCancel(s *session) {
	commands := s.slowCommands(endless)
	if stopped, took := s.interrupt(commands, func() {}); !stopped {
		s.failf("a cancelled submission went on to its last command, %v later", took.Round(time.Millisecond))
	}
	s.verify(commands[0])
}

func checkOutOfMemory(s *session) {
	// With memory of its own it is the driver that must refuse, so core's limit is lifted out of the way.
	limit, size := int64(64<<20), int64(128<<20)
	if s.raw.PrivateMemory() {
		limit = 1 << 62
		size = 2 * s.info.MemoryBytes
		if size <= 0 {
			size = 1 << 46
		}
	}
	runtime, err := s.openAgain(func(c *core.DeviceConfig) { c.MemoryLimit = limit })
	s.must("opening the device with another memory limit", err)
	s.attach(runtime.Devices()[0])
	for range 2 {
		if _, err := s.allocate(size); err == nil {
			s.failf("allocating %d bytes, which cannot fit, succeeded", size)
		} else if !errors.Is(err, core.ErrOutOfMemory) {
			s.failf("allocating %d bytes, which cannot fit, gave: %v", size, err)
		}
	}
	s.stillWorks()
}

func checkKernelFailure(s *session) {
	const pastAnyMemory = 52
	if s.config.Devices[0].InProcess {
		s.skipf("the driver runs inside this process, which a kernel's fault would end")
	}
	s.useKernelsThatCanFail()
	out := s.buffer("out", 4)
	harmless := dispatch(mark, row(1), nil, out.all())
	failing := s.record(harmless, barrier, dispatch(fail, row(1), []uint32{pastAnyMemory}, out.all()))
	dependent := s.record(harmless)
	err := s.submit(s.ctx, dependent, s.submit(s.ctx, failing, nil)).Wait(s.ctx)
	if err == nil {
		s.failf("a submission ran the kernel named fail, yet it succeeded, and so did the one that depended on it")
	}
	s.must("waiting for the kernel named fail", s.ctx.Err())
	if blamed := blamedDispatch(err); blamed != "" && blamed != fail.name {
		s.failf("the failure of the kernel named fail was put down to %s: %v", blamed, err)
	}
	s.attach(s.device)
	s.stillWorks()
	s.verify(dispatch(mark, row(1), nil, s.buffer("after", 4).all()))
}

// blamedDispatch returns the kernel that an error names. A driver need not name any.
func blamedDispatch(err error) string {
	if crash, ok := errors.AsType[*core.CrashError](err); ok {
		return crash.Dispatch
	}
	if failure, ok := errors.AsType[*core.DispatchError](err); ok {
		return failure.Dispatch
	}
	return ""
}
