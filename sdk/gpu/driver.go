package gpu

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
	"github.com/ireerun/ireerun/sdk/gpu/internal/abi"
)

// Info implements [hal.Driver].
func (v *Vendor) Info() hal.DriverInfo {
	if !v.named() {
		return hal.DriverInfo{}
	}
	return hal.DriverInfo{
		Name:    v.Name,
		Summary: fmt.Sprintf("%s GPUs, through %s", v.Maker, v.Libraries[0]),
		Options: v.options(),
	}
}

// Devices implements [hal.Driver].
func (v *Vendor) Devices(_ context.Context, settings hal.Settings) ([]hal.Listing, error) {
	_, gpus, err := v.discover(settings)
	var listings []hal.Listing
	for _, g := range gpus {
		listings = append(listings, hal.Listing{Path: g.path(), Name: g.name})
	}
	return listings, err
}

// Open implements [hal.Driver].
func (v *Vendor) Open(_ context.Context, settings hal.Settings) (hal.Device, error) {
	if v.named() && strings.Contains(settings.Path, ",") {
		uris := strings.ReplaceAll(settings.Path, ",", " and "+v.Name+"://")
		return nil, hal.Errorf(hal.InvalidArgument, "%s://%s is a list, but a device is one GPU; set up one for each of %[1]s://%[3]s",
			v.Name, settings.Path, uris)
	}
	library, gpus, err := v.discover(settings)
	if err != nil {
		return nil, err
	}
	chosen := slices.IndexFunc(gpus, func(g found) bool { return g.matches(settings.Path) })
	if chosen < 0 {
		var list strings.Builder
		for _, g := range gpus {
			fmt.Fprintf(&list, "\n  %s://%d: %s", v.Name, g.index, strings.TrimSpace(g.name+" "+g.uuid))
		}
		return nil, hal.Errorf(hal.NotFound, "there is no GPU %q%s; choose one by its index or UUID:%s",
			settings.Path, v.masksInForce(), list.String())
	}
	return openDevice(library, gpus[chosen], settings)
}

func loggerOf(settings hal.Settings) hclog.Logger {
	if settings.Logger == nil {
		return hclog.NewNullLogger()
	}
	return settings.Logger
}

// found is a GPU that could be opened.
type found struct {
	index  int
	handle uintptr
	name   string
	// uuid is empty if the GPU has none that tells it from the others.
	uuid string
}

func (g found) path() string {
	if g.uuid == "" {
		return strconv.Itoa(g.index)
	}
	return g.uuid
}

func (g found) matches(path string) bool {
	if index, err := strconv.Atoi(path); err == nil {
		return index == g.index
	}
	return path == "" || strings.EqualFold(path, g.uuid)
}

// discover starts the library and lists its GPUs, of which there is at least one.
func (v *Vendor) discover(settings hal.Settings) (*Library, []found, error) {
	library, err := v.load(settings.Options)
	if err != nil {
		return nil, nil, err
	}
	count, err := library.start()
	if err != nil {
		return nil, nil, err
	}
	gpus := make([]found, count)
	holders := map[string]int{}
	for i := range gpus {
		gpus[i], err = library.describe(i, loggerOf(settings))
		if err != nil {
			return nil, nil, fmt.Errorf("describing GPU %d: %w", i, err)
		}
		holders[gpus[i].uuid]++
	}
	for i, g := range gpus {
		if holders[g.uuid] > 1 { // As among partitions of one GPU, and models without a serial number.
			gpus[i].uuid = ""
		}
	}
	return library, gpus, nil
}

// start initialises the library and returns how many GPUs it sees.
func (l *Library) start() (int, error) {
	v := l.vendor
	var count int32
	err := l.Call(l.symbols.Init, 0)
	if err == nil {
		err = l.Call(l.symbols.DeviceGetCount, uintptr(unsafe.Pointer(&count)))
	}
	result := resultOf(err)
	switch {
	case err == nil && count > 0:
		return int(count), nil
	case err == nil, result == abi.NoDevice, result == abi.InvalidDevice: // HIP gives either.
		cause := "it counts none"
		if err != nil {
			cause = err.Error()
		}
		return 0, hal.Errorf(hal.Unavailable, "no %s GPU was found by %s (%s)%s; %s. To try another copy, %s",
			v.Maker, l.path, cause, v.masksInForce(), v.NoGPU, v.howToPoint())
	case result == abi.OutOfMemory:
		return 0, fmt.Errorf("starting %s: %w; it reserves a great deal of address space, so lift any `ulimit -v`", l.path, err)
	}
	return 0, fmt.Errorf("starting %s: %w. To try another copy, %s", l.path, err, v.howToPoint())
}

// masksInForce mentions the variables that may be hiding GPUs.
func (v *Vendor) masksInForce() string {
	var text string
	for _, name := range v.Masks {
		if value, set := os.LookupEnv(name); set {
			text += fmt.Sprintf(", with %s=%q", name, value)
		}
	}
	return text
}

func (l *Library) describe(index int, logger hclog.Logger) (found, error) {
	var handle int32
	if err := l.Call(l.symbols.DeviceGet, uintptr(unsafe.Pointer(&handle)), uintptr(index)); err != nil {
		return found{}, err
	}
	g := found{index: index, handle: uintptr(handle)}
	var name [256]byte
	if err := l.Call(l.symbols.DeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)), g.handle); err != nil {
		return found{}, err
	}
	g.name = dylib.Text(name[:])
	if l.Function(l.symbols.DeviceGetUUID) == 0 {
		return g, nil
	}
	var id [abi.UUIDBytes]byte
	switch err := l.Call(l.symbols.DeviceGetUUID, uintptr(unsafe.Pointer(&id)), g.handle); {
	case err == nil:
		g.uuid = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	case resultOf(err) == abi.NotSupported:
		logger.Info("the GPU can be chosen only by its index", "index", index, "cause", err)
	default:
		return found{}, err
	}
	return g, nil
}
