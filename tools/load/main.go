// Command load measures a model under concurrent callers, after idleness, and with many copies loaded.
// It passes zeros to the function, whose inputs must have fixed shapes.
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

type bench struct {
	runtime  *core.Runtime
	function *core.Function
	args     []any
	duration time.Duration
}

func main() {
	plugins.Embed()
	path := flag.String("module", "examples/digits/digits.vmfb", "the model")
	function := flag.String("function", "classify", "its function")
	device := flag.String("device", "local-task", "the driver")
	duration := flag.Duration("time", time.Second, "how long each measurement runs")
	neighbours := flag.Int("neighbours", 0, "busy processes to run meanwhile")
	burn := flag.Bool("burn", false, "be such a process, until standard input closes")
	flag.Parse()
	if *burn {
		keepBusy()
	}
	for range *neighbours {
		neighbour := exec.Command(os.Args[0], "-burn")
		leash, err := neighbour.StdinPipe()
		if err = errors.Join(err, neighbour.Start()); err != nil {
			log.Panic(err)
		}
		defer leash.Close()
	}
	if err := run(*path, *function, *device, *duration); err != nil {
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

func run(path, function, device string, duration time.Duration) error {
	ctx := context.Background()
	runtime, err := core.Open(ctx, core.Config{Devices: []core.DeviceConfig{{Driver: device}}})
	if err != nil {
		return err
	}
	defer runtime.Close()
	module, err := runtime.Load(ctx, path)
	if err != nil {
		return err
	}
	b := &bench{runtime: runtime, duration: duration}
	if b.function, err = module.Function(function); err != nil {
		return err
	}
	for _, input := range b.function.Inputs() {
		tensor, err := module.Device().NewTensor(ctx, input.Type, input.Shape...)
		if err != nil {
			return err
		}
		b.args = append(b.args, tensor)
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
	time.Sleep(10 * time.Millisecond)
	before := sample.Measure(runtime)
	time.Sleep(duration)
	fmt.Printf("\nIdle for %v, all processes used %v of CPU, which includes measuring that.\n", duration, sample.Measure(runtime).CPU-before.CPU)
	return b.grow(ctx, path)
}

func (b *bench) measure(ctx context.Context, label string, callers int, pause time.Duration) error {
	times, failures := make([]sample.Durations, callers), make([]error, callers)
	before, start := sample.Measure(b.runtime), time.Now()
	var group sync.WaitGroup
	for i := range callers {
		group.Go(func() {
			for failures[i] == nil && time.Since(start) < b.duration {
				time.Sleep(pause)
				began := time.Now()
				var results core.Results
				results, failures[i] = b.function.Call(ctx, b.args...)
				results.Close()
				times[i] = append(times[i], time.Since(began))
			}
		})
	}
	group.Wait()
	elapsed, cpu, all := time.Since(start), sample.Measure(b.runtime).CPU-before.CPU, slices.Concat(times...)
	fmt.Printf("| %s | %.0f | %s | %s | %s |\n", label, float64(len(all))/elapsed.Seconds(),
		micro(all.Percentile(50)), micro(all.Percentile(99)), micro(cpu/time.Duration(len(all))))
	return errors.Join(failures...)
}

func (b *bench) grow(ctx context.Context, path string) error {
	for _, count := range []int{20, 200} {
		before, start := sample.Measure(b.runtime), time.Now()
		for range count {
			if _, err := b.runtime.Load(ctx, path); err != nil {
				return err
			}
		}
		each := time.Since(start) / time.Duration(count)
		fmt.Printf("Loading it %d more times took %s and %d KiB each.\n", count, micro(each), (sample.Measure(b.runtime).PSS-before.PSS)/int64(count)>>10)
	}
	return nil
}

func micro(d time.Duration) string {
	return fmt.Sprintf("%.1f µs", float64(d)/float64(time.Microsecond))
}
