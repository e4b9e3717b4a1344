// Command load measures a model under concurrent callers, after idleness, beside another model on the same device, and
// with many copies loaded. It passes zeros to each function, whose inputs must have fixed shapes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
	"github.com/ireerun/ireerun/tools/internal/sample"
)

type settings struct {
	module, function, device string
	// beside is a second model, whose function is main.
	beside   string
	duration time.Duration
}

// caller is a function with its arguments.
type caller struct {
	function *core.Function
	args     []any
}

type bench struct {
	settings
	runtime *core.Runtime
	caller  caller
}

func main() {
	plugins.Embed()
	var s settings
	flag.StringVar(&s.module, "module", "examples/digits/digits.vmfb", "the model")
	flag.StringVar(&s.function, "function", "classify", "its function")
	flag.StringVar(&s.device, "device", "local-task", "the driver")
	flag.StringVar(&s.beside, "beside", "", "also measure while another caller loops main of this model")
	flag.DurationVar(&s.duration, "time", time.Second, "how long each measurement runs")
	neighbours := flag.Int("neighbours", 0, "busy processes to run meanwhile")
	burn := flag.Bool("burn", false, "be such a process, until standard input closes")
	flag.Parse()
	if *burn {
		keepBusy()
	}
	for range *neighbours {
		neighbour := exec.Command(os.Args[0], "-burn")
		input, err := neighbour.StdinPipe()
		err = errors.Join(err, neighbour.Start())
		if err != nil {
			log.Panic(err)
		}
		defer input.Close()
	}
	if err := run(context.Background(), s); err != nil {
		log.Panic(err)
	}
}

func keepBusy() {
	go func() {
		for count := new(atomic.Int64); ; {
			count.Add(1)
		}
	}()
	_, _ = os.Stdin.Read(make([]byte, 1))
	os.Exit(0)
}

func run(ctx context.Context, s settings) error {
	runtime, err := core.Open(ctx, core.Config{Devices: []core.DeviceConfig{{Driver: s.device}}})
	if err != nil {
		return err
	}
	defer runtime.Close()
	b := &bench{settings: s, runtime: runtime}
	b.caller, err = b.load(ctx, s.module, s.function)
	if err != nil {
		return err
	}
	fmt.Println("| Callers | Calls per second | Median | 99th percentile | CPU per call |\n|---|---|---|---|---|")
	for _, callers := range []int{1, 2, 8, 64} {
		if err := b.measure(ctx, fmt.Sprint(callers), callers, 0); err != nil {
			return err
		}
	}
	if err := b.measure(ctx, "1, idle for 1 ms before each", 1, time.Millisecond); err != nil {
		return err
	}
	if s.beside != "" {
		if err := b.measureBeside(ctx); err != nil {
			return err
		}
	}
	time.Sleep(10 * time.Millisecond)
	before := sample.Measure(runtime)
	time.Sleep(s.duration)
	used := sample.Measure(runtime).CPU - before.CPU
	fmt.Printf("\nIdle for %v, all processes used %v of CPU, which includes measuring that.\n", s.duration, used)
	return b.grow(ctx)
}

func (b *bench) load(ctx context.Context, path, name string) (caller, error) {
	module, err := b.runtime.Load(ctx, path)
	if err != nil {
		return caller{}, err
	}
	function, err := module.Function(name)
	if err != nil {
		return caller{}, err
	}
	c := caller{function: function}
	for _, input := range function.Inputs() {
		tensor, err := module.Device().NewTensor(ctx, input.Type, input.Shape...)
		if err != nil {
			return caller{}, err
		}
		c.args = append(c.args, tensor)
	}
	return c, nil
}

func (c caller) call(ctx context.Context) error {
	results, err := c.function.Call(ctx, c.args...)
	results.Close()
	return err
}

func (b *bench) measure(ctx context.Context, label string, callers int, pause time.Duration) error {
	times := make([]sample.Durations, callers)
	failures := make([]error, callers)
	before := sample.Measure(b.runtime)
	start := time.Now()
	var group sync.WaitGroup
	for i := range callers {
		group.Go(func() { times[i], failures[i] = b.callUntil(ctx, start.Add(b.duration), pause) })
	}
	group.Wait()
	elapsed := time.Since(start)
	cpu := sample.Measure(b.runtime).CPU - before.CPU
	all := slices.Concat(times...)
	fmt.Printf("| %s | %.0f | %s | %s | %s |\n", label, float64(len(all))/elapsed.Seconds(),
		micro(all.Percentile(50)), micro(all.Percentile(99)), micro(cpu/time.Duration(max(len(all), 1))))
	return errors.Join(failures...)
}

// callUntil returns how long each call took.
func (b *bench) callUntil(ctx context.Context, end time.Time, pause time.Duration) (sample.Durations, error) {
	var times sample.Durations
	for time.Until(end) > 0 {
		time.Sleep(pause)
		began := time.Now()
		if err := b.caller.call(ctx); err != nil {
			return times, err
		}
		times = append(times, time.Since(began))
	}
	return times, nil
}

// measureBeside measures one caller while another loops the second model. The CPU time includes that model's.
func (b *bench) measureBeside(ctx context.Context) error {
	other, err := b.load(ctx, b.beside, "main")
	if err != nil {
		return err
	}
	var stop atomic.Bool
	ended := make(chan error)
	go func() {
		var err error
		for err == nil && !stop.Load() {
			err = other.call(ctx)
		}
		ended <- err
	}()
	err = errors.Join(
		b.measure(ctx, "1, beside the other model", 1, 0),
		b.measure(ctx, "1, beside it and idle for 1 ms before each", 1, time.Millisecond),
	)
	stop.Store(true)
	return errors.Join(err, <-ended)
}

func (b *bench) grow(ctx context.Context) error {
	for _, count := range []int{20, 200} {
		before := sample.Measure(b.runtime)
		start := time.Now()
		for range count {
			if _, err := b.runtime.Load(ctx, b.module); err != nil {
				return err
			}
		}
		each := time.Since(start) / time.Duration(count)
		grown := sample.Measure(b.runtime).PSS - before.PSS
		fmt.Printf("Loading it %d more times took %s and %d KiB each.\n", count, micro(each), grown/int64(count)>>10)
	}
	return nil
}

func micro(d time.Duration) string {
	return fmt.Sprintf("%.1f µs", float64(d)/float64(time.Microsecond))
}
