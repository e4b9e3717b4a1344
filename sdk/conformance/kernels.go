package conformance

import (
	"embed"
	"errors"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
)

//go:embed kernels/*.bin
var builtIn embed.FS

// kernel is an export that kernels/kernels.mlir defines.
type kernel struct {
	name                string
	constants, bindings int
	// model runs workgroup number i, counting with X fastest, of a grid of that width.
	model func(i, width uint32, constants []uint32, bindings []words)
}

var (
	scaleAdd = kernel{name: "scale_add", constants: 2, bindings: 3, model: modelScaleAdd}
	reverse  = kernel{name: "reverse", bindings: 2, model: modelReverse}
	mark     = kernel{name: "mark", bindings: 1, model: modelMark}
	scatter  = kernel{name: "scatter", constants: 8, bindings: 8, model: modelScatter}
	churn    = kernel{name: "churn", constants: 1, bindings: 1, model: modelChurn}
	// fail has no model, since it has no result.
	fail = kernel{name: "fail", constants: 1, bindings: 1}
)

func modelScaleAdd(i, _ uint32, constants []uint32, bindings []words) {
	scale, offset := constants[0], constants[1]
	a, b, out := bindings[0], bindings[1], bindings[2]
	out.set(i, a.at(i)*scale+b.at(i)+offset)
}

func modelReverse(i, width uint32, _ []uint32, bindings []words) {
	in, out := bindings[0], bindings[1]
	out.set(i, in.at(width-1-i)+1)
}

func modelMark(i, _ uint32, _ []uint32, bindings []words) {
	out := bindings[0]
	out.set(i, out.at(i)+i+1)
}

func modelScatter(i, _ uint32, constants []uint32, bindings []words) {
	for n, out := range bindings {
		out.set(i, constants[n])
	}
}

func modelChurn(i, _ uint32, constants []uint32, bindings []words) {
	rounds := constants[0]
	out := bindings[0]
	word := i + 1
	for range rounds {
		word = (word ^ word>>15) * 747796405
	}
	out.set(i, word)
}

// findKernels loads the suite's kernels in the first format that has them, or skips the check.
func (s *session) findKernels() (hal.Source, *executable) { return s.findKernelsIn(s.info.Formats) }

// useKernelsThatCanFail passes over Vulkan's descriptors, with which a device may ignore a write outside a binding.
func (s *session) useKernelsThatCanFail() {
	const confined = "vulkan-spirv-fb"
	formats := slices.DeleteFunc(slices.Clone(s.info.Formats), func(format string) bool { return format == confined })
	if len(formats) == 0 {
		s.skipf("a kernel in the format %s has no sure way to fail, and the device takes no other", confined)
	}
	_, s.code = s.findKernelsIn(formats)
}

func (s *session) findKernelsIn(formats []string) (hal.Source, *executable) {
	const remedy = "supply the suite's kernels in Target.Kernels or with --kernels"
	for _, format := range formats {
		if data, ok := s.supplied[format]; ok {
			source := hal.Source{Format: format, Data: data}
			code, err := s.load(source)
			s.must("loading the kernels that were supplied", err)
			return source, code
		}
	}
	for format := range s.supplied {
		if !slices.Contains(s.info.Formats, format) {
			s.failf("kernels were supplied for the format %q, and the device takes only %s", format, strings.Join(s.info.Formats, ", "))
		}
	}
	for _, format := range formats {
		if data, err := builtIn.ReadFile("kernels/" + format + ".bin"); err == nil {
			source := hal.Source{Format: format, Data: data}
			code, err := s.load(source)
			// One GPU format covers many chips, while ours for a CPU run on all of its kind.
			if errors.Is(err, hal.Incompatible) && !strings.HasPrefix(format, "embedded-elf") {
				s.skipf("the built-in kernels are for another chip; %s (%v)", remedy, err)
			}
			s.must("loading the built-in kernels", err)
			return source, code
		}
	}
	s.skipf("the suite has no kernels in the formats %s; %s", strings.Join(formats, ", "), remedy)
	return hal.Source{}, nil
}

// fits skips the check if a dispatch is past the limits that the device declares.
func (s *session) fits(c command) {
	limits := s.info.Limits
	exceeds := func(count, limit int) bool { return limit > 0 && count > limit }
	if exceeds(c.kernel.bindings, limits.Bindings) || exceeds(c.kernel.constants, limits.Constants) {
		s.skipf("%s has more bindings or constants than the device allows", c.kernel.name)
	}
	for axis, count := range c.grid {
		if count > s.longest(axis, count) {
			s.skipf("the grid %v is larger than the device allows", c.grid)
		}
	}
}

// longest returns wanted, or the device's limit along an axis if that is lower.
func (s *session) longest(axis int, wanted uint32) uint32 {
	for _, limit := range []uint64{uint64(s.info.Limits.Grid[axis]), s.info.Limits.GridThreads[axis]} {
		if limit > 0 {
			wanted = uint32(min(uint64(wanted), limit))
		}
	}
	return wanted
}
