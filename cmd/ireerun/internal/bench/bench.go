// Package bench times functions and reports on them as Google Benchmark does, so that its users' scripts keep working.
package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// NameSuffix ends the name of a benchmark that is timed by the wall clock, with the CPU time of whole processes.
const NameSuffix = "/process_time/real_time"

// Benchmark is one thing to time.
type Benchmark struct {
	// Name is the full name, such as BM_main/process_time/real_time.
	Name string
	// Unit is ns, us, ms or s.
	Unit string
	// Batch is how many iterations one step counts as.
	Batch int64
	// Run takes that many steps.
	Run func(steps int64) error
}

// Units maps each unit of time to its length.
var Units = map[string]time.Duration{"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond, "s": time.Second}

// Length is how long a repetition lasts: a number of iterations if that is set, or else at least a time.
// It is a flag's value, written 100x or 0.5s.
type Length struct {
	Iterations int64
	Time       time.Duration
}

// Set reads a count that ends in x, a duration, or a bare number of seconds.
func (l *Length) Set(text string) (err error) {
	*l = Length{}
	if count, ok := strings.CutSuffix(text, "x"); ok {
		l.Iterations, err = strconv.ParseInt(count, 10, 64)
	} else if seconds, numberErr := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64); numberErr == nil && seconds < 1e9 {
		l.Time = time.Duration(seconds * float64(time.Second))
	} else {
		l.Time, err = time.ParseDuration(text)
	}
	if err != nil || l.Time < 0 || l.Iterations < 0 || l.Iterations > maxIterations {
		return errors.New("write a time such as 0.5s, or a count of iterations such as 100x")
	}
	return nil
}

func (l *Length) String() string {
	if l.Iterations > 0 {
		return fmt.Sprintf("%dx", l.Iterations)
	}
	return fmt.Sprintf("%gs", l.Time.Seconds())
}

// Type names the kind of value in help.
func (*Length) Type() string { return "length" }

const maxIterations = 1e12

// Timer says how to measure.
type Timer struct {
	Length, Warmup Length
	Repetitions    int
	// Clock returns the wall time and the processor time, from any origin.
	Clock func() (wall, cpu time.Duration)
}

// Row is one line of a report, with the fields of Google Benchmark's JSON. Times are per iteration.
type Row struct {
	Name            string  `json:"name"`
	FamilyIndex     int     `json:"family_index"`
	InstanceIndex   int     `json:"per_family_instance_index"`
	RunName         string  `json:"run_name"`
	RunType         string  `json:"run_type"`
	Repetitions     int     `json:"repetitions"`
	RepetitionIndex *int    `json:"repetition_index,omitempty"`
	Threads         int     `json:"threads"`
	AggregateName   string  `json:"aggregate_name,omitempty"`
	AggregateUnit   string  `json:"aggregate_unit,omitempty"`
	Iterations      int64   `json:"iterations"`
	RealTime        float64 `json:"real_time"`
	CPUTime         float64 `json:"cpu_time"`
	TimeUnit        string  `json:"time_unit"`
	// A row for a dispatch has Calls, Percent and RunBy, and any other has ItemsPerSecond.
	ItemsPerSecond *float64 `json:"items_per_second,omitempty"`
	Calls          *float64 `json:"calls,omitempty"`
	Percent        *float64 `json:"percent,omitempty"`
	RunBy          string   `json:"run_by,omitempty"`
}

// DispatchRow returns the row for a kernel that ran count times, and took total, over some iterations of r's benchmark.
func (r Row) DispatchRow(kernel string, iterations int64, count int, total time.Duration, percent float64) Row {
	name := strings.TrimSuffix(r.RunName, NameSuffix) + "/" + kernel
	each := float64(total) / float64(iterations) / float64(Units[r.TimeUnit])
	return Row{
		Name:            name,
		FamilyIndex:     r.FamilyIndex,
		RunName:         name,
		RunType:         "iteration",
		Repetitions:     1,
		RepetitionIndex: new(0),
		Threads:         1,
		Iterations:      iterations,
		RealTime:        each,
		CPUTime:         each,
		TimeUnit:        r.TimeUnit,
		Calls:           new(float64(count) / float64(iterations)),
		Percent:         &percent,
	}
}

func (r Row) isPercentage() bool { return r.AggregateUnit == "percentage" }

type sample struct {
	iterations int64
	wall, cpu  time.Duration
}

// Measure returns a row for each repetition and, if there are several, their aggregates. family numbers the benchmark.
func (t Timer) Measure(b Benchmark, family int) ([]Row, error) {
	if t.Warmup != (Length{}) {
		if _, err := t.calibrate(b, t.Warmup); err != nil {
			return nil, err
		}
	}
	var rows []Row
	length := t.Length
	for repetition := range t.Repetitions {
		s, err := t.calibrate(b, length)
		if err != nil {
			return nil, err
		}
		length = Length{Iterations: s.iterations}
		each := float64(s.iterations) * float64(Units[b.Unit])
		rows = append(rows, Row{
			Name:            b.Name,
			FamilyIndex:     family,
			RunName:         b.Name,
			RunType:         "iteration",
			Repetitions:     t.Repetitions,
			RepetitionIndex: &repetition,
			Threads:         1,
			Iterations:      s.iterations,
			TimeUnit:        b.Unit,
			RealTime:        float64(s.wall) / each,
			CPUTime:         float64(s.cpu) / each,
			ItemsPerSecond:  new(float64(s.iterations) / s.wall.Seconds()),
		})
	}
	return append(rows, aggregate(rows)...), nil
}

// calibrate runs b for more and more iterations, and returns the first run that is long enough.
func (t Timer) calibrate(b Benchmark, length Length) (sample, error) {
	for iterations := max(length.Iterations, 1); ; {
		steps := (iterations + b.Batch - 1) / b.Batch
		wall, cpu := t.Clock()
		if err := b.Run(steps); err != nil {
			return sample{}, err
		}
		wallAfter, cpuAfter := t.Clock()
		s := sample{steps * b.Batch, max(wallAfter-wall, 1), max(cpuAfter-cpu, 0)}
		if s.wall >= length.Time || s.iterations >= maxIterations {
			return s, nil
		}
		// A very short run predicts little. After a longer one, aim past the target, so that the next run is the last.
		factor := 10.0
		if s.wall > length.Time/10 {
			factor = 1.4 * float64(length.Time) / float64(s.wall)
		}
		iterations = max(int64(math.Round(factor*float64(s.iterations))), s.iterations+1)
	}
}

func aggregate(rows []Row) []Row {
	if len(rows) < 2 {
		return nil
	}
	var wall, cpu, rates []float64
	for _, row := range rows {
		wall = append(wall, row.RealTime)
		cpu = append(cpu, row.CPUTime)
		rates = append(rates, *row.ItemsPerSecond)
	}
	var aggregates []Row
	for _, statistic := range []struct {
		name, unit string
		of         func([]float64) float64
	}{{"mean", "time", mean}, {"median", "time", median}, {"stddev", "time", deviation}, {"cv", "percentage", variation}} {
		row := rows[0]
		row.Name = row.Name + "_" + statistic.name
		row.RunType = "aggregate"
		row.RepetitionIndex = nil
		row.AggregateName = statistic.name
		row.AggregateUnit = statistic.unit
		row.Iterations = int64(len(rows))
		row.RealTime = statistic.of(wall)
		row.CPUTime = statistic.of(cpu)
		row.ItemsPerSecond = new(statistic.of(rates))
		aggregates = append(aggregates, row)
	}
	return aggregates
}

func mean(values []float64) float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func deviation(values []float64) float64 {
	center := mean(values)
	sum := 0.0
	for _, value := range values {
		sum += (value - center) * (value - center)
	}
	return math.Sqrt(sum / float64(len(values)-1))
}

func variation(values []float64) float64 {
	if mean(values) == 0 {
		return 0
	}
	return deviation(values) / mean(values)
}
