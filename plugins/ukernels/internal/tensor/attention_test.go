//go:build unix

package tensor

import (
	"math"
	"slices"
	"testing"
)

// heads lays matrices out by head or by row. If they may be shared, any stride may be 0.
func (t *trial) heads(batch, count, rows, columns int, mayShare bool) heads {
	h := heads{batchStride: count * rows * columns, headStride: rows * columns, rowStride: columns}
	if t.sometimes() {
		h.headStride = columns
		h.rowStride = count * columns
	}
	for _, stride := range []*int{&h.batchStride, &h.headStride, &h.rowStride} {
		if mayShare && t.sometimes() {
			*stride = 0
		}
	}
	if batch*count*rows*columns > 0 {
		h.floats = t.floats((batch-1)*h.batchStride+(count-1)*h.headStride+(rows-1)*h.rowStride+columns, 1)
	}
	return h
}

func (c *call) addHeads(all ...heads) *call {
	for _, h := range all {
		c.add(h.batchStride, h.headStride, h.rowStride, h.floats)
	}
	return c
}

// hide masks some keys, and now and then all of them.
func (t *trial) hide(mask []float32) {
	hidden, share := []float32{-infinity, -math.MaxFloat32, -1e30}[t.IntN(3)], []float64{0.3, 0.95, 1}[t.IntN(3)]
	for i := range mask {
		if t.Float64() < share {
			mask[i] = hidden
		}
	}
}

func softmax(scores []float64) {
	if len(scores) == 0 {
		return
	}
	greatest, sum := slices.Max(scores), 0.0
	for i, score := range scores {
		scores[i] = math.Exp(score - greatest)
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
}

func TestAttention(t *testing.T) {
	trials(t, 150, func(t *trial) {
		batch, count, depth, valueDepth := t.size(2), t.size(2), 1+t.IntN(24), t.size(36)
		queries, keys := t.size(t.pick(3, 40, 90)), t.size(t.pick(20, 20, 220))
		if t.sometimes() {
			queries, valueDepth = t.size(fewQueries), vectorFloats*t.size(5)
		}
		scale, zeroesNaN, hasMask := float32(t.Float64()), t.sometimes(), !t.sometimes()
		q, k := t.heads(batch, count, queries, depth, false), t.heads(batch, count, keys, depth, true)
		v, mask := t.heads(batch, count, keys, valueDepth, true), t.heads(batch, count, queries, keys, true)
		out := t.heads(batch, count, queries, valueDepth, false)
		keeps, kept := t.sometimes(), t.heads(batch, count, queries, keys, false)
		if k.rowStride == 0 {
			k = t.heads(batch, count, keys, depth, false)
		}
		t.spoil(q.floats)
		t.spoil(k.floats)
		if !zeroesNaN { // A query without weights gives 0, whatever the values are.
			t.spoil(v.floats)
		}
		t.hide(mask.floats)
		c := newCall("attention_v1", batch, count, queries, keys, depth, valueDepth, scale, zeroesNaN, hasMask, keeps).addHeads(q, k, v)
		if hasMask {
			c.addHeads(mask)
		}
		c.addHeads(out)
		if keeps {
			c.addHeads(kept)
		}
		t.run(c)

		weights := make([]float64, keys)
		for row := range batch * count * queries {
			item, head, query := row/queries/count, row/queries%count, row%queries
			for key := range weights {
				weights[key] = 0
				for i := range depth {
					weights[key] += float64(scale) * float64(q.from(item, head, query)[i]) * float64(k.from(item, head, key)[i])
				}
				if hasMask {
					weights[key] += float64(mask.from(item, head, query)[key])
				}
			}
			softmax(weights)
			for key, weight := range weights {
				if zeroesNaN && math.IsNaN(weight) {
					weights[key] = 0
				}
				if keeps {
					t.near(c, row*keys+key, kept.from(item, head, query)[key], weights[key], floatTolerance)
				}
			}
			for i := range valueDepth {
				want := 0.0
				for key, weight := range weights {
					want += weight * float64(v.from(item, head, key)[i])
				}
				t.near(c, row*valueDepth+i, out.from(item, head, query)[i], want, floatTolerance)
			}
		}
	})
}
