package ukernels

import (
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

// tiling relates a plain matrix to its tiles. Rows and columns are the plain matrix's, whatever is transposed.
type tiling[T vmvx.Element] struct {
	plain matrix[T]
	// grid has an element for the start of each tile, and tile gives the size and strides of one.
	grid, tile matrix[T]
}

// newTiling relates plain to packed, whose four sizes are given as they are stored.
func newTiling[T vmvx.Element](plain, packed matrix[T], sizes [4]int64, flags int64) (tiling[T], error) {
	t := tiling[T]{plain: plain}
	if packed.rows > 0 {
		t.grid = matrix[T]{packed.data, int(sizes[0]), int(sizes[1]), packed.rowStride, int(sizes[2] * sizes[3])}
		t.tile = matrix[T]{nil, int(sizes[2]), int(sizes[3]), int(sizes[3]), 1}
	}
	if flags&transposeOuter != 0 {
		t.grid.transpose()
	}
	if flags&transposeInner != 0 {
		t.tile.transpose()
	}
	if !t.covers() {
		return t, hal.Errorf(hal.InvalidArgument, "%dx%d tiles of %dx%d do not cover a %dx%d matrix",
			t.grid.rows, t.grid.columns, t.tile.rows, t.tile.columns, plain.rows, plain.columns)
	}
	return t, nil
}

// covers reports whether every element of the plain matrix lies in a tile.
func (t *tiling[T]) covers() bool {
	if t.plain.rows == 0 {
		return true
	}
	if t.grid.rows == 0 {
		return false
	}
	return (t.plain.rows-1)/t.tile.rows < t.grid.rows && (t.plain.columns-1)/t.tile.columns < t.grid.columns
}

func (m *matrix[T]) transpose() {
	m.rows, m.columns = m.columns, m.rows
	m.rowStride, m.columnStride = m.columnStride, m.rowStride
}

// filled returns how many rows and columns of a tile lie inside the plain matrix.
func (t *tiling[T]) filled(i, j int) (rows, columns int) {
	inside := func(index, tile, size int) int {
		if index > size/tile {
			return 0
		}
		return min(tile, size-index*tile)
	}
	return inside(i, t.tile.rows, t.plain.rows), inside(j, t.tile.columns, t.plain.columns)
}

// wholeTiles returns how many tiles of a row of them suit the vector functions: they have the usual size and no
// padding, and come from dense rows.
func (t *tiling[T]) wholeTiles(i int) int {
	rows, _ := t.filled(i, 0)
	usualTiles := t.tile.rows == side && t.tile.columns == side
	if rows != side || !usualTiles || t.plain.columnStride != 1 {
		return 0
	}
	return t.plain.columns / side
}

// each calls whole, if the set has vector functions, for the whole tiles of each row of them, and one for the others.
func (t *tiling[T]) each(call *vmvx.Call, set *simd.Set, whole func(i, count int), one func(i, j int)) error {
	for i := range t.grid.rows {
		done := 0
		if count := t.wholeTiles(i); count > 0 && set.Rows32 != nil {
			whole(i, count)
			done = count
		}
		for j := done; ; j++ {
			if err := call.Err(); err != nil {
				return err
			}
			if j == t.grid.columns {
				break
			}
			one(i, j)
		}
	}
	return nil
}

// transfer calls a vector function with strides in elements.
func transfer[T vmvx.Element](f simd.Transfer, to []T, toStride int, from []T, fromStride, count int) {
	size := int(unsafe.Sizeof(T(0)))
	f((*byte)(unsafe.Pointer(&to[0])), toStride*size, (*byte)(unsafe.Pointer(&from[0])), fromStride*size, count)
}

func packedSizes(r *reader, first int) (sizes [4]int64, columns int64) {
	sizes = [4]int64{r.Int(first), r.Int(first + 1), r.Int(first + 2), r.Int(first + 3)}
	return sizes, product(sizes[1:]...)
}

func (t tiled) pack(call *vmvx.Call) error {
	switch flags := call.Int(15); flags & typeMask {
	case typeF32, typeI32:
		return pack[uint32](call, t.Set, t.Rows32, t.Columns32)
	case typeI8:
		return pack[uint8](call, t.Set, t.Rows8, t.Columns8)
	default:
		return unknownType(flags, "f32, i32 and i8")
	}
}

func pack[T uint8 | uint32](call *vmvx.Call, set *simd.Set, byRows, byColumns simd.Transfer) error {
	r := reader{Call: call}
	const plainArg, packedArg = 0, 4
	plainRows, plainColumns := r.Int(8), r.Int(9)
	sizes, packedColumns := packedSizes(&r, 10)
	padding := T(r.Int(14))
	flags := r.Int(15)
	plain := open(&r, vmvx.Input[T], plainArg, r.view(plainArg, plainRows, plainColumns))
	packed := open(&r, vmvx.Output[T], packedArg, r.denseRows(packedArg, sizes[0], packedColumns))
	if r.err != nil {
		return r.err
	}
	t, err := newTiling(plain, packed, sizes, flags)
	if err != nil {
		return err
	}
	return t.each(call, set, func(i, count int) { t.packWhole(byRows, byColumns, i, count) }, func(i, j int) {
		tile := t.grid.from(i, j)[:t.tile.rows*t.tile.columns]
		rows, columns := t.filled(i, j)
		if rows*columns < len(tile) {
			for at := range tile {
				tile[at] = padding
			}
		}
		for row := 0; row < rows && columns > 0; row++ {
			source := plain.from(i*t.tile.rows+row, j*t.tile.columns)
			move(tile[row*t.tile.rowStride:], t.tile.columnStride, source, plain.columnStride, columns)
		}
	})
}

// packWhole packs the first count tiles of a row of them.
func (t *tiling[T]) packWhole(byRows, byColumns simd.Transfer, i, count int) {
	f := byRows
	if t.tile.columnStride != 1 {
		f = byColumns
	}
	for j := range count {
		transfer(f, t.grid.from(i, j), side, t.plain.from(i*side, j*side), t.plain.rowStride, side)
	}
}

func (t tiled) unpack(call *vmvx.Call) error {
	r := reader{Call: call}
	flags := r.Int(14)
	if flags&typeMask != typeF32 && flags&typeMask != typeI32 {
		return unknownType(flags, "f32 and i32")
	}
	const packedArg, plainArg = 0, 4
	sizes, packedColumns := packedSizes(&r, 8)
	plainRows, plainColumns := r.Int(12), r.Int(13)
	packed := open(&r, vmvx.Input[uint32], packedArg, r.denseRows(packedArg, sizes[0], packedColumns))
	plain := open(&r, vmvx.Output[uint32], plainArg, r.view(plainArg, plainRows, plainColumns))
	if r.err != nil || plain.rows == 0 {
		return r.err
	}
	tiles, err := newTiling(plain, packed, sizes, flags)
	if err != nil {
		return err
	}
	return tiles.each(call, t.Set, func(i, count int) { tiles.unpackWhole(t.Set, i, count) }, tiles.unpackTile)
}

func (t *tiling[T]) unpackTile(i, j int) {
	tile := t.grid.from(i, j)
	rows, columns := t.filled(i, j)
	for row := 0; row < rows && columns > 0; row++ {
		target := t.plain.from(i*t.tile.rows+row, j*t.tile.columns)
		move(target, t.plain.columnStride, tile[row*t.tile.rowStride:], t.tile.columnStride, columns)
	}
}

// unpackWhole is the reverse of packWhole.
func (t *tiling[T]) unpackWhole(set *simd.Set, i, count int) {
	f := set.Rows32
	if t.tile.columnStride != 1 {
		f = set.Columns32
	}
	for j := range count {
		transfer(f, t.plain.from(i*side, j*side), t.plain.rowStride, t.grid.from(i, j), side, side)
	}
}
