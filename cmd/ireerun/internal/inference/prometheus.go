package inference

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/histogram"
)

// Prometheus's text format is written here because its libraries do work in package init, which every run of the
// command and every plugin's start would pay for.

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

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
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(validText(pair[1]))+`"`)
	}
	if len(pairs) == 0 {
		fmt.Fprintln(f.w, f.name, value)
		return
	}
	fmt.Fprintf(f.w, "%s{%s} %v\n", f.name, strings.Join(pairs, ","), value)
}

func (f family) histogram(h *histogram.Histogram, model string) {
	bounds, counts, sum := h.Snapshot()
	var total int64
	for i, count := range counts {
		bound := "+Inf"
		if i < len(bounds) {
			bound = fmt.Sprint(bounds[i])
		}
		total += count
		family{f.w, f.name + "_bucket"}.sample(total, "model", model, "le", bound)
	}
	family{f.w, f.name + "_sum"}.sample(sum, "model", model)
	family{f.w, f.name + "_count"}.sample(total, "model", model)
}
