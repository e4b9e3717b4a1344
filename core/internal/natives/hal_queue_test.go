package natives

import (
	"errors"
	"slices"
	"testing"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
)

// module calls the natives that need no device.
type module struct {
	t         *testing.T
	scheduler *sched.Scheduler
	host      Host
}

func newModule(t *testing.T) *module {
	t.Helper()
	m := &module{t: t, scheduler: sched.New()}
	t.Cleanup(m.scheduler.Close)
	plugintest.Check(t, m.scheduler.NewDomain().Begin(&m.host.Call, sched.Request{Context: t.Context(), Name: t.Name()}))
	t.Cleanup(func() { plugintest.Check(t, m.host.End(nil)) })
	return m
}

func (m *module) call(name string, args ...vm.Value) vm.Value {
	m.t.Helper()
	natives := declared()
	i := slices.IndexFunc(natives, func(n native) bool { return n.name == name })
	result, err := call(&m.host, natives[i], args...)
	plugintest.Check(m.t, err)
	return result
}

func (m *module) newFence() vm.Value {
	return m.call("fence.create", vm.Value{Ref: new(Device)}, vm.Value{})
}

func (m *module) barrier(wait, signal vm.Value) {
	m.call("device.queue.barrier", vm.Value{Ref: new(Device)}, vm.Value{}, wait, signal, vm.Value{})
}

func expectReached(t *testing.T, fence sched.Points, want bool) {
	t.Helper()
	reached, err := fence.Query()
	if reached != want || err != nil {
		t.Fatalf("the fence answers %v and %v, want %v", reached, err, want)
	}
}

func TestNewSignalFenceOfABarrierStandsForItsWait(t *testing.T) {
	m := newModule(t)
	wait := m.newFence()
	signal := m.newFence()
	m.barrier(wait, signal)
	if !slices.Equal(pointsOf(signal), pointsOf(wait)) {
		t.Error("the signal fence has a timeline of its own")
	}
	expectReached(t, pointsOf(signal), false)
	m.call("fence.signal", wait)
	expectReached(t, pointsOf(signal), true)
}

func TestBarrierWithNoWaitSignalsAtOnce(t *testing.T) {
	m := newModule(t)
	signal := m.newFence()
	m.barrier(vm.Value{}, signal)
	expectReached(t, pointsOf(signal), true)
}

func TestBarrierSignalsAFenceThatIsAlreadyWaitedFor(t *testing.T) {
	m := newModule(t)
	wait := m.newFence()
	signal := m.newFence()
	seenEarlier := pointsOf(signal)
	m.barrier(wait, signal)
	expectReached(t, seenEarlier, false)
	m.call("fence.signal", wait)
	expectReached(t, seenEarlier, true)
}

func TestFailingTheSignalOfABarrierSparesTheApplicationsFence(t *testing.T) {
	m := newModule(t)
	outside := sched.Points{{Semaphore: m.scheduler.NewSemaphore("outside"), Value: 1}}
	signal := m.newFence()
	m.barrier(m.host.Fence(outside), signal)
	cause := errors.New("on purpose")
	pointsOf(signal).Fail(cause)
	_, err := pointsOf(signal).Query()
	if !errors.Is(err, cause) {
		t.Errorf("the signal fence answers %v", err)
	}
	expectReached(t, outside, false)
}
