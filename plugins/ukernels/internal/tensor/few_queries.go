package tensor

import (
	"math"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
)

// fewQueries would leave most lanes idle, as in a decoder's step.
const fewQueries = 3

// oneQuery is attention in which a part takes a single query, with a key in each lane.
type oneQuery struct {
	*attention
	// keyStrip has one strip of keys, transposed, and products has the query's with all of them.
	keyStrip, products    region[float32]
	bounds, totals, spare region[float32]
	start                 region[uintptr]
}

// hasFewQueries also needs values in whole vectors, since the product reads them where they lie.
func (a *attention) hasFewQueries() bool {
	return a.queries <= fewQueries && a.keys > 0 && a.valueDepth%vectorFloats == 0 && a.weights.floats == nil
}

func (a *attention) byQuery() *job {
	q := &oneQuery{attention: a}
	j := &job{parts: a.batch * a.heads * a.queries, run: q.runQuery}
	q.keyStrip = reserve[float32](&j.scratch, a.depth*strip)
	q.products = reserve[float32](&j.scratch, roundUp(a.keys, strip))
	q.bounds = reserve[float32](&j.scratch, strip)
	q.totals = reserve[float32](&j.scratch, strip)
	q.spare = reserve[float32](&j.scratch, strip)
	q.start = reserve[uintptr](&j.scratch, 1)
	return j
}

func (q *oneQuery) runQuery(part int, scratch []byte) {
	item, head, row := part/q.queries/q.heads, part/q.queries%q.heads, part%q.queries
	scores, transposed := q.products.in(scratch), q.keyStrip.in(scratch)
	for first := 0; first < q.keys; first += strip {
		count := min(strip, q.keys-first)
		transpose(q.set, transposed, strip, q.key.from(item, head, first), q.key.rowStride, count, q.depth)
		q.multiply(scores[first:first+count], q.query.from(item, head, row)[:q.depth], transposed, strip, scratch)
	}
	sum := q.exponentiate(scores, q.mask.from(item, head, row), scratch)

	out := q.out.from(item, head, row)[:q.valueDepth]
	if hasWeights := sum > 0; !hasWeights && q.zeroesNaN {
		clear(out)
		return
	}
	for first := 0; first < len(out); first += strip {
		q.multiply(out[first:min(first+strip, len(out))], scores[:q.keys], q.value.from(item, head, 0)[first:], q.value.rowStride, scratch)
	}
	for i := range out {
		out[i] /= sum
	}
}

// multiply sets out to a row times a matrix.
func (q *oneQuery) multiply(out, row, matrix []float32, stride int, scratch []byte) {
	start := q.start.in(scratch)
	start[0] = addressOf(row, 0)
	q.set.Floats.Multiply(simd.Product{
		Rows:      1,
		Columns:   len(out),
		Starts:    addressOf(start, 0),
		Runs:      1,
		Steps:     len(row),
		LeftStep:  floatBytes,
		Right:     addressOf(matrix, 0),
		RightStep: stride * floatBytes,
		Ahead:     addressOf(start, 0),
		Out:       addressOf(out, 0),
		Low:       -infinity,
		High:      infinity,
	})
}

// exponentiate turns the products into weights, and returns their sum.
func (q *oneQuery) exponentiate(scores, mask []float32, scratch []byte) (sum float32) {
	most := float32(-math.MaxFloat32)
	for i := range scores[:q.keys] {
		scores[i] *= q.scale
		if mask != nil {
			scores[i] += mask[i]
		}
		if scores[i] > most {
			most = scores[i]
		}
	}
	for i := q.keys; i < len(scores); i++ {
		scores[i] = -infinity
	}
	greatest, sums := q.bounds.in(scratch), q.totals.in(scratch)
	for i := range greatest {
		greatest[i] = most
	}
	clear(sums)
	q.set.Exponentiate(simd.Scores{
		Start:    addressOf(scores, 0),
		Keys:     len(scores) / strip,
		Columns:  strip,
		Greatest: addressOf(greatest, 0),
		Sums:     addressOf(sums, 0),
		Decay:    addressOf(q.spare.in(scratch), 0),
	})
	for _, part := range sums {
		sum += part
	}
	return sum
}
