//go:build linux && (amd64 || arm64)

package loader_test

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/loader"
)

// openHere opens a device in this process. It has queues that do nothing until finish, and works on host memory.
func openHere(t *testing.T) hal.Device {
	t.Helper()
	driver, err := loader.Load(buildAltered(t, alterations{
		"OPEN": "out->start = start_nothing; out->finish = execute; out->allocate = NULL; out->release = NULL",
	}))
	if err != nil {
		t.Fatal(err)
	}
	device, err := driver.Open(t.Context(), hal.Settings{Lanes: make([]hal.Lane, hal.MaxLanes)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.Close() })
	return device
}

func host(data []byte) hal.Range { return hal.Range{Host: data, Length: int64(len(data))} }

func TestWarmWorkAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, purego's pool drops items at random")
	}
	device := openHere(t)
	code, err := device.LoadExecutable(t.Context(), hal.Source{Format: format, Data: []byte("churn\n")})
	if err != nil {
		t.Fatal(err)
	}
	defer code.Close()
	first, second := host(make([]byte, 4)), host(make([]byte, 4))
	work := &hal.Submission{Cancel: new(atomic.Uint32), Commands: []hal.Command{
		&hal.Fill{Target: first, PatternSize: 1},
		&hal.Barrier{},
		&hal.Dispatch{Executable: code, Grid: [3]uint32{1, 1, 1}, Constants: []uint32{0}, Bindings: []hal.Range{first}},
		&hal.Copy{Source: first, Target: second},
	}}
	queues := device.(hal.Asynchronous)
	run := func() {
		for range hal.StreamDepth {
			executeErr := device.Execute(work)
			started, startErr := queues.Start(work)
			if executeErr != nil || !started || startErr != nil || queues.Finish(work) != nil {
				t.Fatal("the work failed")
			}
		}
	}
	if allocations := testing.AllocsPerRun(100, run); allocations != 0 || second.Host[0] != 1 {
		t.Errorf("%v allocations, and the result %v", allocations, second.Host)
	}
}

func TestStartedSubmissionsStayAsTheyAre(t *testing.T) {
	queues := openHere(t).(hal.Asynchronous)
	got := make([]byte, 3*hal.StreamDepth)
	var want []byte
	var started []*hal.Submission
	for i := range got {
		want = append(want, byte(i+1))
		update := &hal.Copy{Source: host([]byte{byte(i + 1)}), Target: host(got[i : i+1])}
		work := &hal.Submission{Cancel: new(atomic.Uint32), Commands: []hal.Command{update}}
		if ok, err := queues.Start(work); !ok || err != nil {
			t.Fatalf("submission %d: started %t, %v", i, ok, err)
		}
		started = append(started, work)
		if len(started) < hal.StreamDepth {
			continue
		}
		if ok, err := queues.Start(work); ok || err != nil {
			t.Fatalf("on a full stream: started %t, %v", ok, err)
		}
		runtime.GC()
		if err := queues.Finish(started[0]); err != nil {
			t.Fatal(err)
		}
		started = started[1:]
	}
	for _, work := range started {
		if err := queues.Finish(work); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADeclinedPinIsNoErrorAndIsNotUndone(t *testing.T) {
	library := buildAltered(t, alterations{"OPEN": "out->pin = decline_pin; out->unpin = WILD"})
	driver, err := loader.Load(library)
	if err != nil {
		t.Fatal(err)
	}
	device, err := driver.Open(t.Context(), hal.Settings{Lanes: make([]hal.Lane, hal.MaxLanes)})
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	if pinned, err := device.(hal.Pinner).Pin(nil); pinned != nil || err != nil {
		t.Errorf("got %v, %v", pinned, err)
	}
}
