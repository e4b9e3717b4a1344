package loader

import (
	"math"

	"github.com/ireerun/ireerun/core/hal"
)

// mostStreams is as many as core uses.
const mostStreams = 64

// device has the abilities that cost a library nothing if it lacks them. withAbilities adds the others.
type device struct {
	table   cDevice
	info    hal.DeviceInfo
	streams []stream
	// lanes are kept alive for the library.
	lanes []hal.Lane
}

// readTable checks what the library's open filled in.
func (d *device) readTable() error {
	r := &reader{subject: "ireerun_device"}
	t := &d.table
	d.info = hal.DeviceInfo{
		Name:         r.requiredText("name", t.name),
		Architecture: r.text("architecture", t.architecture),
		IDs:          r.requiredList("ids", t.ids),
		Formats:      r.requiredList("formats", t.formats),
		Queries:      readQueries(r, t),
		Concurrency:  r.count("concurrency", uint64(t.concurrency), mostItems),
		MemoryBytes:  r.bytes("memory_bytes", t.memoryBytes),
		Limits:       readLimits(r, &t.limits),
	}
	checkFunctions(r, t)
	d.streams = make([]stream, min(max(t.streams, 1), mostStreams))
	return r.err
}

func readQueries(r *reader, t *cDevice) map[string]map[string]int64 {
	queries := map[string]map[string]int64{}
	count := r.count("query_count", uint64(t.queryCount), mostItems)
	for _, query := range readArray[cQuery](r, "queries", t.queries, count) {
		category := r.requiredText("queries[].category", query.category)
		if queries[category] == nil {
			queries[category] = map[string]int64{}
		}
		queries[category][r.requiredText("queries[].key", query.key)] = query.value
	}
	return queries
}

func readLimits(r *reader, limits *cLimits) hal.Limits {
	const mostAlignment = 256
	return hal.Limits{
		Grid:             limits.grid,
		GridThreads:      limits.gridThreads,
		Block:            limits.block,
		BlockThreads:     limits.blockThreads,
		Bindings:         int(limits.bindingCount),
		Constants:        int(limits.constantCount),
		SharedMemory:     int64(min(limits.sharedMemory, math.MaxInt64)), // The largest number also means no limit.
		BindingAlignment: r.alignment("limits.binding_alignment", uint64(limits.bindingAlignment), mostAlignment),
	}
}

func checkFunctions(r *reader, t *cDevice) {
	r.require("load", t.load)
	r.require("describe_export", t.describeExport)
	r.require("execute", t.execute)
	r.together("allocate", t.allocate, "release", t.release)
	r.together("pin", t.pin, "unpin", t.unpin)
	r.together("start", t.start, "finish", t.finish)
	if t.importBlock == 0 {
		return
	}
	if t.allocate == 0 {
		r.refuse("allocate", "is NULL, but import_block needs it")
	}
	if r.alignment("import_alignment", t.importAlignment, math.MaxInt32) == 0 {
		r.refuse("import_alignment", "is 0, but import_block needs it")
	}
}

// withAbilities returns a device with the methods of just those optional interfaces that the library has.
func (d *device) withAbilities() hal.Device {
	private, asynchronous := d.table.allocate != 0, d.table.start != 0
	switch {
	case private && asynchronous:
		return struct {
			*device
			allocator
			queues
		}{d, allocator{d}, queues{d}}
	case private:
		return struct {
			*device
			allocator
		}{d, allocator{d}}
	case asynchronous:
		return struct {
			*device
			queues
		}{d, queues{d}}
	default:
		return d
	}
}

func (d *device) Info() hal.DeviceInfo { return d.info }

// MaxSubmissions implements [hal.Concurrent].
func (d *device) MaxSubmissions() int { return len(d.streams) }

func (d *device) Close() error {
	if d.table.close != 0 {
		d.table.close.Call(d.table.handle)
	}
	return nil
}
