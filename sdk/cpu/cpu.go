// Package cpu runs the kernels that the IREE compiler builds for CPUs. It serves a driver in three ways:
//
//   - [Open] returns a whole [hal.Device] with any number of workers.
//   - [Describe], a [Loader] and a [Thread] are the parts of a device, for a driver that schedules work itself.
//   - A [Format] adds another kind of executable to the device that Open returns.
//
// [NewProvider] makes a plugin of Go kernels that take over the dispatches which a native module offers.
//
// Compiled kernels run on stacks of their own, between guard pages, with denormals flushed to zero as in stock IREE.
// A fault in one ends the process, which is why drivers are plugins. It all works on Linux and macOS, on x86-64 and arm64,
// and on Windows, on x86-64. Elsewhere the constructors return an error.
package cpu

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu/internal/library"
	"github.com/ireerun/ireerun/sdk/cpu/internal/processor"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

const (
	stackSizeOption = "stack_size"
	pluginsOption   = "executable_plugins"
	workersOption   = "workers"
	spinOption      = "spin"

	defaultStackSize = 16 << 20
	minStackSize     = 64 << 10
	maxStackSize     = 1 << 30
	// maxWorkers is the most that a kernel's dispatch state can tell it of.
	maxWorkers          = math.MaxUint8
	maxAutomaticWorkers = 64
	defaultSpin         = 200 * time.Microsecond
	maxSpin             = time.Second
)

// Options describes the settings that [Open], [NewLoader] and [NewThread] read: stack_size and executable_plugins.
func Options() []hal.Option {
	return []hal.Option{{
		Name: stackSizeOption, Kind: hal.SizeOption, Default: fmt.Sprintf("%dMiB", defaultStackSize>>20),
		Help: "the stack of each thread that runs kernels; only the part that is used takes memory",
	}, {
		Name: pluginsOption, Kind: hal.PathsOption,
		Help: "libraries in IREE's executable plugin format that supply the functions which kernels import; later ones win",
	}}
}

// PoolOptions describes the further settings that [Open] reads: workers and spin.
// If a driver leaves them out, its devices have one worker.
func PoolOptions() []hal.Option {
	return []hal.Option{{
		Name: workersOption, Kind: hal.IntegerOption, Default: "0",
		Help: fmt.Sprintf("threads that run kernels; 0 means one per physical core that the affinity mask and CPU quota allow, up to %d", maxAutomaticWorkers),
	}, {
		Name: spinOption, Kind: hal.DurationOption, Default: defaultSpin.String(),
		Help: "how long a worker polls for the next dispatch of a call before it sleeps; none polls between calls",
	}}
}

// Describe returns what a device that runs kernels on one thread of this processor can do. The caller adds the IDs.
func Describe() hal.DeviceInfo {
	host := processor.Host()
	features := make(map[string]int64, len(host.Features))
	for _, feature := range host.Features {
		features[feature.Name] = 0
		if feature.Present {
			features[feature.Name] = 1
		}
	}
	return hal.DeviceInfo{
		Name:         host.Name,
		Architecture: host.Architecture,
		Formats:      library.Formats(),
		Queries:      map[string]map[string]int64{"hal.cpu": features},
		Concurrency:  1,
		// These are the widths of the fields that kernels read.
		Limits: hal.Limits{
			Grid:      [3]uint32{math.MaxUint32, math.MaxUint32, math.MaxUint16},
			Bindings:  math.MaxUint8,
			Constants: math.MaxUint16,
		},
	}
}

// Devices lists the processor, for a [hal.Driver]'s method of that name.
func Devices() ([]hal.Listing, error) {
	if err := checkPlatform(); err != nil {
		return nil, err
	}
	return []hal.Listing{{Name: processor.Host().Name}}, nil
}

func checkPlatform() error {
	if !native.Supported {
		return hal.Errorf(hal.Unavailable, "%w", native.ErrUnsupported)
	}
	return nil
}

func stackSize(options hal.Options) (int, error) {
	size := options.Int(stackSizeOption)
	if size == 0 {
		return defaultStackSize, nil
	}
	if size < minStackSize || size > maxStackSize {
		return 0, hal.Errorf(hal.InvalidArgument, "%s is %d bytes; it must be from %dKiB to %dGiB", stackSizeOption, size, minStackSize>>10, maxStackSize>>30)
	}
	return int(size), nil
}

func workerCount(options hal.Options) (int, error) {
	_, declared := options[workersOption]
	switch count := options.Int(workersOption); {
	case !declared:
		return 1, nil
	case count == 0:
		return processor.Cores(maxAutomaticWorkers), nil
	case count < 0 || count > maxWorkers:
		return 0, hal.Errorf(hal.InvalidArgument, "%s is %d; it must be from 1 to %d, or 0 for one per core", workersOption, count, maxWorkers)
	default:
		return int(count), nil
	}
}

func spinTime(options hal.Options) (time.Duration, error) {
	if _, declared := options[spinOption]; !declared {
		return defaultSpin, nil
	}
	spin := options.Duration(spinOption)
	if spin < 0 || spin > maxSpin {
		return 0, hal.Errorf(hal.InvalidArgument, "%s is %v; it must be from 0 to %v", spinOption, spin, maxSpin)
	}
	return spin, nil
}

// pluginPaths undoes the split that a list of paths makes at the colon of "embedded:", except on Windows.
func pluginPaths(options hal.Options) []string {
	var paths []string
	mark := ""
	for _, path := range options.Paths(pluginsOption) {
		if path == strings.TrimSuffix(library.EmbeddedMark, ":") && mark == "" {
			mark = library.EmbeddedMark
		} else if path != "" {
			paths = append(paths, mark+path)
			mark = ""
		}
	}
	return paths
}
