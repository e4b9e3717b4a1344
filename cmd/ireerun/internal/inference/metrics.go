package inference

import (
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/repository"
)

// snapshot is one model's figures. No label's value comes from a request.
type snapshot struct {
	*repository.Served
	// total adds up Queued, Instances and Sequences over the versions that serve or drain.
	total   model.Stats
	devices []model.DeviceStats
}

// page writes the metrics of some models.
type page struct {
	w      io.Writer
	models []snapshot
}

func (p page) each(name, kind, help string, write func(family, snapshot)) {
	f := newFamily(p.w, name, kind, help)
	for _, m := range p.models {
		write(f, m)
	}
}

func (p page) perModel(name, kind, help string, value func(snapshot) any) {
	p.each(name, kind, help, func(f family, m snapshot) { f.sample(value(m), "model", m.Name) })
}

func (s *Server) writeMetrics(w io.Writer) {
	p := page{w: w}
	for _, served := range s.models.Models() {
		now := snapshot{Served: served, devices: served.Family.Devices()}
		for _, m := range served.Loaded() {
			stats := m.Stats()
			now.total.Queued += stats.Queued
			now.total.Instances += stats.Instances
			now.total.Sequences += stats.Sequences
		}
		p.models = append(p.models, now)
	}
	s.writeRequests(p)
	p.writeQueues()
	s.writeVersions(p)
	p.writeDevices()
}

func (s *Server) writeRequests(p page) {
	requests := newFamily(p.w, "ireerun_requests_total", "counter", "Inference requests, by how they ended.")
	requests.outcomes(&s.unrouted, "")
	for _, m := range p.models {
		requests.outcomes(&m.Outcomes, m.Name)
	}
	p.each("ireerun_request_duration_seconds", "histogram", "Time from a successful request's headers to its results.",
		func(f family, m snapshot) { f.histogram(m.Latency, m.Name) })
	newFamily(p.w, "ireerun_request_memory_bytes", "gauge", "Memory that requests and responses hold.").sample(s.budget.Used())
	p.perModel("ireerun_request_retries_total", "counter", "Requests that were run again after a driver died through no fault of theirs.",
		func(m snapshot) any { return m.Family.Retries.Load() })
}

// outcomes writes a model's zeros too, so that a rate sees the first failure of each kind.
func (f family) outcomes(c *outcome.Counters, model string) {
	write := func(protocol string, tally *outcome.Tally) {
		for result := range outcome.Count {
			if count := tally[result].Load(); count > 0 || model != "" {
				f.sample(count, "model", model, "protocol", protocol, "outcome", result.String())
			}
		}
	}
	write("http", &c.HTTP)
	write("grpc", &c.GRPC)
}

func (p page) writeQueues() {
	p.perModel("ireerun_queue_depth", "gauge", "Requests that wait for an instance.", func(m snapshot) any { return m.total.Queued })
	p.each("ireerun_queue_duration_seconds", "histogram", "Time that a successful request waited for its call.",
		func(f family, m snapshot) { f.histogram(m.Family.QueueTime, m.Name) })
	p.each("ireerun_batch_size", "histogram", "Rows in each successful call of a model with batching.",
		func(f family, m snapshot) { f.histogram(m.Family.BatchRows, m.Name) })
	p.perModel("ireerun_batch_failures_total", "counter", "Batches that failed, and whose requests were run apart.",
		func(m snapshot) any { return m.Family.BrokenBatches.Load() })
	p.perModel("ireerun_sequences", "gauge", "Sequences that are open.", func(m snapshot) any { return m.total.Sequences })
	p.perModel("ireerun_model_instances", "gauge", "Instances of all loaded versions, with their spares.",
		func(m snapshot) any { return m.total.Instances })
}

func (s *Server) writeVersions(p page) {
	p.perModel("ireerun_model_ready", "gauge", "1 if the model's highest version is ready.", func(m snapshot) any {
		if highest, _ := m.Version(""); s.modelReady(highest) {
			return 1
		}
		return 0
	})
	p.each("ireerun_model_version", "gauge", "1 for each version that is loaded, is loading or has failed to.", func(f family, m snapshot) {
		for _, status := range m.Statuses() {
			f.sample(1, "model", m.Name, "version", strconv.Itoa(status.Version), "state", status.State)
		}
	})
	p.each("ireerun_model_loads_total", "counter", "Attempts to load a version.", func(f family, m snapshot) {
		f.sample(m.Loads.Load(), "model", m.Name, "outcome", "ok")
		f.sample(m.FailedLoads.Load(), "model", m.Name, "outcome", "failed")
	})
	p.each("ireerun_version_requests_total", "counter", "Requests that reached a version that serves.", func(f family, m snapshot) {
		for _, version := range m.Versions() {
			stats := version.Stats()
			f.sample(stats.Succeeded.Count, "model", m.Name, "version", version.Version(), "outcome", "ok")
			f.sample(stats.Failed.Count, "model", m.Name, "version", version.Version(), "outcome", "failed")
		}
	})
}

func (p page) writeDevices() {
	perDevice := func(name, kind, help string, value func(model.DeviceStats) any) {
		p.each(name, kind, help, func(f family, m snapshot) {
			for _, device := range m.devices {
				f.sample(value(device), "model", m.Name, "device", device.Name)
			}
		})
	}
	perDevice("ireerun_device_memory_bytes", "gauge", "Device memory in use, without mapped weights.",
		func(d model.DeviceStats) any { return d.MemoryInUse })
	perDevice("ireerun_device_restarts_total", "counter", "Restarts of a device's driver.",
		func(d model.DeviceStats) any { return d.Restarts })
	limits := map[string]int64{}
	for _, m := range p.models {
		for _, device := range m.devices {
			limits[device.Name] = max(limits[device.Name], device.MemoryLimit)
		}
	}
	f := newFamily(p.w, "ireerun_device_memory_limit_bytes", "gauge", "The limit for all the models on a device.")
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if limits[name] > 0 {
			f.sample(limits[name], "device", name)
		}
	}
}
