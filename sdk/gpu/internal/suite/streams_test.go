//go:build large && linux

package suite

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// holdKernels keeps every kernel from ending until release is called. A driver that waits for one fails the test.
func (m *machine) holdKernels() (release func()) {
	m.write("hold", "0")
	remove := func() { _ = os.Remove(filepath.Join(m.folder, "hold")) } // It may be gone.
	watchdog := time.AfterFunc(30*time.Second, func() {
		m.t.Error("something waited for a kernel that was held")
		remove()
	})
	release = func() {
		watchdog.Stop()
		remove()
	}
	m.t.Cleanup(release)
	return release
}

func (m *machine) await(what string, reached func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !reached(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("gave up waiting until %s; the launches are %q", what, m.trace("launch"))
		}
	}
}

// awaitTrace returns once the trace has a number of lines that start with prefix.
func (m *machine) awaitTrace(prefix string, count int) {
	m.t.Helper()
	m.await(fmt.Sprintf("%d lines start with %q", count, prefix), func() bool { return len(m.trace(prefix)) >= count })
}

func (b *bench) streams() hal.Asynchronous { return b.device.(hal.Asynchronous) }

func submission(slot int, commands ...hal.Command) *hal.Submission {
	return &hal.Submission{Commands: commands, Slot: slot, Cancel: new(atomic.Uint32)}
}

func (b *bench) start(slot int, commands ...hal.Command) *hal.Submission {
	b.t.Helper()
	work := submission(slot, commands...)
	if started, err := b.streams().Start(work); !started || err != nil {
		b.t.Fatalf("Start gives %t, %v", started, err)
	}
	return work
}

func (b *bench) wantDeclined(what string, commands ...hal.Command) {
	b.t.Helper()
	before := len(b.trace("call"))
	if started, err := b.streams().Start(submission(0, commands...)); started || err != nil || len(b.trace("call")) != before {
		b.t.Errorf("for %s, Start gives %t, %v after the calls %q", what, started, err, b.trace("call")[before:])
	}
}

func (b *bench) set(offset int64, value uint32) *hal.Fill {
	return &hal.Fill{Target: b.at(offset, 16), Pattern: value, PatternSize: 4}
}

// fetch copies a number to a place in pinned memory, where fetched reads it.
func (b *bench) fetch(offset int64, place int) *hal.Copy {
	return &hal.Copy{Source: b.at(offset, 4), Target: host(b.pinned[4*place:][:4])}
}

func (b *bench) fetched(place int) uint32 { return binary.LittleEndian.Uint32(b.pinned[4*place:]) }

func TestAStreamTakesAChainAndFinishesEachLinkAlone(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		check(b.run(b.set(0, 0)))
		release := b.holdKernels()
		var chain []*hal.Submission
		for link := range hal.StreamDepth {
			chain = append(chain, b.start(2, b.addAt(0, 1), &hal.Barrier{}, b.fetch(0, link)))
		}
		release()
		for link := range 3 * hal.StreamDepth { // The ring goes round.
			check(b.streams().Finish(chain[link]))
			if got, ran := b.fetched(link), len(b.trace("ran stream=2")); got != uint32(link+1) || ran != link+1 {
				t.Errorf("link %d gives %d, after a wait for %d kernels", link, got, ran)
			}
			chain = append(chain, b.start(2, b.addAt(0, 1), b.fetch(0, len(chain))))
		}
	})
}

func TestACopyEndsWhileAKernelOnAnotherStreamIsHeld(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		release := b.holdKernels()
		kernel := b.start(1, b.set(0, 5), b.addAt(0, 1), b.fetch(0, 0))
		finished := make(chan error, 1)
		go func() { finished <- b.streams().Finish(kernel) }()
		b.awaitTrace("held stream=1", 1)
		if slot := b.lanes[1].Slot; slot != 1 {
			t.Errorf("the waiting stream's lane has the slot %d", slot)
		}

		check(b.streams().Finish(b.start(0, b.set(64, 7), b.fetch(64, 1))))
		unpinned := make([]byte, 4)
		check(b.device.Execute(submission(3, &hal.Copy{Source: b.at(64, 4), Target: host(unpinned)})))
		if b.fetched(1) != 7 || unpinned[0] != 7 || len(finished) > 0 {
			t.Errorf("the copies give %d and %d, and the kernel has ended: %t", b.fetched(1), unpinned[0], len(finished) > 0)
		}
		release()
		check(<-finished)
		if b.fetched(0) != 6 || b.lanes[1].Command != 0 {
			t.Errorf("the kernel gives %d, and leaves the command %d in its lane", b.fetched(0), b.lanes[1].Command)
		}
		check(b.close())
		b.wantNoLeak()
	})
}

func TestStartDeclinesWhatWouldWaitOrOutlastACancellation(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		unpinned := host(make([]byte, 4))
		pinned := host(b.pinned[:4])
		kernels := func(count int) []hal.Command {
			return slices.Repeat([]hal.Command{b.addAt(0, 1), &hal.Barrier{}}, count)
		}
		b.wantDeclined("an unpinned upload", b.addAt(0, 1), &hal.Copy{Source: unpinned, Target: b.at(0, 4)})
		b.wantDeclined("an unpinned download", &hal.Copy{Source: b.at(0, 4), Target: unpinned})
		b.wantDeclined("a copy on the host", &hal.Copy{Source: pinned, Target: host(b.pinned[4:8])})
		b.wantDeclined("a fill on the host", &hal.Fill{Target: pinned, PatternSize: 1})
		b.wantDeclined("257 kernels", kernels(257)...)
		first := b.start(0, kernels(200)...)
		b.wantDeclined("57 kernels behind 200", kernels(57)...)
		check(b.streams().Finish(first))
		check(b.streams().Finish(b.start(0, kernels(256)...)))
		check(b.streams().Finish(b.start(0, &hal.Barrier{})))

		cancelled := submission(0, kernels(1)...)
		cancelled.Cancel.Store(1)
		must(b.streams().Start(cancelled))
		check(b.streams().Finish(cancelled))
		if launched := len(b.trace("launch")); launched != 456 {
			t.Errorf("%d kernels were launched", launched)
		}
	})
}

func TestTheNumberOfStreams(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		for want, options := range map[int]hal.Options{4: nil, 2: {"streams": "2"}, 1: {"streams": "8", "synchronous": "true"}} {
			b := v.newMachine(t).newBench(options)
			if got, made := b.streams().MaxSubmissions(), len(b.trace("make stream")); got != want || made != want {
				t.Errorf("with %v there are %d slots and %d streams", options, got, made)
			}
			if options.Bool("synchronous") {
				b.wantDeclined("a synchronous device", b.addAt(0, 1))
			}
		}
		for _, count := range []string{"0", "33"} {
			_, err := v.newMachine(t).tryBench(hal.Options{"streams": count}, nil)
			wantError(t, err, hal.InvalidArgument, "streams is "+count, "from 1 to 32")
		}
	})
}

func TestFinishMayComeOnAnotherThread(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		first := must(v.Open(t.Context(), b.settings("0", nil, nil)))
		onOtherGPU := func() { check(first.Execute(submission(0))) }
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		onOtherGPU()
		work := b.start(0, b.set(0, 3), b.fetch(0, 0))
		onOtherGPU()
		check(b.streams().Finish(work))
	})
}

func TestACommandThatCannotBeQueuedFailsItsOwnSubmission(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		for _, symbol := range []string{v.Symbols.LaunchKernel, v.Symbols.EventRecord} {
			b := v.newMachine(t).newBench(nil)
			release := b.holdKernels()
			sound := b.start(0, b.set(0, 1), b.addAt(0, 1), b.fetch(0, 0))
			b.failOnce(symbol, abi.OutOfMemory)
			failing := b.start(0, b.set(64, 1), b.addAt(64, 1))
			b.wantDeclined("work behind a failure", b.addAt(64, 1))
			release()
			check(b.streams().Finish(sound))
			err := b.streams().Finish(failing)
			wantError(t, err, hal.ResourceExhausted, symbol, " free of 64 GiB")
			wantCommand(t, err, 1)
			check(b.streams().Finish(b.start(1, b.set(64, 2)))) // This is a race unless the failed one has ended.
			check(b.close())
		}
	})
}

func TestAFaultIsSeenOnEveryStream(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		faulting := b.start(0, b.addAt(0, 1), b.fetch(0, 0))
		behind := b.start(0, b.addAt(0, 1))
		beside := b.start(1, b.fetch(64, 1))
		b.failOnce("kernel", illegalAddress)
		err := b.streams().Finish(faulting)
		wantError(t, err, hal.DeviceLost, "(700)", "another submission", "synchronous")
		wantCommand(t, err, 0)
		wantError(t, b.streams().Finish(beside), hal.DeviceLost, "(700)", "another submission")
		err = b.streams().Finish(behind)
		wantError(t, err, hal.DeviceLost, "(700)")
		if strings.Contains(err.Error(), "another submission") {
			t.Errorf("dispatches that have ended are still counted: %v", err)
		}
	})
}

func TestFreeingDoesNotWaitForOtherWork(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t, fmt.Sprint("memory ", 2*benchBytes)).newBench(nil)
		allocator := b.device.(hal.Allocator)
		rest := must(allocator.Allocate(benchBytes))
		unused := must(b.device.LoadExecutable(t.Context(), hal.Source{Format: v.Format, Data: b.add()}))
		release := b.holdKernels()
		kernel := b.start(0, b.addAt(0, 1))
		check(rest.Close())
		check(unused.Close())
		b.awaitTrace("held", 1)

		// The GPU is full until that free has been made.
		allocated := make(chan error)
		go func() {
			again, err := allocator.Allocate(benchBytes)
			if err == nil {
				b.closers = append(b.closers, again.Close)
			}
			allocated <- err
		}()
		b.awaitTrace("call "+v.Symbols.MemAlloc, 3)
		release()
		check(<-allocated)
		check(b.streams().Finish(kernel))
		check(b.close())
		b.wantNoLeak()
	})
}

func TestTheMockCatchesWrongOrderBetweenStreams(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t).newBench(nil)
		check(b.run(b.set(0, 1)))
		b.start(0, b.addAt(0, 1), b.set(64, 1))
		check(b.streams().Finish(b.start(1, b.fetch(0, 0))))
		if got := b.fetched(0); got != 1 {
			t.Errorf("a copy that did not wait for a kernel gives %d, and not stale data", got)
		}
		for _, racing := range []hal.Command{b.fetch(64, 0), b.set(72, 2)} {
			wantError(t, b.device.Execute(submission(1, racing)), hal.InvalidArgument)
			wantText(t, strings.Join(b.trace("VIOLATION"), "\n"), "races")
			check(os.Truncate(filepath.Join(b.folder, "trace"), 0))
		}
	})
}

func TestStartAndFinishAllocateNothing(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		b := v.newMachine(t, "quiet 1").newBench(nil)
		work := b.typicalCall(100)
		warm := func() {
			if !must(b.streams().Start(work)) {
				t.Fatal("it was declined")
			}
			check(b.streams().Finish(work))
		}
		if got := testing.AllocsPerRun(20, warm); got != 0 {
			t.Errorf("%v allocations", got)
		}
	})
}

// The tests below go through core and the real plugin process.

func TestCoreQueuesADependentSubmissionBeforeTheLastHasFinished(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("chain", secondGPU)
		release := m.holdKernels()
		done := make(chan struct{})
		go func() {
			defer close(done)
			wantNumbers(t, module, []int32{41, 42, 43, 44}, oneToFour, 10, 4)
		}()
		// The first may be waited for before the plugin has heard of the others, so it is let through once it has.
		m.awaitTrace("held", 1)
		m.await("the chain is sent", func() bool { return module.Device().Status().Queued >= 4 })
		m.write("hold", "1")
		m.awaitTrace("launch", 4)
		if ran := m.trace("ran"); len(ran) > 1 {
			t.Errorf("the last was launched only after %q", ran)
		}
		release()
		<-done
	})
}

func TestCoreCopiesWhileAKernelIsHeld(t *testing.T) {
	eachVendor(t, func(t *testing.T, v vendor) {
		m := v.newMachine(t)
		module := m.load("add", secondGPU)
		release := m.holdKernels()
		done := make(chan struct{})
		go func() {
			defer close(done)
			wantAddToWork(t, module)
		}()
		m.awaitTrace("held", 1)
		other := must(module.Device().Upload(t.Context(), core.ArrayOf([]int32{5, 6})))
		if got := must(core.Read[int32](t.Context(), other)); !slices.Equal(got, []int32{5, 6}) || len(m.trace("ran")) > 0 {
			t.Errorf("got %v, after the kernels %q", got, m.trace("ran"))
		}
		release()
		<-done
	})
}
