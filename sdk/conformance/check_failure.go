package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// slowCommands returns dispatches, with barriers between them, that each take at least a millisecond.
func (s *session) slowCommands(count int) []command {
	const workgroups = 16
	step := dispatch(churn, row(workgroups), []uint32{1 << 10}, s.buffer("churned", 4*workgroups).all())
	for ; step.constants[0] < 1<<30; step.constants[0] *= 2 {
		if min(s.time(step), s.time(step), s.time(step)) >= time.Millisecond {
			break
		}
	}
	return slices.Repeat([]command{step, barrier}, count)
}

func (s *session) time(c command) time.Duration {
	start := time.Now()
	s.must("running "+c.String(), s.run(c))
	return time.Since(start)
}

func checkWhileBusy(s *session) {
	commands := s.slowCommands(50)
	source, _ := s.findKernels()
	busy := s.submit(s.ctx, s.record(commands...), nil)
	for i := range 3 {
		code, err := s.load(source)
		s.must("loading an executable during an Execute", err)
		code.close()
		_, err = s.allocate(2 << 20 << i)
		s.must("allocating during an Execute", err)
	}
	s.must("running a long submission", busy.Wait(s.ctx))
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
	// On a busy machine the commands may be far quicker than they were timed, and end before they can be cancelled.
	const conclusive, mostRounds = 5 * time.Second, 1 << 28
	commands := s.slowCommands(10000)
	for rounds := &commands[0].constants[0]; *rounds <= mostRounds; *rounds *= 8 {
		start := time.Now()
		if s.stopsWhenCancelled(commands) {
			s.verify(commands[0])
			return
		}
		if took := time.Since(start); took > conclusive {
			s.failf("a cancelled submission went on to its last command, %v after it began", took.Round(time.Millisecond))
		}
	}
	s.failf("the kernel named churn takes no time, however many rounds it is given")
}

// stopsWhenCancelled cancels the commands once they are under way, and reports whether that kept them from their end.
func (s *session) stopsWhenCancelled(commands []command) bool {
	const longestHeadStart = 7 * time.Second
	// Work that is cancelled before it begins never reaches the driver, and so shows nothing.
	for headStart := 100 * time.Millisecond; headStart < longestHeadStart; headStart *= 4 {
		if began, ended := s.cancelAfter(headStart, commands); began {
			return !ended
		}
	}
	s.failf("a submission had not begun after several seconds")
	return false
}

func (s *session) cancelAfter(headStart time.Duration, commands []command) (began, ended bool) {
	first := s.buffer("first", 1)
	last := s.buffer("last", 1)
	restarts := s.device.Status().Restarts
	firstBefore := first.model[0]
	lastBefore := last.model[0]
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	marked := slices.Concat([]command{fill(first.all(), ^firstBefore), barrier}, commands, []command{fill(last.all(), ^lastBefore)})
	busy := s.submit(ctx, s.record(marked...), nil)
	time.Sleep(headStart)
	cancel()
	if err := busy.Wait(s.ctx); !errors.Is(err, core.ErrCancelled) {
		s.must("cancelling a long submission", err)
	}
	// This waits for the cancelled work, until that returns or core gives up and ends the process.
	s.must("waiting for cancelled work to end", s.device.Start(s.ctx))
	err := s.run(commands[0])
	if errors.Is(err, core.ErrDeviceLost) || s.device.Status().Restarts != restarts {
		s.failf("cancelled work went on until the process was lost: %v", err)
	}
	s.must("running work after a cancellation", err)
	s.must("copying a byte to the host", errors.Join(first.memory.Read(s.ctx, first.model), last.memory.Read(s.ctx, last.model)))
	return first.model[0] != firstBefore, last.model[0] != lastBefore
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
