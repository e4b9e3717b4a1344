//go:build unix

package tensor

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

// workload is a call, and how many multiplications its plain definition takes. That is 0 if it mostly moves memory.
type workload struct {
	name string
	make func(t *trial) (c *call, products int)
}

// plain ends a product with a bias and an activation.
func (t *trial) plain(c *call, rows, columns, kind int) *call {
	return c.add(false, kind, float32(0), infinity, t.floats(roundUp(columns, vectorFloats), 1), t.result(rows*columns))
}

func matmulLoad(rows, columns, depth, kind int) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		c := newCall("matmul_v1", rows, depth, columns, t.floats(rows*depth, 1), t.floats(depth*roundUp(columns, vectorFloats), 0.05))
		return t.plain(c, rows, columns, kind), rows * depth * columns
	}
}

func bytesLoad(rows, columns, depth int) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		c := newCall("quantized_matmul_v1", rows, depth, columns, true, false, bytesOf(t.floats(rows*depth/4, 1)))
		c.add(t.floats(depth*columns/4, 1), t.floats(1, 1), guarded[uint8](t, 1), t.floats(columns, 1), guarded[int32](t, columns))
		return t.plain(c, rows, columns, clampKind), rows * depth * columns
	}
}

// square makes an image whose result has the side.
func (t *trial) square(side, channels, taps, stride int) *window {
	a := axis{in: side * stride, out: side, taps: taps, stride: stride, dilation: 1, pad: taps / 2}
	return &window{batch: 1, channels: channels, y: a, x: a, input: t.floats(a.in*a.in*channels, 1)}
}

func convolutionLoad(side, columns, channels, taps, stride int) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		w := t.square(side, channels, taps, stride)
		c := w.call("convolution_v1").add(1, columns, t.floats(w.taps()*channels*columns, 0.05))
		return t.plain(c, w.places(), columns, clampKind), w.places() * w.taps() * channels * columns
	}
}

func byteConvolutionLoad(t *trial) (*call, int) {
	const side, channels = 28, 128
	w := t.square(side, channels, 3, 1)
	c := w.call("quantized_convolution_v1").add(1, channels, true, false, t.floats(9*channels*channels/wordBytes, 1))
	c.add(t.floats(1, 1), guarded[uint8](t, 1), t.floats(channels, 1), guarded[int32](t, channels))
	return t.plain(c, w.places(), channels, clampKind), w.places() * 9 * channels * channels
}

// passLoad takes the constants, and how many floats each binding has.
func passLoad(name string, constants []any, bindings ...int) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		c := newCall(name, constants...)
		for _, count := range bindings {
			c.add(t.floats(count, 1))
		}
		return c, 0
	}
}

func winogradLoad(side, channels, tile int) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		w := t.square(side, channels, 3, 1)
		c, _ := t.winograd(w, tile, channels)
		return t.plain(c, w.places(), channels, clampKind), w.places() * 9 * channels * channels
	}
}

func depthwiseLoad(side, channels, taps, stride int) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		w := t.square(side, channels, taps, stride)
		c := w.call("depthwise_v1").add(clampKind, float32(0), infinity, t.floats(w.taps()*channels, 1), t.floats(channels, 1))
		return c.add(t.result(w.places() * channels)), w.places() * w.taps() * channels
	}
}

func attentionLoad(count, queries, keys, depth int, hasMask bool) func(*trial) (*call, int) {
	return func(t *trial) (*call, int) {
		byRow := func(rows int) heads {
			return heads{floats: t.floats(rows*count*depth, 1), headStride: depth, rowStride: count * depth}
		}
		c := newCall("attention_v1", 1, count, queries, keys, depth, depth, float32(0.1), false, hasMask, false)
		c.addHeads(byRow(queries), byRow(keys), byRow(keys))
		if hasMask {
			c.addHeads(heads{floats: t.floats(keys, 1)})
		}
		return c.addHeads(byRow(queries)), 2 * count * queries * keys * depth
	}
}

var workloads = []workload{
	{"matmul/1x3072x768", matmulLoad(1, 3072, 768, clampKind)},
	{"matmul/16x1536x384", matmulLoad(16, 1536, 384, clampKind)},
	{"matmul/128x1536x384", matmulLoad(128, 1536, 384, clampKind)},
	{"matmul/128x1536x384_gelu", matmulLoad(128, 1536, 384, geluKind)},
	{"matmul/197x768x3072", matmulLoad(197, 768, 3072, clampKind)},
	{"matmul/2048x2048x2048", matmulLoad(2048, 2048, 2048, clampKind)},
	{"matmul/3136x144x24", matmulLoad(3136, 144, 24, clampKind)},
	{"quantized_matmul/128x1536x384", bytesLoad(128, 1536, 384)},
	{"quantized_convolution/28x28x128x128_3x3", byteConvolutionLoad},
	{"convolution/112x112x64x3_7x7_s2", convolutionLoad(112, 64, 3, 7, 2)},
	{"convolution/112x112x32x3_3x3_s2", convolutionLoad(112, 32, 3, 3, 2)},
	{"convolution/28x28x128x64_3x3_s2", convolutionLoad(28, 128, 64, 3, 2)},
	{"convolution/7x7x512x512_3x3", convolutionLoad(7, 512, 512, 3, 1)},
	{"winograd/256x256x32x32_tile4", winogradLoad(256, 32, 4)},
	{"winograd/56x56x64x64_tile4", winogradLoad(56, 64, 4)},
	{"winograd/14x14x256x256_tile2", winogradLoad(14, 256, 2)},
	{"depthwise/56x56x144_3x3", depthwiseLoad(56, 144, 3, 1)},
	{"depthwise/14x14x480_5x5", depthwiseLoad(14, 480, 5, 1)},
	{"attention/12x1x128x64_masked", attentionLoad(12, 1, 128, 64, true)},
	{"attention/12x128x128x32_masked", attentionLoad(12, 128, 128, 32, true)},
	{"attention/6x1500x1500x64", attentionLoad(6, 1500, 1500, 64, false)},
	{"layer_norm/128x384", passLoad("layer_norm_v1", []any{128, 384, float32(1e-5), true}, 128*384, 384, 384, 128*384)},
	{"max_pool/56x56x64_3x3_s2", passLoad("max_pool_v1", []any{1, 64, 112, 56, 3, 2, 1, 1, 112, 56, 3, 2, 1, 1}, 112*112*64, 56*56*64)},
	{"resize/128x128x64", passLoad("resize_v1", []any{linearHalfPixel, 1, 64, 64, 128, 64, 128}, 64*64*64, 128*128*64)},
	{"concatenate/16384x128", passLoad("concatenate_v1", []any{16384, 2, 64, 64}, 16384*64, 16384*64, 16384*128)},
	{"transpose/64x3136", passLoad("transpose_v1", []any{1, 64, 3136, 1}, 64*3136, 64*3136)},
	{"range/128x1536", passLoad("range_v1", []any{128 * 1536, 16}, 128*1536, 32)},
	{"quantize/128x1536", passLoad("quantize_v1", []any{128 * 1536, 16}, 128*1536, 32, 128*1536/wordBytes, 1, 1)},
}

// peakLoop returns a function that times the widest tile of floats on operands that never move, in products a second.
func peakLoop(t *trial) func() float64 {
	steps := 4 << 20 / t.set.Floats.Columns
	operands, starts := t.floats(2*simd.StripColumns, 0.01), guarded[uintptr](t, simd.TileRows)
	fillTable(starts, addressOf(operands, 0), floatBytes)
	out := t.result(simd.StripColumns)
	loop := simd.Product{
		Rows:    simd.TileRows,
		Columns: t.set.Floats.Columns,
		Starts:  addressOf(starts, 0),
		Runs:    1,
		Steps:   steps,
		Right:   addressOf(operands, 0),
		Ahead:   addressOf(operands, 0),
		Out:     addressOf(out, 0),
	}
	return func() float64 {
		start := time.Now()
		t.set.Floats.Loop(loop)
		return float64(loop.Rows*loop.Columns*steps) / time.Since(start).Seconds()
	}
}

// copyLoop returns a function that times a copy which reads and writes so many bytes in all, in bytes a second.
func copyLoop(t *trial, bytes int) func() float64 {
	from, to := t.floats(bytes/2/floatBytes, 1), t.result(bytes/2/floatBytes)
	return func() float64 {
		copy(to, from) // The kernel has pushed them out of the cache.
		start := time.Now()
		copy(to, from)
		return float64(bytes) / time.Since(start).Seconds()
	}
}

// BenchmarkKernels runs each kernel on one thread, in turns with a loop that only multiplies floats, and gives its share
// of that peak. Winograd's transforms and products of bytes can pass 100%. For a kernel that moves memory, the peak is a copy.
func BenchmarkKernels(b *testing.B) {
	for _, set := range simd.Tensors() {
		for _, load := range workloads {
			b.Run(set.Name+"/"+load.name, func(b *testing.B) {
				t := &trial{TB: b, Rand: rand.New(rand.NewPCG(0, 0)), set: set}
				defer t.unmap()
				c, products := load.make(t)
				measure(b, t, c, products)
			})
		}
	}
}

func measure(b *testing.B, t *trial, c *call, products int) {
	c.Workers = 1
	plan, err := c.plan(t.set)
	if err != nil {
		b.Fatal(err)
	}
	scratch := guarded[byte](t, plan.Scratch)
	work, peak, unit, each := products, peakLoop(t), "GFLOP/s", 2.0
	if products == 0 {
		work = len(slices.Concat(c.Bindings...))
		peak = copyLoop(t, work)
		unit = "GB/s"
		each = 1
	}
	var rates, peaks []float64
	for b.Loop() {
		start := time.Now()
		for part := range plan.Parts {
			if err := plan.Run(part, scratch); err != nil {
				b.Fatal(err)
			}
		}
		rates = append(rates, float64(work)/time.Since(start).Seconds())
		peaks = append(peaks, peak())
	}
	// Other programs can only slow a run down.
	nearBest := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)*9/10] }
	b.ReportMetric(0, "ns/op") // It would count the peak's loop too.
	b.ReportMetric(each*nearBest(rates)/1e9, unit)
	b.ReportMetric(100*nearBest(rates)/nearBest(peaks), "%peak")
}
