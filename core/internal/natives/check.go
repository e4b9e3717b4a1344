package natives

import (
	"fmt"
	"math"
	"slices"

	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

const maxMisses = 100

func checkNatives() []native {
	const pair = "device? view view"
	return []native{
		{"expect_true", "i", "v", expect(true)},
		{"expect_false", "i", "v", expect(false)},
		{"expect_all_true", "device? view", "v", expectAllTrue},
		{"expect_eq", pair, "v", expectEqual},
		{"expect_almost_eq", pair + " f f", "v", expectWithinMargin},
		{"expect_almost_eq", pair, "v", expectAlmostEqual},
	}
}

// miss records an expectation that did not hold. The function goes on, and the call fails at its end.
func (h *Host) miss(format string, args ...any) {
	if len(h.Misses) < maxMisses {
		h.Misses = append(h.Misses, fmt.Sprintf("%s in %v: %s", h.native, h.thread.Site(), fmt.Sprintf(format, args...)))
	}
}

func expect(truth bool) handler {
	return func(h *Host, args, _ []vm.Value) error {
		if value := i32(args[0]); (value != 0) != truth {
			h.miss("the value is %d", value)
		}
		return nil
	}
}

func expectAllTrue(h *Host, args, _ []vm.Value) error {
	view := viewOf(args[1])
	value, err := h.download(view)
	if err != nil {
		return err
	}
	index := 0
	for bits := range slices.Chunk(value.Data, max(value.Type.StorageBits()/8, 1)) {
		if !slices.ContainsFunc(bits, func(b byte) bool { return b != 0 }) {
			h.miss("element %d of %v is zero", index, value.Layout)
			break
		}
		index++
	}
	return nil
}

func expectEqual(h *Host, args, _ []vm.Value) error {
	actual, expected := viewOf(args[1]), viewOf(args[2])
	return h.compare(actual, expected, nil)
}

func expectWithinMargin(h *Host, args, _ []vm.Value) error {
	actual, expected := viewOf(args[1]), viewOf(args[2])
	absolute, relative := math.Float32frombits(u32(args[3])), math.Float32frombits(u32(args[4]))
	return h.compare(actual, expected, &hostvalue.Margin{Absolute: float64(absolute), Relative: float64(relative)})
}

// expectAlmostEqual is that of older compilers, which leave the margin to the runtime.
func expectAlmostEqual(h *Host, args, _ []vm.Value) error {
	actual, expected := viewOf(args[1]), viewOf(args[2])
	margin := hostvalue.Margin{Absolute: 1e-4}
	if actual.Type == element.F16 {
		margin.Absolute = 1e-3
	}
	return h.compare(actual, expected, &margin)
}

func (h *Host) compare(actualView, expectedView *View, margin *hostvalue.Margin) error {
	actual, err := h.download(actualView)
	if err != nil {
		return err
	}
	expected, err := h.download(expectedView)
	if err != nil {
		return err
	}
	if actual.Type != expected.Type || !slices.Equal(actual.Shape, expected.Shape) {
		h.miss("%v is compared with %v", actual.Layout, expected.Layout)
		return nil
	}
	tolerance := hostvalue.Tolerance{}
	if margin != nil && !element.IsInteger(actual.Type) {
		tolerance[actual.Type] = *margin
	}
	difference, err := hostvalue.Difference(expected, actual, tolerance)
	if difference != "" {
		h.miss("%s", difference)
	}
	return err
}
