package gpu

import (
	"fmt"
	"strconv"

	"github.com/ireerun/ireerun/core/hal"
)

const (
	libraryPathOption = "library_path"
	spinOption        = "spin"
	pinOption         = "pin_memory"
	synchronousOption = "synchronous"
	streamsOption     = "streams"
)

const (
	defaultStreams = 4
	// maxStreams is the most hardware queues that CUDA can be given.
	maxStreams = 32
)

func (v *Vendor) options() []hal.Option {
	return []hal.Option{
		{Name: libraryPathOption, Kind: hal.PathsOption,
			Help: fmt.Sprintf("folders or files to load %s from, in place of %s and the system's search",
				v.Libraries[0], v.pathVariable())},
		{Name: spinOption, Kind: hal.DurationOption, Default: "100us",
			Help: "how long a wait polls the GPU before it sleeps"},
		{Name: pinOption, Kind: hal.BoolOption, Default: "true",
			Help: "page-lock the host memory that copies use, which makes them faster"},
		{Name: streamsOption, Kind: hal.IntegerOption, Default: strconv.Itoa(defaultStreams),
			Help: "how many independent submissions may overlap"},
		{Name: synchronousOption, Kind: hal.BoolOption, Default: "false",
			Help: "use one stream and wait after every command, so that a fault names the very dispatch that raised it"},
	}
}

func streamCount(options hal.Options) (int, error) {
	count := options.Int(streamsOption)
	if options.Text(streamsOption) == "" {
		count = defaultStreams
	}
	if count < 1 || count > maxStreams {
		return 0, hal.Errorf(hal.InvalidArgument, "the device option %s is %d; give a number from 1 to %d", streamsOption, count, maxStreams)
	}
	if options.Bool(synchronousOption) {
		return 1, nil
	}
	return int(count), nil
}
