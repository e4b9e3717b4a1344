package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/machine"
)

// Formats are the layouts that a [Report] can have.
var Formats = []string{"console", "json", "csv"}

// Report writes rows as they are measured.
type Report struct {
	Format string
	// Out takes the rows. Log takes the description of the machine, unless the format is json.
	Out, Log io.Writer
	// AggregatesOnly leaves out single repetitions where there are several.
	AggregatesOnly bool
	// Tabular gives the rate a column of its own on the console.
	Tabular bool
	// Dispatches says that there will also be rows from [Row.DispatchRow].
	Dispatches bool

	nameWidth int
	headed    bool
	context   map[string]any
	rows      []Row
}

// Begin describes the machine, with the extra facts given.
func (r *Report) Begin(benchmarks []Benchmark, repetitions int, extra map[string]string) {
	date := time.Now().Format("2006-01-02T15:04:05-07:00")
	if !machine.TellsCPUTime {
		fmt.Fprintln(r.Log, "***WARNING*** CPU time is not measured on this system, and is shown as 0.")
	}
	mhz := machine.MHz()
	caches := machine.Caches(0)
	load := machine.LoadAverage()
	if r.Format == "json" {
		host, _ := os.Hostname()
		r.context = map[string]any{
			"date": date, "host_name": host, "executable": os.Args[0], "num_cpus": runtime.NumCPU(), "mhz_per_cpu": math.Round(mhz),
			"cpu_scaling_enabled": machine.Scales(), "caches": caches, "load_avg": load,
			"library_version": "ireerun", "library_build_type": "release", "json_schema_version": 1,
		}
		for key, value := range extra {
			r.context[key] = value
		}
		return
	}
	fmt.Fprintf(r.Log, "%s\nRunning %s\nRun on (%d X %.6g MHz CPU s)\nCPU Caches:\n", date, os.Args[0], runtime.NumCPU(), mhz)
	for _, cache := range caches {
		copies := max(runtime.NumCPU()/max(cache.Sharing, 1), 1)
		fmt.Fprintf(r.Log, "  L%d %s %d KiB (x%d)\n", cache.Level, cache.Type, cache.Size>>10, copies)
	}
	if len(load) > 0 {
		fmt.Fprintf(r.Log, "Load Average: %.2f, %.2f, %.2f\n", load[0], load[1], load[2])
	}
	for _, key := range slices.Sorted(maps.Keys(extra)) {
		fmt.Fprintf(r.Log, "%s: %s\n", key, extra[key])
	}
	for _, b := range benchmarks {
		r.nameWidth = max(r.nameWidth, len(b.Name))
	}
	if repetitions > 1 {
		r.nameWidth += len("_stddev")
	}
}

// heading returns the column titles if they are due: at first, and on the console whenever rows need a wider column.
func (r *Report) heading(rows []Row) string {
	due := !r.headed
	for _, row := range rows {
		due = due || r.Format == "console" && len(row.Name) > r.nameWidth
		r.nameWidth = max(r.nameWidth, len(row.Name))
	}
	if !due || len(rows) == 0 || r.Format == "json" {
		return ""
	}
	r.headed = true
	if r.Format == "csv" {
		titles := "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,error_message"
		if r.Dispatches {
			titles += `,"calls","percent"`
		}
		return titles + "\n"
	}
	counters := "UserCounters..."
	if r.Tabular {
		counters = "items_per_second"
	}
	titles := fmt.Sprintf("%-*s %13s %15s %12s %s", r.nameWidth, "Benchmark", "Time", "CPU", "Iterations", counters)
	rule := strings.Repeat("-", len(titles))
	return rule + "\n" + titles + "\n" + rule + "\n"
}

// Add writes the rows of one benchmark.
func (r *Report) Add(rows []Row) error {
	var text strings.Builder
	text.WriteString(r.heading(rows))
	for _, row := range rows {
		switch {
		case r.AggregatesOnly && row.Repetitions > 1 && row.AggregateName == "":
		case r.Format == "json":
			r.rows = append(r.rows, row)
		case r.Format == "csv":
			text.WriteString(r.csvLine(row))
		default:
			text.WriteString(r.consoleLine(row))
		}
	}
	_, err := io.WriteString(r.Out, text.String())
	return err
}

// End completes the report.
func (r *Report) End() error {
	if r.Format != "json" {
		return nil
	}
	encoder := json.NewEncoder(r.Out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Context    map[string]any `json:"context"`
		Benchmarks []Row          `json:"benchmarks"`
	}{r.context, r.rows})
}

func (r *Report) csvLine(row Row) string {
	if row.isPercentage() {
		row.TimeUnit = ""
	}
	optional := func(value *float64) string {
		if value == nil {
			return ""
		}
		return fmt.Sprintf("%.6g", *value)
	}
	line := fmt.Sprintf(`"%s",%d,%.6g,%.6g,%s,,%s,,,`,
		strings.ReplaceAll(row.Name, `"`, `""`), row.Iterations, row.RealTime, row.CPUTime, row.TimeUnit, optional(row.ItemsPerSecond))
	if r.Dispatches {
		line += "," + optional(row.Calls) + "," + optional(row.Percent)
	}
	return line + "\n"
}

func (r *Report) consoleLine(row Row) string {
	spell := func(value float64) string {
		digits := 0
		switch {
		case row.isPercentage():
			return fmt.Sprintf("%10.2f %-4s", 100*value, "%")
		case value < 1:
			digits = 3
		case value < 10:
			digits = 2
		case value < 100:
			digits = 1
		}
		return fmt.Sprintf("%10.*f %-4s", digits, value, row.TimeUnit)
	}
	return fmt.Sprintf("%-*s %s %s %10d %s\n",
		r.nameWidth, row.Name, spell(row.RealTime), spell(row.CPUTime), row.Iterations, r.counters(row))
}

func (r *Report) counters(row Row) string {
	if row.ItemsPerSecond == nil {
		return fmt.Sprintf("calls=%s percent=%.6g", withPrefix(*row.Calls), *row.Percent)
	}
	rate := withPrefix(*row.ItemsPerSecond) + "/s"
	if row.isPercentage() {
		rate = fmt.Sprintf("%.2f%%", 100**row.ItemsPerSecond)
	}
	if r.Tabular {
		return fmt.Sprintf("%16s", rate)
	}
	return "items_per_second=" + rate
}

// withPrefix spells a number with six digits and a metric prefix.
func withPrefix(value float64) string {
	prefix := ""
	for _, next := range []string{"k", "M", "G", "T"} {
		if value >= 1000 {
			value /= 1000
			prefix = next
		}
	}
	return fmt.Sprintf("%.6g%s", value, prefix)
}
