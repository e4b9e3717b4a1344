// Command soak runs a million chained asynchronous calls, and then kills the plugin at random moments.
// It fails on a wrong result, an unexplained error, or growth in memory or descriptors. Run it from the repository's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/plugins"
	"github.com/ireerun/ireerun/tools/internal/sample"
)

const (
	// A chain runs this far ahead of the results that have been checked.
	batch = 50
	// Memory may wander by this much, with Go's collector, and still count as flat.
	allowedGrowth = 16 << 20
	// A plugin that has just started has two more descriptors, until it first collects garbage.
	allowedDescriptors = 2
)

func main() {
	plugins.Embed()
	calls := flag.Int("calls", 1_000_000, "calls to make with no crash")
	kills := flag.Int("kills", 1000, "times to kill the plugin")
	callers := flag.Int("callers", 4, "goroutines, each with a timeline of its own")
	var device core.DeviceConfig
	flag.StringVar(&device.Driver, "device", "local-task", "the driver")
	flag.BoolVar(&device.Sandbox, "sandbox", false, "confine the plugin")
	flag.Parse()
	if err := run(device, *callers, *calls, *kills); err != nil {
		log.Fatal(err)
	}
}

type soak struct {
	runtime  *core.Runtime
	classify *core.Function
	images   []image
	callers  int

	right, crashed atomic.Int64
	// killed is when the latest kill was sent, until the first error and the first right result after it.
	killed, undetected atomic.Pointer[time.Time]
	mu                 sync.Mutex // Guards detect and recover.
	detect, recover    sample.Durations
}

type image struct {
	pixels     core.Array
	confidence float32
}

func run(device core.DeviceConfig, callers, calls, kills int) error {
	ctx := context.Background()
	// Kills that come before any call has succeeded would otherwise put the device down.
	device.Restart = core.RestartPolicy{Attempts: kills + 1, Backoff: time.Nanosecond}
	runtime, err := core.Open(ctx, core.Config{Devices: []core.DeviceConfig{device}})
	if err != nil {
		return err
	}
	defer runtime.Close()
	module, err := runtime.Load(ctx, "examples/digits/digits.vmfb")
	if err != nil {
		return err
	}
	s := &soak{runtime: runtime, classify: module.Functions()[0], callers: callers}
	if err := s.makeImages(ctx); err != nil {
		return err
	}
	if err := s.runWithoutKills(ctx, calls); err != nil {
		return err
	}
	return s.runWithKills(ctx, kills)
}

// makeImages takes each image's answer from a plain call. The answers differ, so a stale buffer shows.
func (s *soak) makeImages(ctx context.Context) error {
	random := rand.New(rand.NewPCG(1, 2))
	for range 64 {
		pixels := make([]float32, 64)
		for i := range pixels {
			pixels[i] = 4 * random.Float32()
		}
		results, err := s.classify.Call(ctx, pixels)
		if err != nil {
			return err
		}
		confidence, err := core.Read[float32](ctx, results.Tensor(1))
		results.Close()
		if err != nil {
			return err
		}
		s.images = append(s.images, image{core.ArrayOf(pixels, 8, 8), confidence[0]})
	}
	return nil
}

func (s *soak) runWithoutKills(ctx context.Context, calls int) error {
	const parts = 10
	start := time.Now()
	var first, last sample.Footprint
	for part := 1; part <= parts; part++ {
		if err := s.runCallers(ctx, false, func() bool { return s.right.Load() >= int64(calls*part/parts) }); err != nil {
			return err
		}
		last = sample.Measure(s.runtime)
		if part == 1 {
			first = last
		}
	}
	fmt.Printf("%d calls in %v, all right\n", s.right.Load(), time.Since(start).Round(time.Millisecond))
	return checkFlat(first, last)
}

func (s *soak) runWithKills(ctx context.Context, kills int) error {
	first := sample.Measure(s.runtime)
	s.right.Store(0)
	var done atomic.Bool
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer done.Store(true)
		for killed, previous := 0, 0; killed < kills && ctx.Err() == nil; {
			// Every other process gets as far as a right result, also where a start takes long.
			for killed%2 == 1 && s.killed.Load() != nil && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			time.Sleep(rand.N(4 * time.Millisecond))
			if pids := s.runtime.Devices()[0].Status().PIDs; len(pids) > 0 && pids[0] != previous {
				now := time.Now()
				s.killed.Store(&now)
				s.undetected.Store(&now)
				if systemtest.Kill(pids[0]) == nil {
					killed++
					previous = pids[0]
				}
			}
		}
	}()
	if err := s.runCallers(ctx, true, done.Load); err != nil {
		return err
	}
	goal := s.right.Load() + 10*batch
	if err := s.runCallers(ctx, true, func() bool { return s.right.Load() >= goal }); err != nil {
		return err
	}
	fmt.Printf("%d kills: %d right results, %d chains failed with the crash as their cause, none wrong\n",
		kills, s.right.Load(), s.crashed.Load())
	for name, times := range map[string]sample.Durations{"error": s.detect, "right result from a new process": s.recover} {
		fmt.Printf("  from a kill to the first %s: median %v, 99th percentile %v, most %v\n",
			name, times.Percentile(50), times.Percentile(99), times.Percentile(100))
	}
	return checkFlat(first, sample.Measure(s.runtime))
}

// checkFlat prints both footprints, and fails if the last is larger by more than is allowed.
func checkFlat(first, last sample.Footprint) error {
	if first.PSS == 0 {
		return errors.New("memory cannot be measured on this system")
	}
	fmt.Printf("  memory %.1f to %.1f MiB, descriptors %d to %d\n", first.MiB(), last.MiB(), first.Descriptors, last.Descriptors)
	if last.PSS > first.PSS+allowedGrowth || last.Descriptors > first.Descriptors+allowedDescriptors {
		return errors.New("that is not flat")
	}
	return nil
}
