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
		{"expect_eq", pair, "v", func(c *Call, args, _ []vm.Value) error { return c.compare(args, nil) }},
		{"expect_almost_eq", pair + " f f", "v", func(c *Call, args, _ []vm.Value) error {
			absolute, relative := math.Float32frombits(uint32(args[3].Bits)), math.Float32frombits(uint32(args[4].Bits))
			return c.compare(args, &hostvalue.Margin{Absolute: float64(absolute), Relative: float64(relative)})
		}},
		{"expect_almost_eq", pair, "v", func(c *Call, args, _ []vm.Value) error {
			if viewOf(args[1]).Type == element.F16 {
				return c.compare(args, &hostvalue.Margin{Absolute: 1e-3})
			}
			return c.compare(args, &hostvalue.Margin{Absolute: 1e-4})
		}},
	}
}

// miss records an expectation that did not hold. The function goes on, and the call fails at its end.
func (c *Call) miss(format string, args ...any) {
	if len(c.Misses) < maxMisses {
		c.Misses = append(c.Misses, fmt.Sprintf("%s in %v: %s", c.native, c.thread.Site(), fmt.Sprintf(format, args...)))
	}
}

func expect(truth bool) handler {
	return func(c *Call, args, _ []vm.Value) error {
		if (args[0].Bits != 0) != truth {
			c.miss("the value is %d", i32(args[0]))
		}
		return nil
	}
}

func expectAllTrue(c *Call, args, _ []vm.Value) error {
	value, err := c.download(args[1])
	if err != nil {
		return err
	}
	index := 0
	for bits := range slices.Chunk(value.Data, max(value.Type.Bits()/8, 1)) {
		if !slices.ContainsFunc(bits, func(b byte) bool { return b != 0 }) {
			c.miss("element %d of %v is zero", index, value.Layout)
			break
		}
		index++
	}
	return nil
}

func (c *Call) compare(args []vm.Value, margin *hostvalue.Margin) error {
	actual, err := c.download(args[1])
	if err != nil {
		return err
	}
	expected, err := c.download(args[2])
	if err != nil {
		return err
	}
	if actual.Type != expected.Type || !slices.Equal(actual.Shape, expected.Shape) {
		c.miss("%v is compared with %v", actual.Layout, expected.Layout)
		return nil
	}
	tolerance := hostvalue.Tolerance{}
	if margin != nil && !element.IsInteger(actual.Type) {
		tolerance[actual.Type] = *margin
	}
	difference, err := hostvalue.Difference(expected, actual, tolerance)
	if difference != "" {
		c.miss("%s", difference)
	}
	return err
}
