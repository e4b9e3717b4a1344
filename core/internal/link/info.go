package link

import (
	"path"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/plugin/wire"
)

// Info is what a device negotiated.
type Info struct {
	hal.DeviceInfo
	// Private means that dispatches work on memory that the host cannot map.
	Private bool
	// Imports means that the host can map it all the same, but for constants.
	Imports bool
	// Streams is how many an asynchronous device has in use, or 0 for another device.
	Streams int
}

func infoOf(reply wire.OpenReply) Info {
	info := Info{DeviceInfo: reply.Device, Private: reply.PrivateMemory, Imports: reply.PrivateMemory && reply.Imports}
	if reply.Asynchronous {
		info.Streams = min(max(reply.Slots, 1), wire.MaxSlots)
	}
	return info
}

// Query answers a module's hal.device.query.
func (i *Info) Query(category, key string) (value int64, found bool) {
	switch {
	case category == "hal.device.id":
		return answer(slices.ContainsFunc(i.IDs, func(id string) bool {
			matched, _ := path.Match(key, id) // A malformed pattern matches nothing.
			return matched
		}))
	case category == "hal.executable.format":
		return answer(slices.Contains(i.Formats, key) || key == hal.VMVXFormat && !i.Private)
	case category == "hal.device" && key == "concurrency":
		return 1, true // IREE counts the queues that a module can address. Core chooses streams itself.
	case category == "hal.dispatch" && key == "concurrency":
		return int64(max(i.Concurrency, 1)), true
	}
	value, found = i.Queries[category][key]
	return value, found
}

func answer(yes bool) (value int64, found bool) {
	if yes {
		return 1, true
	}
	return 0, true
}
