package ukernels

import (
	"math/bits"

	"github.com/ireerun/ireerun/sdk/vmvx"
)

// matrix is a checked part of a buffer.
type matrix[T vmvx.Element] struct {
	data                    []T
	rows, columns           int
	rowStride, columnStride int
}

// reader gathers a kernel's matrices, and keeps the first error.
type reader struct {
	*vmvx.Call
	err error
}

// view reads the layout of a buffer argument that is followed by an offset and two strides.
func (r *reader) view(arg int, rows, columns int64) vmvx.Layout {
	return vmvx.Layout{Offset: r.Int(arg + 1), RowStride: r.Int(arg + 2), ColumnStride: r.Int(arg + 3), Rows: rows, Columns: columns}
}

// columnStride reads only the second stride of what view does.
func (r *reader) columnStride(arg int) int64 { return r.Int(arg + 3) }

// denseRows reads the layout of a buffer argument that is followed by an offset and the stride of its dense rows.
func (r *reader) denseRows(arg int, rows, columns int64) vmvx.Layout {
	return vmvx.Layout{Offset: r.Int(arg + 1), RowStride: r.Int(arg + 2), ColumnStride: 1, Rows: rows, Columns: columns}
}

// open checks a matrix, with vmvx.Input or vmvx.Output as access.
func open[T vmvx.Element](r *reader, access func(*vmvx.Call, int, vmvx.Layout) ([]T, error), arg int, l vmvx.Layout) matrix[T] {
	data, err := access(r.Call, arg, l)
	if r.err == nil {
		r.err = err
	}
	if len(data) == 0 {
		return matrix[T]{}
	}
	if l.Columns == 1 {
		l.ColumnStride = 1
	}
	return matrix[T]{data, int(l.Rows), int(l.Columns), int(l.RowStride), int(l.ColumnStride)}
}

// from returns the data from an element on.
func (m *matrix[T]) from(row, column int) []T { return m.data[row*m.rowStride+column*m.columnStride:] }

// product multiplies sizes. If one is negative or they overflow it gives -1, which no layout allows.
func product(sizes ...int64) int64 {
	total := uint64(1)
	for _, size := range sizes {
		high, low := bits.Mul64(total, uint64(size))
		if size < 0 || high != 0 || int64(low) < 0 {
			return -1
		}
		total = low
	}
	return int64(total)
}

// pieces calls do for each piece of each row of a matrix, and stops if the call is cancelled.
// Strides of zero let small buffers ask for endless work.
func pieces(call *vmvx.Call, rows, columns, longest int, do func(row, column, count int) error) error {
	const checkEvery = 1 << 14
	unchecked := 0
	for row := range rows {
		for column := 0; column < columns; column += min(longest, columns-column) {
			count := min(longest, columns-column)
			if err := do(row, column, count); err != nil {
				return err
			}
			unchecked += count
			if unchecked >= checkEvery {
				if err := call.Err(); err != nil {
					return err
				}
				unchecked = 0
			}
		}
	}
	return nil
}

// move copies count elements between strided runs.
func move[T vmvx.Element](to []T, toStride int, from []T, fromStride, count int) {
	if toStride == 1 && fromStride == 1 {
		copy(to[:count], from[:count])
		return
	}
	for i := range count {
		to[i*toStride] = from[i*fromStride]
	}
}

const longestMove = 1 << 14

func copy2D[T vmvx.Element](call *vmvx.Call) error {
	r := reader{Call: call}
	const inArg, outArg = 0, 4
	rows, columns := r.Int(8), r.Int(9)
	in := open(&r, vmvx.Input[T], inArg, r.view(inArg, rows, columns))
	out := open(&r, vmvx.Output[T], outArg, r.view(outArg, rows, columns))
	if r.err != nil {
		return r.err
	}
	return pieces(call, out.rows, out.columns, longestMove, func(row, column, count int) error {
		move(out.from(row, column), out.columnStride, in.from(row, column), in.columnStride, count)
		return nil
	})
}

func fill2D(call *vmvx.Call) error {
	r := reader{Call: call}
	const outArg = 1
	value := uint32(r.Int(0))
	rows, columns := r.Int(4), r.Int(5)
	out := open(&r, vmvx.Output[uint32], outArg, r.denseRows(outArg, rows, columns))
	if r.err != nil {
		return r.err
	}
	return pieces(call, out.rows, out.columns, longestMove, func(row, column, count int) error {
		run := out.from(row, column)[:count]
		run[0] = value
		for done := 1; done < count; {
			done += copy(run[done:], run[:done])
		}
		return nil
	})
}
