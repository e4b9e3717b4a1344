package link

import (
	"path"
	"slices"

	"github.com/ireerun/ireerun/core/hal"
)

// Info is what a device negotiated.
type Info struct {
	hal.DeviceInfo
	// Private means that dispatches work on memory that the host cannot map.
	Private bool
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
	case key == "concurrency" && (category == "hal.device" || category == "hal.dispatch"):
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
