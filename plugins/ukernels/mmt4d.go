package ukernels

import (
	"sync"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

// tiled is the kernels that work on matrices stored as tiles.
type tiled struct{ *simd.Set }

// The flags of the tiled kernels. The low byte is a type, or for a query an operand's role with the type above it.
const (
	typeMask = 0xFF

	typeF32 = 1
	typeI8  = 2
	typeI32 = 3

	roleLHS, roleResult = 1, 3

	accumulate     = 0x100
	transposeInner = 0x100
	transposeOuter = 0x200
)

// queryTileSizes answers 16 for every size on every CPU, since that is what the compiler assumes when it counts a
// dispatch's workgroups. With smaller tiles, such as stock IREE's 8x8x1, too few run once a matrix has more than 64 of
// them along a side, and the result is silently wrong.
func queryTileSizes(call *vmvx.Call) error {
	if flags := call.Int(2); flags&typeMask < roleLHS || flags&typeMask > roleResult {
		return hal.Errorf(hal.InvalidArgument, "the flags %#x name no operand of a matmul", flags)
	}
	call.SetInt(0, side)
	call.SetInt(1, side)
	return nil
}

const (
	side     = simd.Side
	tileSize = side * side
)

func (t tiled) mmt4d(call *vmvx.Call) error {
	switch flags := call.Int(15); flags & typeMask {
	case typeF32:
		return multiply(call, t.MultiplyF32, t.Columns32, 1)
	case typeI8:
		return multiply(call, t.MultiplyI8, t.Columns16, 2)
	default:
		return unknownType(flags, "f32 and i8")
	}
}

func unknownType(flags int64, known string) error {
	return hal.Errorf(hal.Unimplemented,
		"the flags %#x ask for an element type other than %s; compile without --iree-vmvx-enable-microkernels", flags, known)
}

// multiply computes out (M,N,M0,N0) from lhs (M,K,M0,K0) and rhs (N,K,N0,K0).
// The vector function, if not nil, wants the tiles of rhs transposed by columns, in groups of that many elements.
func multiply[In int8 | float32, Out int32 | float32](
	call *vmvx.Call, vector simd.Multiply[In, Out], columns simd.Transfer, group int,
) error {
	r := reader{Call: call}
	const lhsArg, rhsArg, outArg = 0, 3, 6
	m, n, k := r.Int(9), r.Int(10), r.Int(11)
	m0, n0, k0 := r.Int(12), r.Int(13), r.Int(14)
	flags := r.Int(15)
	if min(m, n, k) < 0 || min(m0, n0, k0) < 1 {
		return hal.Errorf(hal.InvalidArgument, "there is no matmul of %dx%dx%d tiles of %dx%dx%d", m, n, k, m0, n0, k0)
	}
	lhs := open(&r, vmvx.Input[In], lhsArg, r.denseRows(lhsArg, m, product(k, m0, k0)))
	rhs := open(&r, vmvx.Input[In], rhsArg, r.denseRows(rhsArg, n, product(k, n0, k0)))
	out := open(&r, vmvx.Output[Out], outArg, r.denseRows(outArg, m, product(n, m0, n0)))
	if r.err != nil || out.rows == 0 {
		return r.err
	}
	p := matmul[In, Out]{call, lhs, rhs, out, int(m0), int(n0), int(k0), flags&accumulate != 0}
	usualTiles := m0 == side && n0 == side && k0 == side
	if vector == nil || k == 0 || !usualTiles {
		return p.plain()
	}
	return p.byPanels(vector, columns, group)
}

// matmul has a row of tiles in each row of its matrices.
type matmul[In int8 | float32, Out int32 | float32] struct {
	call       *vmvx.Call
	lhs, rhs   matrix[In]
	out        matrix[Out]
	m0, n0, k0 int
	accumulate bool
}

func (p *matmul[In, Out]) plain() error {
	size := p.m0 * p.n0
	for i := range p.out.rows {
		for j := range p.out.columns / size {
			if err := p.call.Err(); err != nil {
				return err
			}
			tile := p.out.from(i, j*size)[:size]
			if !p.accumulate {
				clear(tile)
			}
			for k := range p.lhs.columns / (p.m0 * p.k0) {
				p.addProduct(tile, p.lhs.from(i, k*p.m0*p.k0), p.rhs.from(j, k*p.n0*p.k0))
			}
		}
	}
	return nil
}

func (p *matmul[In, Out]) addProduct(tile []Out, lhs, rhs []In) {
	for i := range p.m0 {
		left := lhs[i*p.k0:][:p.k0]
		sums := tile[i*p.n0:][:p.n0]
		for j, sum := range sums {
			for k, right := range rhs[j*p.k0:][:len(left)] {
				sum += Out(left[k]) * Out(right)
			}
			sums[j] = sum
		}
	}
}

// panel is room for transposed tiles of rhs. It stays in the first-level cache while every row of lhs meets it.
type panel [panelTiles * tileSize]uint32

const panelTiles = 16

var panels = sync.Pool{New: func() any { return new(panel) }}

func (p *matmul[In, Out]) byPanels(vector simd.Multiply[In, Out], columns simd.Transfer, group int) error {
	room := panels.Get().(*panel)
	defer panels.Put(room)
	transposed := unsafe.Slice((*In)(unsafe.Pointer(room)), len(room))
	depth := p.lhs.columns / tileSize
	for j := range p.rhs.rows {
		for first := 0; first < depth; first += panelTiles {
			count := min(panelTiles, depth-first)
			for k := range count {
				transfer(columns, transposed[k*tileSize:], side*group, p.rhs.from(j, (first+k)*tileSize), side, side/group)
			}
			for i := range p.out.rows {
				if err := p.call.Err(); err != nil {
					return err
				}
				out := p.out.from(i, j*tileSize)
				lhs := p.lhs.from(i, first*tileSize)
				vector(&out[0], &lhs[0], &transposed[0], count, p.accumulate || first > 0)
			}
		}
	}
	return nil
}
