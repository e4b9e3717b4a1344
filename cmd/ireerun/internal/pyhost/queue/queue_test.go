package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ireerun/ireerun/core"
)

var errBroken = errors.New("broken")

type module struct{ stateful, closed bool }

func (m *module) Stateful() bool            { return m.stateful }
func (*module) Reset(context.Context) error { return nil }
func (m *module) Close() error {
	m.closed = true
	return nil
}

// step is a function that takes a time, and then fails, or returns the sum of its arguments and 1.
type step struct {
	takes time.Duration
	fails bool
	ran   func()
}

var endless = step{takes: 1 << 60}

func (step) Name() string          { return "step" }
func (step) Outputs() []core.Param { return make([]core.Param, 1) }

func (s step) Call(ctx context.Context, args ...any) (core.Results, error) {
	select {
	case <-time.After(s.takes):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.ran != nil {
		s.ran()
	}
	if s.fails {
		return nil, errBroken
	}
	sum := int64(1)
	for _, arg := range args {
		sum += arg.(int64)
	}
	return core.Results{sum}, nil
}

func newModel(t *testing.T, m *module) *Model {
	return New(func(string, error) {}).Adopt(t.Context(), m)
}

func start(t *testing.T, m *Model, s step, values ...*Value) (*Call, *Value) {
	t.Helper()
	var args Arguments
	for _, value := range values {
		value.Hold()
		args = append(args, value)
	}
	c, results, err := m.Start(t.Context(), 0, s, args)
	if err != nil {
		t.Fatal(err)
	}
	return c, results[0]
}

func TestRandomGraphsGiveTheRightSumOrTheFirstCauseAndFreeAll(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			loaded := new(module)
			m := newModel(t, loaded)
			var values []*Value
			var sums []int64 // Zero stands for a failure.
			for i := range 40 {
				s := step{takes: time.Duration(random.IntN(100)), fails: random.IntN(15) == 0}
				sum := int64(1)
				fails := s.fails
				var args []*Value
				for range min(i, random.IntN(3)) {
					earlier := random.IntN(i)
					args = append(args, values[earlier])
					sum += sums[earlier]
					fails = fails || sums[earlier] == 0
				}
				if fails {
					sum = 0
				}
				c, value := start(t, m, s, args...)
				c.Release()
				values = append(values, value)
				sums = append(sums, sum)
			}
			m.Release()
			for i, value := range values {
				item, err := value.Get(t.Context())
				if sums[i] == 0 && !errors.Is(err, errBroken) || sums[i] != 0 && item != sums[i] {
					t.Errorf("seed %d, call %d: got %v and %v, want %d", seed, i, item, err, sums[i])
				}
				value.Release()
			}
			synctest.Wait()
			held := slices.ContainsFunc(values, func(v *Value) bool { return v.holds != 0 || v.maker.holds != 0 })
			if held || !loaded.closed || !m.queue.room.TryAcquire(capacity) {
				t.Errorf("seed %d: a value, the module or room in the queue is still held", seed)
			}
		})
	}
}

func TestACancelledCallLetsNoneOvertakeThoseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var order []string
		named := func(name string, takes time.Duration) step {
			return step{takes: takes, ran: func() {
				mu.Lock()
				defer mu.Unlock()
				order = append(order, name)
			}}
		}
		m := newModel(t, &module{stateful: true})
		start(t, m, named("slow", time.Hour))
		cancelled, _ := start(t, m, named("cancelled", 0))
		cancelled.Cancel()
		if _, err := m.Call(t.Context(), named("plain", 0), nil); err != nil {
			t.Fatal(err)
		}
		if want := []string{"slow", "plain"}; !slices.Equal(order, want) {
			t.Errorf("the calls ran as %v, want %v", order, want)
		}
	})
}

func TestAnInterruptSparesACallThatOnlySharesAnArgument(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(t, new(module))
		_, shared := start(t, m, step{})
		sharer, _ := start(t, m, step{takes: time.Hour}, shared)
		maker, made := start(t, m, endless)
		waiter, _ := start(t, m, step{}, made, shared)

		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, interrupt)
		if err := waiter.Wait(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("the wait gave %v", err)
		}
		if err := maker.Wait(t.Context()); !errors.Is(err, context.Canceled) {
			t.Errorf("the call that it needed gave %v", err)
		}
		if err := sharer.Wait(t.Context()); err != nil {
			t.Errorf("the other call gave %v", err)
		}
		synctest.Wait()
	})
}

func TestACancelledCallDoesNotHoldUpTheUsersOfItsArguments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(t, new(module))
		_, shared := start(t, m, step{})
		maker, made := start(t, m, endless)
		cancelled, _ := start(t, m, step{}, made, shared)
		cancelled.Cancel()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := shared.Settle(ctx); err != nil {
			t.Error(err)
		}
		maker.Cancel()
	})
}

func TestLargeArgumentsFillTheQueueSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(t, new(module))
		large := core.Bytes(make([]byte, capacity/2+1))
		if _, _, err := m.Start(t.Context(), time.Hour, endless, Arguments{large}); err != nil {
			t.Fatal(err)
		}
		before := time.Now()
		second, _, err := m.Start(t.Context(), time.Hour, endless, Arguments{large})
		if err != nil || time.Since(before) != time.Hour {
			t.Fatalf("the second start took %v, and gave %v", time.Since(before), err)
		}
		if err := second.Wait(t.Context()); !errors.Is(err, context.DeadlineExceeded) || time.Since(before) != 2*time.Hour {
			t.Errorf("its call ended after %v with %v, but its timeout was an hour from its own beginning", time.Since(before), err)
		}
	})
}
