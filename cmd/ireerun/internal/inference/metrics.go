package inference

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

// Prometheus's text format is written here because its libraries do work in package init, which every run of the
// command and every plugin's start would pay for. No label's value comes from a request.

type transport int

const (
	viaHTTP transport = iota
	viaGRPC
)

var transportNames = [...]string{"http", "grpc"}

type counters [len(transportNames)][outcome.Count]atomic.Int64

// bounds are the upper ends of a histogram's buckets, in seconds.
var bounds = [...]float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}

type histogram struct {
	buckets [len(bounds) + 1]atomic.Int64
	sum     atomic.Int64
}

func (h *histogram) observe(took time.Duration) {
	i, _ := slices.BinarySearch(bounds[:], took.Seconds())
	h.buckets[i].Add(1)
	h.sum.Add(took.Microseconds())
}

// family writes the samples of one metric.
type family struct {
	w    io.Writer
	name string
}

func newFamily(w io.Writer, name, kind, help string) family {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	return family{w, name}
}

// sample takes its labels as names and values in turn.
func (f family) sample(value any, labels ...string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+escape.Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
	}
	if len(pairs) == 0 {
		fmt.Fprintln(f.w, f.name, value)
		return
	}
	fmt.Fprintf(f.w, "%s{%s} %v\n", f.name, strings.Join(pairs, ","), value)
}

// counters writes the zeros too, so that a rate sees the first failure of each kind.
func (f family) counters(c *counters, model string) {
	for via, name := range transportNames {
		for result := range outcome.Count {
			if count := c[via][result].Load(); count > 0 || model != "" {
				f.sample(count, "model", model, "protocol", name, "outcome", result.String())
			}
		}
	}
}

func (f family) histogram(h *histogram, model string) {
	var count int64
	for i := range h.buckets {
		bound := "+Inf"
		count += h.buckets[i].Load()
		if i < len(bounds) {
			bound = fmt.Sprint(bounds[i])
		}
		family{f.w, f.name + "_bucket"}.sample(count, "model", model, "le", bound)
	}
	family{f.w, f.name + "_sum"}.sample(float64(h.sum.Load())/1e6, "model", model)
	family{f.w, f.name + "_count"}.sample(count, "model", model)
}

func (s *Server) writeMetrics(w io.Writer) {
	models := s.visible()
	stats := map[*served]model.Stats{}
	for _, m := range models {
		stats[m] = m.Stats()
	}
	each := func(f family, write func(family, *served)) {
		for _, m := range models {
			write(f, m)
		}
	}
	perModel := func(name, kind, help string, value func(*served) any) {
		each(newFamily(w, name, kind, help), func(f family, m *served) { f.sample(value(m), "model", m.Name()) })
	}
	perDevice := func(name, kind, help string, value func(model.DeviceStats) any) {
		each(newFamily(w, name, kind, help), func(f family, m *served) {
			for _, device := range stats[m].Devices {
				f.sample(value(device), "model", m.Name(), "device", device.Name)
			}
		})
	}

	requests := newFamily(w, "ireerun_requests_total", "counter", "Inference requests, by how they ended.")
	requests.counters(&s.unrouted, "")
	each(requests, func(f family, m *served) { f.counters(&m.counters, m.Name()) })
	each(newFamily(w, "ireerun_request_duration_seconds", "histogram", "Time from a successful request's headers to its results."),
		func(f family, m *served) { f.histogram(&m.latency, m.Name()) })
	newFamily(w, "ireerun_request_memory_bytes", "gauge", "Memory that requests and responses hold.").sample(s.budget.Used())
	perModel("ireerun_request_retries_total", "counter", "Requests that were run again after a driver died through no fault of theirs.",
		func(m *served) any { return stats[m].Retries })
	perModel("ireerun_queue_depth", "gauge", "Requests that wait for an instance.", func(m *served) any { return stats[m].Queued })
	perModel("ireerun_model_instances", "gauge", "Instances, with the spare if there is one.", func(m *served) any {
		return stats[m].Instances
	})
	perModel("ireerun_model_ready", "gauge", "1 if the model is ready.", func(m *served) any {
		if s.modelReady(m) {
			return 1
		}
		return 0
	})
	perDevice("ireerun_device_memory_bytes", "gauge", "Device memory in use, without mapped weights.",
		func(d model.DeviceStats) any { return d.MemoryInUse })
	perDevice("ireerun_device_restarts_total", "counter", "Restarts of a device's driver.", func(d model.DeviceStats) any {
		return d.Restarts
	})
}
